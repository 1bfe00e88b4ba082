package execute

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/readiness"
	"github.com/berth-k8s/berth/internal/release/helm"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/removal"
	"github.com/berth-k8s/berth/internal/result"
)

// begin records the revision and every object that it may create, before any is written.
func (x *run) begin(ctx context.Context) error {
	rec := x.record
	if x.Imports {
		if err := helm.CheckUnchanged(ctx, x.Target, *rec.Helm); err != nil {
			return err
		}
	}
	for i, v := range rec.Revisions {
		if x.Unstored[v.Number] == nil {
			continue
		}
		content := *x.Unstored[v.Number]
		content.Imported = v.Operation == result.OperationImport
		if err := x.Store().SaveContent(ctx, v.Number, &content); err != nil {
			return err
		}
		if v.Time.IsZero() {
			rec.Revisions[i].Time, rec.Revisions[i].By = time.Now().UTC().Truncate(time.Second), record.Runner()
		}
	}
	if found := x.Found(); found != nil {
		if err := x.Store().SaveFound(ctx, rec.Current().Number, found); err != nil {
			return err
		}
	}
	if rec.Rollout != nil {
		// The revision is for people to read. The rest keeps the id apart from those of an earlier release of the same name.
		id := fmt.Sprintf("%d-%s", rec.Current().Number, strings.ToLower(rand.Text()[:5]))
		for _, w := range rec.Rollout.Workloads {
			w.ID = cmp.Or(x.Batches.RolloutID, w.ID, id)
		}
	}
	rec.Inventory = x.inventory(record.Moving, false)
	if err := x.save(ctx); err != nil {
		return err
	}
	if err := x.finishTakeover(ctx); err != nil {
		return err
	}
	return x.Store().SweepRevisions(ctx, rec)
}

func (x *run) save(ctx context.Context) error { return x.Store().Save(ctx, x.record) }

// finishTakeover retires Helm's records, once berth's own is stored.
func (x *run) finishTakeover(ctx context.Context) error {
	takeover := x.record.Helm
	if takeover == nil || takeover.Retired {
		return nil
	}
	if err := helm.Retire(ctx, x.Target, *takeover); err != nil {
		return err
	}
	takeover.Retired = true
	return x.save(ctx)
}

// end records what has become of the revision, even after Ctrl-C.
func (x *run) end(ctx context.Context, event record.Event, failure error) error {
	var why string
	x.record.Inventory = x.inventory(event, event == record.BecameReady && failure == nil)
	if event == record.Failed || event == record.ReachedPause && failure != nil {
		// The lines after the first hold pods' logs, which are not for everyone who can read a ConfigMap.
		why, _, _ = strings.Cut(x.Redact(failure.Error()), "\n")
	}
	if event == record.Failed {
		x.markJobsUnfinished()
	}
	x.record.Mark(event, why)
	if event == record.BecameReady || failure == nil && event != record.ReachedPause {
		x.record.Rollout = nil
	}
	if failure != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), finalSaveTimeout)
		defer cancel()
	}
	// A webhook that this revision registered may match the record too.
	return cluster.RetryWebhooks(ctx, x.Timeout, func() error { return x.save(ctx) })
}

// markJobsUnfinished keeps a Job that may be why the revision failed from counting as
// done, should its time to live remove it before the next run.
func (x *run) markJobsUnfinished() {
	for i, entry := range x.record.Inventory {
		o := x.Objects.Get(entry.ID())
		if slices.Contains(x.failedJobs, entry.ID()) || o != nil && o.ID.GroupKind() == manifest.Job && x.latest(o) != nil && !readiness.Of(x.latest(o)).Ready {
			x.record.Inventory[i].Fields = ""
		}
	}
}

// inventory lists the objects as they stand at this point of the work.
func (x *run) inventory(event record.Event, pruned bool) []record.Item {
	items := make([]record.Item, 0, len(x.Objects.All)+len(x.Removals))
	for _, o := range x.Objects.All {
		i := record.ItemOf(o.Desired)
		switch {
		case o.Borrowed:
			continue
		case x.applied(o) != nil:
			i = record.AppliedItem(x.applied(o))
		case o.Action == result.Unchanged && !x.writes(o) && o.Live != nil:
			i = record.AppliedItem(o.Live)
		case o.Action == result.Unchanged && !x.writes(o):
			i = o.Recorded
		case o.Action == result.Keep && o.Live == nil:
			continue
		case !o.Recreates() && o.Live != nil:
			i.UID, i.FromHelm = o.Live.GetUID(), o.Recorded.FromHelm
		}
		i.Provenance, i.Key = x.Provenance(o), o.Recorded.Key
		i.Proven = i.Proven || event == record.BecameReady && !x.Policy.Restores
		items = append(items, i)
	}
	for _, r := range x.removals {
		// A right that goes last outlives the record's last write.
		i, stays := r.Item, r.Verdict.Action == removal.Spare || r.Verdict.Last
		i.Kept = i.Kept || pruned && stays
		if (!pruned || stays || r.Deferred) && !x.isRestored(i) {
			items = append(items, i)
		}
	}
	return items
}
