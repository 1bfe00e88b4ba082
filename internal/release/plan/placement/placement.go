// Package placement asks the forecast about a live cluster: it reads a snapshot,
// has the server admit a pod of each workload, and gives both to package
// forecast. It sends only reads and dry runs.
package placement

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/batch"
	"github.com/berth-k8s/berth/internal/check/apiserver"
	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/forecast/overlay"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/nodelabel"
	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/readiness"
	"github.com/berth-k8s/berth/internal/release/plan/compare"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Options adjust a plan's forecast.
type Options struct {
	forecast.Options
	// Ignore lets a change that would wedge go ahead.
	Ignore bool
	// WithoutNodes, if not nil, selects nodes to forecast without.
	WithoutNodes labels.Selector
	// Earlier are the changes to the same cluster that are made before this one, in order.
	Earlier []forecast.Change
}

// Request is the part of a plan that moves pods.
type Request struct {
	record.Target
	Options
	Objects compare.Set
	// Hooks are those that will run, and Deleted the objects that will be pruned.
	Hooks   []*manifest.Object
	Deleted []manifest.ID
	Batched map[manifest.ID]batch.Steps
	Attempt forecast.Attempt
	NoWait  bool
	// Excused names the workloads that the record has as already stuck.
	Excused []string
	// Claims are the node labels that are set before the workloads move.
	Claims []nodelabel.Change
	// NewNamespaces do not exist yet, so no pod in them can be dry-run.
	NewNamespaces map[string]bool
	Progress      progress.Func

	// read, if not nil, stands in for reading the cluster.
	read func(context.Context, cluster.SnapshotOptions) (*snapshot.Snapshot, error)
}

// Result is the verdicts, and the cluster that they are for. That is nil if nothing moves.
type Result struct {
	forecast.Result
	Snapshot *snapshot.Snapshot
	// Change is the plan as the forecast takes it, for a later one's Earlier.
	Change forecast.Change
}

// Run gives the verdicts. It reads the cluster only if a workload moves. Failing
// to forecast is no error: the verdicts are then unknown.
func (r *Request) Run(ctx context.Context) (Result, error) {
	change, moving := r.change()
	if len(moving) == 0 && change.WithoutNodes == nil && len(r.rescaled()) == 0 {
		return Result{Change: change}, nil
	}
	verdicts, err := r.simulate(ctx, change, moving)
	if verdicts.Change.Apply == nil {
		verdicts.Change = change
	}
	if _, noNodes := errors.AsType[*forecast.NoNodesError](err); err == nil || noNodes || ctx.Err() != nil || cluster.IsUnreachable(err) {
		return verdicts, err
	}
	for _, m := range moving {
		verdicts.Workloads = append(verdicts.Workloads, forecast.UnknownWorkload(m.String(), err.Error()))
	}
	return verdicts, nil
}

func (r *Request) simulate(ctx context.Context, change forecast.Change, moving []*manifest.Object) (verdicts Result, err error) {
	options := cluster.SnapshotOptions{Kinds: forecast.Kinds(), NamesIn: []string{}, Progress: r.Progress}
	for _, m := range change.Apply {
		if forecast.Forecasts(m) || overlay.BoundsOf(m) != (overlay.Bounds{}) {
			options.NamesIn = append(options.NamesIn, m.GetNamespace())
		}
	}
	options.Namespaces = append(slices.Clone(options.NamesIn), r.Namespace)

	if verdicts.Snapshot, err = r.snapshot(ctx, options); err != nil {
		return verdicts, err
	}
	r.Client.ReadParameters(ctx, verdicts.Snapshot, options.NamesIn)
	change.Apply = append(r.impliedNamespaces(verdicts.Snapshot, change.Apply), change.Apply...)
	created, err := r.dryRunCreates(ctx, verdicts.Snapshot, change.Apply)
	if err != nil {
		return verdicts, err
	}
	change.Apply = replaced(change.Apply, created)
	moving = replaced(moving, created)
	pods, err := r.dryRunPods(ctx, verdicts.Snapshot, moving)
	if err != nil {
		return verdicts, err
	}
	if change.Dependents, err = r.dryRunDependents(ctx, verdicts.Snapshot, moving); err != nil {
		return verdicts, err
	}
	r.Progress.Send("", progress.Waiting, "forecasting")
	change.Admitted, change.Denied, change.Refused = pods.accepted, pods.denied, pods.refused
	change.NodeLabels = nodelabel.LabelsAfter(verdicts.Snapshot.Nodes, r.Claims)
	verdicts.Change, change.Earlier = change, r.Earlier
	// The scheduler reads the feature gates, which the check of another release may be changing.
	defer apiserver.Emulate(apiserver.NewestMinor)()
	verdicts.Result, err = forecast.Run(ctx, verdicts.Snapshot, change, r.Options.Options)
	verdicts.Notes = slices.Concat(pods.notes, missingRights(change.Dependents), verdicts.Notes)
	return verdicts, err
}

