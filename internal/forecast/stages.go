package forecast

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/forecast/overlay"
	"github.com/berth-k8s/berth/internal/forecast/scheduler"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/order"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// stagedChange is a change in the order in which apply makes it.
type stagedChange struct {
	Change
	stages []order.Stage
	// leaves has, for each stage and then for the pruning, the cluster that
	// admission meets from there on, or nil if that stays as it was.
	leaves []*snapshot.Snapshot
}

// stage lays a change over the scenario's cluster, a stage at a time. Only an earlier one is pruned.
func (sc *scenario) stage(ctx context.Context, change Change, live map[manifest.ID]metav1.Object, earlier bool) (stagedChange, error) {
	c := stagedChange{Change: change}
	// Checks have already reported what is wrong with the order.
	c.stages, _ = order.Stages(withHooksPlaced(change, live), "")
	// A namespace that is new comes before the hooks that run in it.
	namespaces := overlay.NewNamespaces(sc.snap, change.Apply)
	for i, stage := range c.stages {
		objects := without(stage.Objects, func(o *manifest.Object) bool { return slices.Contains(namespaces, o) })
		if i == 0 {
			objects = slices.Concat(namespaces, objects)
		}
		leaves, err := sc.apply(ctx, objects)
		if err != nil {
			return c, err
		}
		c.leaves = append(c.leaves, leaves)
	}
	if c.leaves = append(c.leaves, nil); earlier {
		c.leaves[len(c.stages)] = sc.prune(change.Delete)
	}
	return c, nil
}

// apply returns the cluster that the objects leave, or nil if admission is as it was.
func (sc *scenario) apply(ctx context.Context, objects []*manifest.Object) (*snapshot.Snapshot, error) {
	for _, o := range objects {
		if bounds, guess := overlay.BoundsOver(sc.snap, o, sc.otherwise); bounds != (overlay.Bounds{}) {
			sc.bounds[bounds.Target], sc.guess = bounds, cmp.Or(sc.guess, guess)
		}
	}
	applied, err := overlay.Apply(ctx, sc.snap, objects, sc.otherwise)
	sc.doubts = append(sc.doubts, applied.Doubts...)
	if sc.snap, sc.guess = applied.Snapshot, cmp.Or(sc.guess, applied.Guess); !applied.Admission {
		return nil, err
	}
	return sc.snap, err
}

// prune is apply for deletions.
func (sc *scenario) prune(ids []manifest.ID) *snapshot.Snapshot {
	if !slices.ContainsFunc(ids, func(id manifest.ID) bool { return overlay.Restricts(id.GroupKind()) }) {
		return nil
	}
	sc.snap = overlay.Prune(sc.snap, ids)
	return sc.snap
}

// begin starts a stage of the simulation, unless the cluster is nil.
func (sc *scenario) begin(cluster *snapshot.Snapshot, lags bool) {
	if cluster != nil {
		sc.stages = append(sc.stages, simulate.Stage{Cluster: cluster, After: slices.Clone(sc.awaited), Lags: lags})
	}
}

// addWorkloads adds a change's workloads, each waiting for what apply waits for.
func (sc *scenario) addWorkloads(before *snapshot.Snapshot, c stagedChange, live map[manifest.ID]metav1.Object, earlier bool) error {
	var running []*subject
	await := func(later []order.Stage, awaits func(*subject) bool) {
		running = slices.DeleteFunc(running, func(s *subject) bool {
			if !awaits(s) {
				return false
			}
			sc.awaited, s.awaiting = append(sc.awaited, s.index), later
			return true
		})
	}
	for i, stage := range c.stages {
		await(c.stages[i:], func(s *subject) bool {
			return s.object.IsHook() || stage.Phase == order.PostHooks && !c.NoWait || slices.ContainsFunc(stage.After, func(o *manifest.Object) bool { return o.ID() == s.id })
		})
		// The server takes a moment to enforce a new policy or webhook, and apply does not wait for the pods before it.
		sc.begin(c.leaves[i], stage.Phase == order.Interceptors)
		for _, o := range stage.Objects {
			if !Forecasts(o) {
				continue
			}
			s, w, err := sc.workloadOf(before, c.Change, o, live[o.ID()])
			if err != nil {
				return err
			}
			s.silent, w.Dependents, w.Doubts = earlier, c.Dependents[s.id], sc.doubts.Of(s.id.Namespace, s.spec)
			if sc.add(s, sc.inTurn(w)); s.index >= 0 {
				running = append(running, s)
			}
		}
	}
	if !earlier {
		return nil
	}
	await(nil, func(s *subject) bool { return s.changed })
	for _, id := range c.Delete {
		if manifest.PodSpecPath(id.GroupKind()) != nil {
			sc.workloads = append(sc.workloads, sc.inTurn(simulate.Workload{ID: id, Replace: true}))
		}
	}
	sc.begin(c.leaves[len(c.stages)], false)
	return nil
}

