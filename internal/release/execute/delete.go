package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release/helm"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
)

// tearDown deletes the release. It returns the release's own namespace, if that
// has been deleted: it is last, and takes the record with it.
func (x *run) tearDown(ctx context.Context) (going []*unstructured.Unstructured, err error) {
	if err := x.beginDelete(ctx); err != nil {
		return nil, err
	}
	if err := x.rememberKeys(ctx); err != nil {
		return nil, err
	}
	if err := x.settleRemovals(ctx); err != nil {
		return nil, err
	}
	var home, rest []*plan.Removal
	for _, r := range x.Removals {
		if r.Action == result.Delete && r.Item.ID() == manifest.NamespaceID(x.Namespace) {
			home = append(home, r)
		} else {
			rest = append(rest, r)
		}
	}
	x.Phase("deleting")
	if err := x.prune(ctx, rest); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(rest, func(r *plan.Removal) bool { return r.Deferred }); i >= 0 {
		return nil, fmt.Errorf("%s is left, since %s. The record is kept: delete again later, or let go with 'berth forget'", rest[i].Object, rest[i].Reason)
	}
	if err := x.runHooks(ctx, helm.Post); err != nil {
		return nil, fmt.Errorf("%w\nThe objects are deleted, and the record is kept: delete again, with --no-hooks to do without the hook", err)
	}
	if x.record.Helm != nil {
		if err := helm.DeleteRetired(ctx, x.Target); err != nil {
			return nil, err
		}
	}
	if err := x.withdrawLabels(ctx); err != nil {
		return nil, err
	}
	if len(home) > 0 {
		if err := x.Store().Empty(ctx, x.record, []record.Item{home[0].Item}); err != nil {
			return nil, err
		}
		// The namespace would take the rights in it before they could be used on the others.
		if x.last() != nil {
			last := *home[0]
			last.Verdict.Last = true
			x.removals = append(rest, &last)
			return nil, nil
		}
		if err := x.remove(ctx, home[0]); err != nil || len(x.going(home)) > 0 {
			return x.going(home), err
		}
	}
	return nil, x.Store().Erase(ctx, x.record)
}

// rememberKeys records which Secrets are keys to data, since a run that resumes
// this one will no longer see the workloads that tie the two together.
func (x *run) rememberKeys(ctx context.Context) error {
	if !slices.ContainsFunc(x.Removals, func(r *plan.Removal) bool { return r.Item.Key }) {
		return nil
	}
	x.record.Inventory = x.inventory(record.Moving, false)
	return x.save(ctx)
}

// beginDelete marks the record, so that a run which is cut off can be resumed,
// and runs the pre-delete hooks. If they fail, the release is as it was.
func (x *run) beginDelete(ctx context.Context) error {
	if x.record.Current() != nil && !x.Record.Deleting {
		if err := x.save(ctx); err != nil {
			return err
		}
	}
	err := x.finishTakeover(ctx)
	if err == nil {
		if err = x.runHooks(ctx, helm.Pre); err != nil && ctx.Err() == nil {
			err = errors.Join(err, errors.New("nothing was deleted: --no-hooks deletes without the hook"))
		}
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	x.record.Deleting, x.record.Hooks = false, record.Hooks{}
	if !x.Record.Deleting {
		x.record.Hooks = x.Record.Hooks
	}
	return errors.Join(err, x.save(ctx))
}

// forget erases the record, and leaves the objects running without berth's labels.
func (x *run) forget(ctx context.Context) error {
	if err := cluster.Each(ctx, x.Removals, func(r *plan.Removal) error { return x.remove(ctx, r) }); err != nil {
		return err
	}
	if err := x.withdrawLabels(ctx); err != nil {
		return err
	}
	return x.Store().Erase(ctx, x.record)
}
