package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/cluster/await"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/release/owner"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/remove"
	"github.com/berth-k8s/berth/internal/removal"
	"github.com/berth-k8s/berth/internal/result"
)

// settleRemovals puts back what was adopted, and then brings x.removals up to date.
func (x *run) settleRemovals(ctx context.Context) error {
	if err := x.putBack(ctx, x.Removals); err != nil {
		return err
	}
	if err := x.awaitRestored(ctx); err != nil {
		return err
	}
	return x.judgeAgain(ctx)
}

// judgeAgain sets x.removals to how they stand now that the revision is ready. The
// plan had to guess which pods would be gone by now. Nothing goes that it did not announce.
func (x *run) judgeAgain(ctx context.Context) error {
	if x.Policy.Ends || !slices.ContainsFunc(x.Removals, func(r *plan.Removal) bool { return r.Action == result.Delete }) {
		return nil
	}
	var writes []removal.Write
	for _, o := range x.Objects.All {
		if live := x.latest(o); live != nil {
			writes = append(writes, removal.Write{Live: live, After: live})
		}
	}
	var all, judged []*plan.Removal
	for _, r := range x.Removals {
		if r = new(*r); r.Candidate.Live != nil && !x.isRestored(r.Item) {
			judged = append(judged, r)
		}
		all = append(all, r)
	}
	request := x.RemovalRequest(judged, writes)
	request.RolledOut = true
	decision, err := remove.Decide(ctx, x.Client, request)
	if err != nil {
		return err
	}
	for i, r := range judged {
		switch now := decision.Verdicts[i]; {
		case r.Verdict.Action != removal.Delete:
		case now.Action == removal.Delete:
			r.Verdict.Detach = slices.Concat(r.Verdict.Detach, now.Detach)
		default:
			r.Verdict, r.Item.Key = now, now.Key
			x.Progress.Send(r.Object, progress.Warning, "kept: "+now.Explain())
		}
	}
	x.removals = all
	return nil
}

// prune carries the removals out, a wave at a time. Each wave is gone before
// the next, so that an operator outlives the objects that it finalizes.
func (x *run) prune(ctx context.Context, removals []*plan.Removal) error {
	applied := map[types.UID]bool{}
	for _, o := range x.Objects.All {
		if live := x.latest(o); live != nil {
			applied[live.GetUID()] = true
		}
	}
	for len(removals) > 0 {
		end := slices.IndexFunc(removals, func(r *plan.Removal) bool { return r.Wave != removals[0].Wave })
		if end < 0 {
			end = len(removals)
		}
		wave := removals[:end]
		removals = removals[end:]
		// An object may live on under another API group.
		wave = slices.DeleteFunc(slices.Clone(wave), func(r *plan.Removal) bool { return r.Verdict.Last || r.Live != nil && applied[r.Live.GetUID()] })
		if err := cluster.Each(ctx, wave, func(r *plan.Removal) error { return x.remove(ctx, r) }); err != nil {
			return err
		}
		if err := await.Gone(ctx, x.Client, x.going(wave), x.waitOptions()); err != nil {
			return err
		}
	}
	return nil
}

// going returns the objects of the removals that this run has deleted.
func (x *run) going(removals []*plan.Removal) []*unstructured.Unstructured {
	var going []*unstructured.Unstructured
	for _, r := range removals {
		if _, deleted := x.written[r.Item.ID()]; deleted {
			going = append(going, r.Live)
		}
	}
	return going
}

var errChangedHands = errors.New("it has changed hands since the plan was made")

// remove deletes or releases one object, if it is still the release's.
func (x *run) remove(ctx context.Context, r *plan.Removal) (err error) {
	switch r.Verdict.Action {
	case removal.Delete:
		err = x.destroy(ctx, r.Verdict, x.stillOwn(r))
		if errors.Is(err, errChangedHands) {
			x.Progress.Send(r.Object, progress.Warning, "kept: "+err.Error())
			return nil
		}
		x.noteWritten(r.Item.ID(), nil)
	case removal.Release:
		err = x.Client.HandOver(ctx, r.Live, owner.Labels, x.heirOf(r))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.Object, err)
	}
	return nil
}

func (x *run) stillOwn(r *plan.Removal) remove.Unchanged {
	return func(live *unstructured.Unstructured) bool {
		return owner.Disowned(x.Target, r.Item, live) == "" && removal.KeepPolicy(live) == ""
	}
}

// heirOf is Helm for a chart's objects and kubectl for any other, unless the user has chosen.
func (x *run) heirOf(r *plan.Removal) cluster.Heir {
	fromChart := x.Record.Helm != nil || x.Previous != nil && x.Previous.Chart != nil
	if x.Heir == cluster.HeirHelm || x.Heir == "" && fromChart {
		return cluster.Heir{Manager: cluster.HeirHelm}
	}
	heir := cluster.Heir{Manager: cluster.HeirKubectl}
	if last := x.previous()[r.Item.ID()]; last != nil {
		heir.Manifest = &last.Unstructured
	}
	return heir
}

// destroy carries out a verdict to delete.
func (x *run) destroy(ctx context.Context, verdict removal.Verdict, unchanged remove.Unchanged) error {
	return cluster.RetryWebhooks(ctx, x.Timeout, func() error {
		deleted, err := remove.Delete(ctx, x.Client, verdict, unchanged)
		if err == nil && !deleted {
			return errChangedHands
		}
		return err
	})
}

// last returns the deletion of the rights that this run acts under, or nil if there are none.
func (x *run) last() func(context.Context) error {
	var verdicts []removal.Verdict
	checks := map[manifest.ID]remove.Unchanged{}
	for _, r := range x.removals {
		if r.Verdict.Last {
			verdicts, checks[r.Item.ID()] = append(verdicts, r.Verdict), x.stillOwn(r)
		}
	}
	if len(verdicts) == 0 {
		return nil
	}
	return func(ctx context.Context) error {
		return remove.DeleteLast(ctx, x.Client, verdicts, func(live *unstructured.Unstructured) bool { return checks[manifest.IDOf(live)](live) })
	}
}
