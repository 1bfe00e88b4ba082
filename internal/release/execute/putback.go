package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/cluster/await"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/release/owner"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/release/remove"
	"github.com/berth-k8s/berth/internal/removal"
	"github.com/berth-k8s/berth/internal/result"
)

// PutBack carries out only the part of a delete's plan that puts back what was
// adopted after the given revision. It returns those changes.
func PutBack(ctx context.Context, p *plan.Plan, after int) ([]result.Change, error) {
	x := newRun(p, nil)
	x.record = p.Record.Clone()
	chosen := slices.DeleteFunc(slices.Clone(p.Removals), func(r *plan.Removal) bool { return r.Item.AdoptedIn <= after })
	err := x.putBack(ctx, chosen)
	var changes []result.Change
	for _, r := range chosen {
		if x.isRestored(r.Item) {
			changes = append(changes, r.Change)
		}
	}
	if len(changes) == 0 {
		return nil, err
	}
	x.record.Inventory = slices.DeleteFunc(x.record.Inventory, x.isRestored)
	if err := errors.Join(err, x.save(ctx)); err != nil {
		return changes, err
	}
	return changes, x.awaitRestored(ctx)
}

func (x *run) isRestored(i record.Item) bool {
	_, done := x.restored[i.ID()]
	return done
}

// putBack restores, in apply order, the adopted objects that are to be and are not yet.
func (x *run) putBack(ctx context.Context, removals []*plan.Removal) error {
	for _, r := range slices.Backward(removals) {
		if r.Verdict.Action != removal.PutBack || x.isRestored(r.Item) {
			continue
		}
		var restored *unstructured.Unstructured
		var refusal error
		err := cluster.RetryWebhooks(ctx, x.Timeout, func() error {
			live, err := x.Client.Reread(ctx, r.Live)
			if err != nil || live == nil || owner.Disowned(x.Target, r.Item, live) != "" {
				return err
			}
			restored, refusal, err = remove.PutBack(ctx, x.Client, live, r.Candidate.Found)
			return err
		})
		if err != nil {
			return fmt.Errorf("putting %s back: %w", r.Object, err)
		}
		if x.restored[r.Item.ID()] = restored; refusal != nil {
			x.Progress.Send(r.Object, progress.Warning, "leaves the release as it is now, since it cannot go back: "+refusal.Error())
		} else if restored != nil {
			x.Progress.Send(r.Object, progress.Done, "put back")
		}
	}
	return nil
}

// awaitRestored lets the workloads that were put back replace their pods, which may
// need what is pruned next. They are no longer the release's, so their trouble fails nothing.
func (x *run) awaitRestored(ctx context.Context) error {
	var workloads []*unstructured.Unstructured
	for id, live := range x.restored {
		if live != nil && id.Group == manifest.Deployment.Group && !x.NoWait {
			workloads = append(workloads, live)
		}
	}
	err := await.Ready(ctx, x.Client, workloads, x.waitOptions())
	if _, failed := errors.AsType[*await.Error](err); failed {
		x.Progress.Send("", progress.Warning, "what was put back is not ready: "+err.Error())
		return nil
	}
	return err
}
