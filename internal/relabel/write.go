// Package relabel writes label changes to nodes, all or nothing. It reaches the
// network only through package cluster, and leaves deciding what to change to
// package nodelabel.
package relabel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/nodelabel"
	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/result"
)

const (
	// maxAttempts bounds how often one node is read again and retried.
	maxAttempts = 30
	// grace is how long writes in flight may take to finish once the run is
	// stopping. A write that is cut off may or may not have happened.
	grace = 5 * time.Second
)

// Decide works out a node's change afresh, after another writer got there first.
type Decide func(*corev1.Node) (nodelabel.Change, error)

// Error is a write that failed or was interrupted, and what became of the nodes
// that had been changed by then.
type Error struct {
	Cause error
	// Restored counts the nodes that were put back.
	Restored int
	// Leftovers are the nodes that are not as they began.
	Leftovers []result.Leftover
}

// Error lists every leftover, for callers that have no report of their own.
func (e *Error) Error() string {
	lines := []string{e.Summary()}
	for _, left := range e.Leftovers {
		lines = append(lines, "  "+left.String())
	}
	return strings.Join(lines, "\n")
}

// Summary is the cause and the outcome, without the list of leftovers.
func (e *Error) Summary() string {
	switch {
	case len(e.Leftovers) > 0:
		return fmt.Sprintf("%v; not every node could be put back", e.Cause)
	case e.Restored > 0:
		return fmt.Sprintf("%v; the nodes already changed (%d) were put back", e.Cause, e.Restored)
	}
	return fmt.Sprintf("%v; no node was changed", e.Cause)
}

func (e *Error) Unwrap() error { return e.Cause }

// errInterrupted does not wrap context.Canceled, which callers print as a bare
// "interrupted", without what became of the nodes.
var errInterrupted = errors.New("interrupted")

// Write makes the changes concurrently, and returns them as they were made. If
// one fails for good, or ctx ends, it puts the others back and returns an *Error.
func Write(ctx context.Context, client *cluster.Client, changes []nodelabel.Change, decide Decide, report progress.Func) ([]nodelabel.Change, error) {
	stopping, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	writing, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	defer context.AfterFunc(stopping, func() { time.AfterFunc(grace, cutOff) })()

	writes := make([]*write, len(changes))
	for i, change := range changes {
		writes[i] = &write{client: client, change: change, decide: decide}
	}
	tick := ticker(report, "labelling nodes", len(writes))
	// The first failure is kept as the cause of stopping.
	_ = cluster.Each(stopping, writes, func(w *write) error {
		defer tick()
		err := w.run(writing)
		if err != nil {
			stop(fmt.Errorf("%s: %w", "Node/"+w.change.Node.Name, err))
		}
		return err
	})
	defer report.Send("", progress.Waiting, "")

	if cause := context.Cause(stopping); cause != nil {
		if errors.Is(cause, context.Canceled) {
			cause = errInterrupted
		}
		writes = slices.DeleteFunc(writes, func(w *write) bool { return !w.landed && !w.unsure })
		return nil, putBack(ctx, writes, cause, report)
	}
	made := make([]nodelabel.Change, len(writes))
	for i, w := range writes {
		made[i] = w.change
	}
	return made, nil
}

// ticker returns a function that counts one more of total, and reports it.
func ticker(report progress.Func, doing string, total int) func() {
	var mutex sync.Mutex
	done := 0
	return func() {
		mutex.Lock()
		defer mutex.Unlock()
		done++
		report.Send("", progress.Waiting, fmt.Sprintf("%s: %d of %d", doing, done, total))
	}
}

// write is one node's change on its way to the server.
type write struct {
	client *cluster.Client
	change nodelabel.Change
	decide Decide
	// landed says that change was made, and unsure that it may have been.
	landed, unsure bool
}

func (w *write) run(ctx context.Context) error {
	if w.change.Empty() {
		return nil
	}
	attempts := 0
	return cluster.Poll(ctx, cluster.ConflictPauses, func(ctx context.Context) (bool, error) {
		patch := patchFor(w.change)
		sendErr := w.send(ctx, patch)
		if sendErr == nil || !w.unsure && !isStale(sendErr) {
			return true, sendErr
		}
		if err := w.reconsider(ctx, patch, sendErr); err != nil || w.landed || w.change.Empty() {
			return true, err
		}
		if attempts++; attempts == maxAttempts {
			return false, fmt.Errorf("other writers got there first %d times: %w", attempts, sendErr)
		}
		return false, nil
	})
}

// send notes whether a failed patch may have been stored all the same: if its
// answer never came or was a server error, or if the transport sent it twice,
// when the second may have failed because the first had worked.
func (w *write) send(ctx context.Context, patch []byte) error {
	var sent atomic.Int32
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Add(1) }})
	err := w.client.PatchNode(traced, w.change.Node.Name, patch)
	w.landed = err == nil
	w.unsure = err != nil && (sent.Load() > 1 || sent.Load() == 1 && !isRefusal(err))
	return err
}

func isRefusal(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Code/100 == 4
}

// isStale reports whether err may be a failed precondition. The server answers a
// failed test as it does any invalid patch.
func isStale(err error) bool { return apierrors.IsConflict(err) || apierrors.IsInvalid(err) }

// reconsider reads the node after a failed patch. It returns nil if the patch
// turns out to have landed, or if there is a change to try next.
func (w *write) reconsider(ctx context.Context, failed []byte, sendErr error) error {
	node, err := w.client.Node(ctx, w.change.Node.Name)
	switch {
	case err != nil && w.unsure:
		return sendErr
	case err != nil:
		return err
	case w.unsure && w.change.ShowsOn(node):
		w.landed, w.unsure = true, false
		return nil
	case !isStale(sendErr):
		return sendErr
	}
	w.unsure = false
	next, err := w.decide(node)
	if err != nil {
		return fmt.Errorf("someone else changed it meanwhile: %w", err)
	}
	if bytes.Equal(patchFor(next), failed) && !apierrors.IsConflict(sendErr) {
		// Every precondition holds, so it is the change itself that is refused.
		return sendErr
	}
	w.change = next
	return nil
}
