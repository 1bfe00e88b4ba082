package release

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/cluster/await"
	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/release/execute"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/result"
)

// Commit takes the lock, checks that the plan still holds, and carries it out. A
// yes is for one plan: if the cluster now calls for another, review is shown that.
// The outcome is never nil.
//
// fresh is for a plan that has waited for no answer. It is made again only if
// the record or one of its objects has changed.
func Commit(ctx context.Context, p *plan.Plan, review Review, fresh bool) (outcome *result.Outcome, err error) {
	var ran execute.Result
	defer func() {
		outcome = cmp.Or(ran.Outcome, &result.Outcome{Plan: p.Summary})
		if err = advise(p.Name, err); err != nil {
			outcome.Error = err.Error()
		}
	}()
	if p.Summary.Refused {
		return nil, ErrRefused
	}
	// An idle plan takes the lock only to clear a dead holder's.
	if p.Idle && !p.Abandoned {
		ran, err = execute.Run(cluster.ReadOnly(ctx), p, nil)
		return nil, err
	}
	// What is written before the lock needs a plan that holds just as much, and would itself change the next one.
	if !fresh && (p.NewNamespace || len(p.Repairs) > 0) {
		if p, err = lookAgain(ctx, p, review, false, nil); err != nil {
			return nil, err
		}
		fresh = true
	}
	lock := p.Lock(p.LockTimeout, p.Progress)
	lock.Interrupt, lock.Purpose = p.Policy.Aborts, strings.Join(p.Promotion.Pauses, " ")
	if lock.Outage = p.Timeout; p.Timeout == 0 {
		lock.Outage = math.MaxInt64
	}
	hold := func(early execute.Written) error {
		return lock.Hold(ctx, func(ctx context.Context) (err error) {
			if p, err = lookAgain(ctx, p, review, fresh, early); err == nil {
				ran, err = carryOut(ctx, p, early)
			}
			return err
		})
	}
	if err = execute.BeforeLock(ctx, p, hold); err != nil && p.Policy.Ends {
		removed, failure := execute.Unblock(ctx, p, err)
		if len(removed) == 0 || failure != nil {
			return nil, errors.Join(err, failure)
		}
		fresh = true
		err = cluster.RetryWebhooks(ctx, p.Timeout, func() error { return hold(removed) })
	}
	if err == nil && ran.Last != nil {
		err = ran.Last(ctx)
	}
	if err != nil {
		return nil, err
	}
	return nil, await.Gone(ctx, p.Client, ran.Going, await.Options{Timeout: p.Timeout, Progress: p.Progress})
}

// lookAgain returns a plan that holds now and has been agreed to, or else the
// last that was made, with an error. A fresh plan is made again only if the
// record or one of its objects has changed, other than by the early writes.
func lookAgain(ctx context.Context, agreed *plan.Plan, review Review, fresh bool, early execute.Written) (*plan.Plan, error) {
	rec, err := agreed.Store().Load(ctx)
	if err != nil {
		return agreed, err
	}
	doesTheSame := func(p *plan.Plan) bool { return !p.Summary.Refused && p.Digest() == agreed.Digest() }
	if rec.Version() == agreed.Record.Version() {
		if fresh {
			if undisturbed, err := agreed.Undisturbed(ctx, early); undisturbed || err != nil {
				return agreed, err
			}
		}
		// The goal is kept if it can be, since a chart that generates values never renders the same twice.
		if p, err := plan.For(ctx, agreed.Goal); err != nil || doesTheSame(p) {
			return cmp.Or(p, agreed), err
		}
	}
	p, err := plan.Make(ctx, agreed.Target, agreed.Change, rec)
	if err != nil || doesTheSame(p) {
		return cmp.Or(p, agreed), err
	}
	p.Progress.Send("", progress.Warning, "the cluster has changed since the plan was made, so here is a new one")
	if review == nil && !p.Yes && !p.Summary.Refused {
		return p, errors.New("the plan no longer holds: nothing was changed")
	}
	if err := review.of(p); err != nil || p.Yes || p.Idle {
		return p, err
	}
	// This question too may have been open for any time.
	return lookAgain(ctx, p, review, false, nil)
}
