// Package release has the verbs of a release, a file each. A verb is a Prepare,
// which gives a plan, and a Commit, which takes the lock and carries it out.
// It only composes the packages beneath it, and writes no object itself.
package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
)

// The defaults of the options whose zero value is not useful.
const (
	DefaultTimeout     = 5 * time.Minute
	DefaultLockTimeout = 2 * time.Minute
	DefaultHistoryMax  = 10
)

// ErrRefused means that the plan says no. Its findings and forecast say why.
var ErrRefused = errors.New("refused: nothing was changed")

// Release is a target, and the options for working on it.
type Release struct {
	record.Target
	plan.Options
	Review Review
}

// Review is shown each plan before anything is done about it, and stops the
// command by returning an error. ask is false if there is nothing to agree to.
type Review func(summary *result.Plan, ask bool) error

// run prepares a change, has it reviewed, and commits it. The plan comes first
// so that a refused or empty one writes nothing, not even a Lease.
//
// The outcome is nil only if there is no plan.
func (r *Release) run(ctx context.Context, change plan.Change) (*result.Outcome, error) {
	change.Options = r.Options
	p, err := Prepare(ctx, r.Target, change)
	if err != nil {
		return nil, err
	}
	if err := r.Review.of(p); err != nil {
		return &result.Outcome{Plan: p.Summary, Error: err.Error()}, err
	}
	return Commit(ctx, p, r.Review, r.Yes)
}

func (review Review) of(p *plan.Plan) error {
	if review != nil {
		if err := review(p.Summary, !p.Summary.Refused && !p.Idle); err != nil {
			return err
		}
	}
	if p.Summary.Refused {
		return ErrRefused
	}
	return nil
}

// advise adds what the user can do about an error that is no fault of the input.
func advise(name string, err error) error {
	var locked *cluster.LockedError
	switch {
	case errors.As(err, &locked):
		return fmt.Errorf("release %s is %w: try again later, or raise --lock-timeout", name, err)
	case errors.Is(err, cluster.ErrLockLost):
		return fmt.Errorf("stopped writing to release %s: %w", name, err)
	case cluster.IsWebhookDown(err):
		return fmt.Errorf("%w\nThe server refuses whatever that webhook matches until it answers, or its configuration is changed or deleted", err)
	}
	return err
}