// Refuses reports whether a wedge counts against the plan, and notes one that is let through.
func (o Options) Refuses(verdicts forecast.Result) (refused bool, notes []string) {
	if verdicts.Wedges() && o.Ignore {
		return false, []string{"The forecast is a wedge, and --ignore-forecast lets it through."}
	}
	return verdicts.Wedges(), nil
}

// change returns the plan as the forecast takes it, and the workloads in it that move.
func (r *Request) change() (change forecast.Change, moving []*manifest.Object) {
	change = forecast.Change{WithoutNodes: r.WithoutNodes, Batched: r.Batched, Attempt: r.Attempt, Excused: r.Excused, Delete: r.Deleted, NoWait: r.NoWait, Unsticks: !r.NoWait}
	rescaled := r.rescaled()
	for _, o := range r.Objects.All {
		m := o.Manifest
		if overlay.Admits(o.ID.GroupKind()) || overlay.BoundsOf(m) != (overlay.Bounds{}) {
			m = outcome(o)
		}
		if forecast.Forecasts(m) {
			if o.Action == result.Keep || o.Action == result.Unchanged && o.Live == nil {
				continue
			}
			// A DaemonSet follows node labels.
			if m = outcome(o); moves(o) || slices.Contains(rescaled, o.ID) || len(r.Claims) > 0 && o.ID.GroupKind() == manifest.DaemonSet {
				moving = append(moving, m)
			}
			if isPaused(m) && !isPaused(o.Manifest) {
				change.PausedUnasked = append(change.PausedUnasked, o.ID)
			}
		}
		if change.Apply = append(change.Apply, m); o.Recreates() && o.Live != nil && (o.Verdict.Succession == nil || !o.Verdict.Succession.AsUpdate) {
			change.Replace = append(change.Replace, o.ID)
		}
	}
	for _, hook := range r.Hooks {
		if change.Apply = append(change.Apply, hook); forecast.Forecasts(hook) {
			moving = append(moving, hook)
		}
	}
	return change, moving
}

// rescaled names the workloads, of any release or none, whose autoscalers get other bounds.
func (r *Request) rescaled() (targets []manifest.ID) {
	for _, o := range r.Objects.All {
		bounds := overlay.BoundsOf(outcome(o))
		if bounds != (overlay.Bounds{}) && (o.Live == nil || bounds != overlay.BoundsOf(manifest.New(o.Live.Object, nil))) {
			targets = append(targets, bounds.Target)
		}
	}
	return targets
}

func isPaused(o *manifest.Object) bool {
	paused, _, _ := unstructured.NestedBool(o.Object, "spec", "paused")
	return paused
}

// outcome returns the object as the plan leaves it, with other managers' fields
// where the server has shown them.
func outcome(o *compare.ObjectPlan) *manifest.Object {
	switch {
	case o.Recreates():
	case o.Predicted != nil:
		return manifest.New(o.Predicted.Object, o.Manifest.Origin)
	case o.Action == result.Unchanged && o.Live != nil:
		return manifest.New(o.Live.Object, o.Manifest.Origin)
	}
	return o.Manifest
}

// moves reports whether a workload's spec changes, or an earlier change of it
// has yet to finish.
func moves(o *compare.ObjectPlan) bool {
	if o.Live == nil || o.Recreates() {
		return true
	}
	state := readiness.Of(o.Live)
	return !reflect.DeepEqual(outcome(o).Object["spec"], o.Live.Object["spec"]) ||
		!state.Ready && (!state.Failed || o.ID.GroupKind() != manifest.Job)
}
