package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/project"
	"github.com/berth-k8s/berth/internal/source"
	"github.com/berth-k8s/berth/internal/source/remote"
)

// The exit codes are a contract.
const (
	ExitDone      = 0
	ExitNo        = 1
	ExitCannotRun = 2
	ExitChanges   = 3
)

// exitError carries an exit code. With a nil cause, the report has said it all.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

// ErrNo ends a command whose report has already said why the answer is no.
var ErrNo = &exitError{code: ExitNo}

// ErrChanges ends a plan that found changes, under --exit-code.
var ErrChanges = &exitError{code: ExitChanges}

// Usagef is an error in how berth was called.
func Usagef(format string, args ...any) error {
	return CannotRun(fmt.Errorf(format, args...))
}

// CannotRun marks an error, if there is one, that kept berth from giving any answer.
func CannotRun(cause error) error {
	if cause == nil {
		return nil
	}
	return &exitError{code: ExitCannotRun, cause: cause}
}

// ExitCode says how a command's error ends the process. An error that nothing
// marks means that the answer is no.
func ExitCode(err error) int {
	var exit *exitError
	switch {
	case err == nil:
		return ExitDone
	case errors.As(err, &exit):
		return exit.code
	case cluster.IsUnreachable(err), errors.As(err, new(*remote.UnavailableError)),
		errors.As(err, new(*source.UsageError)), errors.As(err, new(*project.UsageError)):
		return ExitCannotRun
	}
	return ExitNo
}

// ErrorText is what to print for a command's error, if anything.
func ErrorText(err error) string {
	var exit *exitError
	var stopped *cluster.InterruptedError
	switch {
	case err == nil, errors.As(err, &exit) && exit.cause == nil:
		return ""
	case errors.As(err, &stopped):
		return stopped.Error()
	case errors.Is(err, context.Canceled):
		return "interrupted"
	}
	return err.Error()
}