func (sc *scenario) inTurn(w simulate.Workload) simulate.Workload {
	w.Stage, w.After = len(sc.stages)-1, slices.Clone(sc.awaited)
	return w
}

// unstaged are the kinds that bear on where a pod can go, and that a simulation has from its start.
var unstaged = []snapshot.Kind{snapshot.StorageClass, snapshot.PersistentVolume, snapshot.CSIDriver, snapshot.KarpenterNodePool}

// asMetBy returns the forecaster that judges a workload, and its subject there. If unstaged
// objects are applied only once the workload has finished, that plays the change without them.
func (f *forecaster) asMetBy(s *subject) (*forecaster, *subject, error) {
	var late []*manifest.Object
	for _, stage := range s.awaiting {
		late = append(late, without(stage.Objects, func(o *manifest.Object) bool { return !slices.Contains(unstaged, overlay.KindOf(o.GroupKind())) })...)
	}
	if len(late) == 0 || f.trial.tallies[s.index].failures == 0 &&
		s.id.GroupKind() != manifest.StatefulSet && len(scheduler.ClaimNames(&corev1.Pod{Spec: *s.spec})) == 0 {
		return f, s, nil
	}
	early := &forecaster{ctx: f.ctx, snap: f.snap, change: f.change, options: f.options, withheld: late, searched: f.searched}
	early.change.Apply = without(f.change.Apply, func(o *manifest.Object) bool { return slices.Contains(late, o) })
	if unknown, err := early.play(); err != nil || unknown != "" {
		return f, s, err
	}
	return early, early.base.find(s.id), nil
}

// withHooksPlaced leaves each hook that runs pods only the events of this operation,
// which is an upgrade if any other workload exists. One that may not run at all goes
// last, where it holds nothing up.
func withHooksPlaced(change Change, live map[manifest.ID]metav1.Object) []*manifest.Object {
	operation := "-install"
	if slices.ContainsFunc(change.Apply, func(o *manifest.Object) bool { return !o.IsHook() && live[o.ID()] != nil }) {
		operation = "-upgrade"
	}
	objects := slices.Clone(change.Apply)
	for i, o := range objects {
		if !o.IsHook() || !Forecasts(o) {
			continue
		}
		events := without(strings.Split(o.Annotation(manifest.HookAnnotation), ","), func(event string) bool { return !strings.Contains(event, operation) })
		if len(events) == 0 && change.Attempt != Unrecorded {
			continue
		}
		objects[i] = o.Clone()
		objects[i].SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{manifest.HookAnnotation: cmp.Or(strings.Join(events, ","), "post"+operation)}))
	}
	return objects
}

// withRescaled adds, as they are, the workloads outside a change to which its autoscalers give another size.
func withRescaled(cluster *snapshot.Snapshot, objects []*manifest.Object, live map[manifest.ID]metav1.Object) ([]*manifest.Object, error) {
	for _, o := range objects {
		// Both sides of a guess must have the same workloads.
		bounds, _ := overlay.BoundsOver(cluster, o, false)
		replicas := replicasOf(live[bounds.Target])
		if replicas == nil || bounds.Clamp(*replicas) == *replicas ||
			slices.ContainsFunc(objects, func(other *manifest.Object) bool { return other.ID() == bounds.Target }) {
			continue
		}
		standing, err := ManifestOf(bounds.Target, live[bounds.Target])
		if err != nil {
			return nil, err
		}
		objects = append(slices.Clip(objects), standing)
	}
	return objects, nil
}
