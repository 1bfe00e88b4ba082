package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/diff"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/order"
	"github.com/berth-k8s/berth/internal/release/owner"
	"github.com/berth-k8s/berth/internal/release/plan/compare"
	"github.com/berth-k8s/berth/internal/release/plan/repair"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/release/remove"
	"github.com/berth-k8s/berth/internal/removal"
	"github.com/berth-k8s/berth/internal/result"
)

// Removal is the plan for an object that is in the inventory and not in the manifests.
// With no action, it has already gone or lives on under another name.
type Removal struct {
	result.Change
	Item record.Item
	owner.Reading
	// Candidate is what the decision was told. It is zero for an object that was not judged.
	Candidate removal.Candidate
	Verdict   removal.Verdict
	// Deferred is set if it could not be read, and so stays in the inventory.
	Deferred bool
	// Wave numbers the groups that are deleted together.
	Wave int
}

// isNews is false for what every plan would repeat.
func (r *Removal) isNews() bool {
	return r.Action != "" && !r.Deferred && (r.Verdict.Action != removal.Spare || !r.Item.Kept)
}

// show fills in what the user is told of a verdict.
func (r *Removal) show(g *Goal, verdict removal.Verdict) {
	r.Verdict, r.Item.Key = verdict, verdict.Key
	r.Action, r.Reason, r.Along, r.Notes = result.Keep, verdict.Explain(), verdict.Along, append(r.Notes, verdict.Notes...)
	switch {
	case verdict.Action == removal.Delete:
		r.Action = result.Delete
	case verdict.Action == removal.PutBack && r.Live != nil:
		r.Action, r.Fields = result.Update, diff.Objects(owner.WithoutMarks(r.Live), owner.WithoutMarks(removal.Restored(r.Candidate.Found, r.Live, cluster.OwnFields(r.Live))))
	case verdict.Action == removal.Spare && g.Policy.Ends:
		r.Verdict.Action = removal.Release
	}
}

func deletedIDs(removals []*Removal) []manifest.ID {
	var ids []manifest.ID
	for _, r := range removals {
		if r.Action == result.Delete {
			ids = append(ids, r.Item.ID())
		}
	}
	return ids
}

// DoomedWebhooks returns the removals that delete a webhook configuration.
func DoomedWebhooks(removals []*Removal) []*Removal {
	return slices.DeleteFunc(slices.Clone(removals), func(r *Removal) bool { return r.Action != result.Delete || len(repair.WebhooksOf(r.Live)) == 0 })
}

// leaversOf returns what the inventory has and the goal lacks, with nothing decided.
func leaversOf(g *Goal, readings map[manifest.ID]owner.Reading) []Removal {
	staying := map[manifest.ID]bool{}
	for _, m := range g.ordinary() {
		staying[m.ID()] = true
	}
	var leavers []Removal
	for _, i := range g.Record.Inventory {
		if !staying[i.ID()] {
			leavers = append(leavers, Removal{Change: result.Change{Object: i.ID().String()}, Item: i, Reading: readings[i.ID()]})
		}
	}
	return leavers
}

// RemovalRequest returns the decision's request for these removals and writes.
func (g *Goal) RemovalRequest(removals []*Removal, writes []removal.Write) removal.Request {
	request := removal.Request{
		Cause: g.Policy.Removes, Writes: writes, Home: g.Namespace, Gone: g.Gone, Doubts: manifest.Doubtful(g.Files, g.Record.Sources),
		// A promote finishes a change that has been agreed to.
		DeleteData: g.DeleteData, ForcePrune: g.ForcePrune || g.Policy.Promotes,
		Hooks: slices.DeleteFunc(slices.Clone(g.Manifests), func(o *manifest.Object) bool { return !o.IsHook() }),
	}
	for _, r := range removals {
		request.Candidates = append(request.Candidates, r.Candidate)
	}
	return request
}

// planRemovals has the leavers and the writes judged. It returns the objects with
// what that adds to them, and the removals in the order of deletion.
func planRemovals(ctx context.Context, g *Goal, leavers []Removal, objects compare.Set, wasReady bool, said *remarks) (compare.Set, []*Removal, error) {
	var removals []*Removal
	for _, r := range leavers {
		if g.Policy.KeepsObjects && r.Live != nil && owner.Marked(g.Target, r.Live) {
			r.show(g, removal.Verdict{Action: removal.Release, Reason: "it keeps running, and belongs to nobody"})
		}
		removals = append(removals, &r)
	}
	if g.Policy.KeepsObjects {
		return objects, removals, nil
	}
	judged, err := nominate(ctx, g, removals, objects, wasReady)
	if err != nil {
		return objects, nil, err
	}
	decision, err := remove.Decide(ctx, g.Client, g.RemovalRequest(judged, writesOf(g, objects)))
	if err != nil {
		return objects, nil, err
	}
	for i, r := range judged {
		r.show(g, decision.Verdicts[i])
	}
	for _, refusal := range decision.Refusals {
		said.report(findingOf(refusal, objects))
	}
	said.add(nil, decision.Notes)
	objects, removals = withEffects(objects, decision.Effects), orderRemovals(removals, g.Namespace)
	return objects, removals, tryDeletions(ctx, g, objects, removals, said)
}

