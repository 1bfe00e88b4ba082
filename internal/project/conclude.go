package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/result"
)

// ending says what has come of a unit that has had its turn.
func (u *unit) ending() result.Progress {
	switch {
	case u.outcome != nil && u.outcome.State == result.Paused:
		// One that a gate holds has an error too.
		return result.TargetPaused
	case u.err != nil:
		return result.TargetFailed
	case u.plan == nil || u.plan.Moot != "":
		return result.TargetLeft
	case u.outcome.State == result.Ready || u.plan.Policy.Ends:
		return result.TargetDone
	}
	return result.TargetUnready
}

// passes reports whether what follows the unit may start.
func (u *unit) passes() bool {
	switch u.progress {
	case result.TargetDone:
		return true
	case result.TargetLeft:
		// A promote has nothing to do for a release that has failed, and must not go on past it.
		return u.verb != plan.Promote || u.outcome == nil || u.outcome.State == result.Ready
	}
	return false
}

// conclude says what is done and what is not. stopped is why a plan was not begun, if so.
func (j *job) conclude(ctx context.Context, stopped error) (*result.ProjectPlan, error) {
	errs := []error{stopped}
	var blocker *site
	paused, unstarted := false, false
	for _, s := range j.sites {
		for _, u := range s.units {
			switch {
			case u.err != nil:
				errs = append(errs, fmt.Errorf("release %s on %s: %w", u, s.name(), u.err))
			case u.progress == result.TargetLeft && u.plan != nil:
				u.left = u.plan.Moot
			case u.progress == "" && u.plan == nil:
				u.progress = result.TargetLeft
			case u.progress == "":
				u.progress, u.left, unstarted = result.TargetNotStarted, whyNotStarted(u, blocker), true
			}
			paused = paused || u.progress == result.TargetPaused
		}
		if blocker == nil && stopped == nil && slices.ContainsFunc(s.units, func(u *unit) bool { return !u.passes() }) {
			blocker = s
		}
	}
	summary := j.summarise(j.sites...)
	err := errors.Join(errs...)
	if unstarted && (!paused || ctx.Err() != nil) {
		err = cmp.Or(err, context.Cause(ctx), errors.New("some releases were not started, since what comes before them is not ready"))
	}
	switch {
	case paused && j.verb == plan.Apply && unstarted:
		summary.Messages = []string{"After the promote, run this command again for what is not started."}
	case j.verb == plan.Promote && !paused && err == nil:
		summary.Messages = []string{"A promote starts no release: 'berth apply' goes on with any that a pause held back."}
	case err != nil && stopped == nil && j.verb != plan.Promote:
		summary.Messages = []string{"The same command goes on from here."}
	}
	if err != nil {
		summary.Error = err.Error()
	}
	return summary, err
}

func whyNotStarted(u *unit, blocker *site) string {
	if blocker != nil {
		return blocker.name() + " is not ready"
	}
	for _, earlier := range closure(u, afterOf) {
		if earlier.outcome != nil && !earlier.passes() {
			return fmt.Sprintf("it waits for %s (%s)", earlier, cmp.Or(string(earlier.outcome.State), string(earlier.progress)))
		}
	}
	return ""
}