// nominate gives a candidate to each removal that there is something to decide about, and returns those.
func nominate(ctx context.Context, g *Goal, removals []*Removal, objects compare.Set, wasReady bool) (judged []*Removal, err error) {
	applied := map[types.UID]bool{}
	for _, o := range objects.All {
		if o.Live != nil {
			applied[o.Live.GetUID()] = true
		}
	}
	history := owner.History{Target: g.Target, Record: g.Record, Previous: g.Previous, WasReady: wasReady, Aborts: g.Policy.Aborts}
	for _, r := range removals {
		live := r.Live
		switch {
		case r.Hidden != nil && g.Preview && cluster.IsUnauthorised(r.Hidden) && !r.Item.Kept:
			live, r.Notes = r.object(), []string{"not checked: you may not read it"}
		case r.Hidden != nil:
			r.Action, r.Reason, r.Deferred = result.Keep, "it could not be read: "+r.Hidden.Error(), true
			continue
		case live == nil || applied[live.GetUID()]:
			continue
		}
		if r.Candidate, err = history.Candidate(ctx, r.Item, live); err != nil {
			return nil, fmt.Errorf("%s: %w", r.Object, err)
		}
		if judged = append(judged, r); r.Live != nil {
			r.Candidate.Disowned = owner.Disowned(g.Target, r.Item, live)
			if taker := g.Ceded[r.Item.ID()]; taker != "" {
				r.Candidate.Disowned = "release " + taker + " takes it over"
			}
		}
	}
	return judged, nil
}

// object returns the live object, or just its name if it is gone or may not be read.
func (r *Removal) object() *unstructured.Unstructured {
	if r.Live != nil {
		return r.Live
	}
	o := r.Item.Stub()
	o.SetUID(cmp.Or(r.Item.UID, types.UID(r.Object)))
	return o
}

// tryDeletions refuses a plan that would stop half-way at a delete that the server forbids.
func tryDeletions(ctx context.Context, g *Goal, objects compare.Set, removals []*Removal, said *remarks) error {
	var doomed []*unstructured.Unstructured
	// An interceptor that the release changes or removes may be what objects now.
	excused := false
	for _, o := range objects.All {
		if excused = excused || o.Write && order.IsInterceptor(o.ID.GroupKind()); o.Action == result.Replace {
			doomed = append(doomed, o.Live)
		}
	}
	for _, r := range removals {
		if r.Action == result.Delete && r.Live != nil {
			doomed, excused = append(doomed, r.Live), excused || order.IsInterceptor(r.Item.ID().GroupKind())
		}
	}
	return cluster.Each(ctx, doomed, func(live *unstructured.Unstructured) error {
		switch err := g.Client.TryDelete(ctx, live); {
		case cluster.IsUnreachable(err) || ctx.Err() != nil:
			return err
		case err == nil, cluster.IsWebhookDown(err), apierrors.IsConflict(err):
		case cluster.IsUnauthorised(err) && !g.Preview, !cluster.IsUnauthorised(err) && !excused:
			said.report(manifest.New(live.Object, nil).Errorf(compare.RuleServer, nil, "the server refuses to delete it: %v", err))
		}
		return nil
	})
}

// orderRemovals reverses the apply order. What judges requests goes first of
// all, so that a webhook with no backend cannot block the rest.
func orderRemovals(removals []*Removal, namespace string) []*Removal {
	objects := make([]*manifest.Object, len(removals))
	byObject := make(map[*manifest.Object]*Removal, len(removals))
	for i, r := range removals {
		objects[i] = manifest.New(r.object().Object, nil)
		byObject[objects[i]] = r
	}
	// A dependency on something that stays is no finding here.
	stages, _ := order.Stages(objects, namespace)
	var ordered []*Removal
	wave := 0
	for _, stage := range slices.Backward(stages) {
		for _, group := range slices.Backward(order.Waves(stage.Objects)) {
			wave++
			for _, o := range slices.Backward(group) {
				r := byObject[o]
				if r.Wave = wave; order.IsInterceptor(o.GroupKind()) && o.GroupKind() != manifest.APIService {
					r.Wave = 0
				}
				ordered = append(ordered, r)
			}
		}
	}
	slices.SortStableFunc(ordered, func(a, b *Removal) int { return a.Wave - b.Wave })
	return ordered
}
