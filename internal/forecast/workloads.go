package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/batch"
	"github.com/berth-k8s/berth/internal/forecast/injection"
	"github.com/berth-k8s/berth/internal/forecast/overlay"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Forecasts reports whether applying the object makes pods, and so whether it
// can get a verdict. A CronJob makes none yet, nor does a test or delete hook.
func Forecasts(o *manifest.Object) bool {
	if manifest.PodSpecPath(o.GroupKind()) == nil || o.GroupKind() == manifest.CronJob {
		return false
	}
	events := o.Annotation(manifest.HookAnnotation)
	return events == "" || slices.ContainsFunc([]string{"-install", "-upgrade", "-rollback"},
		func(event string) bool { return strings.Contains(events, event) })
}

// liveWorkloads indexes the snapshot's workloads, bare pods among them.
func liveWorkloads(s *snapshot.Snapshot) map[manifest.ID]metav1.Object {
	live := map[manifest.ID]metav1.Object{}
	enter(live, manifest.Deployment, s.Deployments)
	enter(live, manifest.StatefulSet, s.StatefulSets)
	enter(live, manifest.DaemonSet, s.DaemonSets)
	enter(live, manifest.ReplicaSet, s.ReplicaSets)
	enter(live, manifest.ReplicationController, s.ReplicationControllers)
	enter(live, manifest.Job, s.Jobs)
	enter(live, manifest.Pod, without(s.Pods, func(p *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(p) != nil }))
	return live
}

func enter[T metav1.Object](index map[manifest.ID]metav1.Object, kind schema.GroupKind, objects []T) {
	for _, o := range objects {
		index[idOf(kind, o.GetNamespace(), o.GetName())] = o
	}
}

func idOf(kind schema.GroupKind, namespace, name string) manifest.ID {
	return manifest.ID{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// workloadOf works out what applying one manifest asks of its controller.
func (sc *scenario) workloadOf(before *snapshot.Snapshot, change Change, o *manifest.Object, live metav1.Object) (*subject, simulate.Workload, error) {
	id, updated := o.ID(), live
	if slices.Contains(change.Replace, id) || o.IsHook() {
		updated = nil
	}
	merged, err := overlay.MergeWorkload(before, o, updated, sc.otherwise)
	if err != nil {
		return nil, simulate.Workload{}, err
	}
	object := merged.Workload
	sc.guess = cmp.Or(sc.guess, merged.Guess)
	id.Name = cmp.Or(id.Name, o.GetGenerateName())
	object.SetName(id.Name)
	template := simulate.TemplateOf(object)
	if template == nil {
		return nil, simulate.Workload{}, fmt.Errorf("%s has no pod template", o)
	}

	w := simulate.Workload{ID: id, Object: object, Live: live, Admitted: change.Admitted[id], Otherwise: sc.otherwise, Unsticks: change.Unsticks}
	w.SameTemplate = merged.SameTemplate || live != nil && sameTemplate(before, object, live)
	w.Replace = slices.Contains(change.Replace, id) || o.IsHook() || live != nil && !w.SameTemplate && id.GroupKind() == manifest.Job
	s := &subject{id: id, object: merged.Manifest, spec: &template.Spec, notes: merged.Notes, unknown: merged.Unknown}
	if w.Admitted != nil {
		if sc.fix.Resizes && sc.fix.Object.ID() == o.ID() {
			w.Admitted = w.Admitted.DeepCopy()
			injection.RestoreResources(&w.Admitted.Spec, &template.Spec)
		}
		s.spec = &w.Admitted.Spec
	}
	s.notes = append(s.notes, sc.resolveReplicas(change, o, object, live)...)
	if w.Steps, err = stepsOf(change, o, w); err != nil {
		return nil, simulate.Workload{}, err
	}
	if d, ok := object.(*appsv1.Deployment); ok {
		if w.Held = sc.isHeld(change, o, w); d.Spec.Paused && !w.Held && !w.SameTemplate {
			s.notes = append(s.notes, "It is paused, so no pod gets the new template until it is resumed.")
		}
		d.Spec.Paused = d.Spec.Paused || w.Held
	}
	s.changed = w.Replace || !w.SameTemplate || !sameRollout(object, live)
	if pod, ok := object.(*corev1.Pod); ok && o.IsHook() {
		// Like a Job's pod, it ends and frees its room.
		w.Object = &batchv1.Job{ObjectMeta: pod.ObjectMeta, Spec: batchv1.JobSpec{Template: *template}}
	}
	return s, w, nil
}

// isHeld reports whether a Deployment stays paused although its manifest does not ask for that.
func (sc *scenario) isHeld(change Change, o *manifest.Object, w simulate.Workload) bool {
	live, _ := w.Live.(*appsv1.Deployment)
	paused, written, _ := unstructured.NestedBool(o.Object, "spec", "paused")
	if live == nil || !live.Spec.Paused || w.Replace || w.Steps != nil || written && (!paused || !slices.Contains(change.PausedUnasked, w.ID)) {
		return false
	}
	held, known := snapshot.ManagersOf(live).Outlasts[".spec.paused"]
	if known || written {
		return held || !known
	}
	sc.guess = w.ID.String() + " is paused, and the outcome depends on whether an apply lifts that. A plan on the cluster would settle it"
	return sc.otherwise
}

func sameTemplate(snap *snapshot.Snapshot, object, live metav1.Object) bool {
	if _, bare := object.(*corev1.Pod); bare {
		// What can be changed in a pod does not move it.
		return true
	}
	template := simulate.TemplateOf(object)
	// An object taken from the snapshot has only the cut-down template.
	return snap.SameTemplate(live, template) ||
		snapshot.SameRevision(object, live) && equality.Semantic.DeepEqual(template, simulate.TemplateOf(live))
}

// sameRollout reports whether a workload keeps its size and its strategy.
func sameRollout(object, live metav1.Object) bool {
	rollout := func(o metav1.Object) []any {
		switch o := o.(type) {
		case *appsv1.Deployment:
			return []any{o.Spec.Replicas, o.Spec.Strategy, o.Spec.Paused}
		case *appsv1.StatefulSet:
			return []any{o.Spec.Replicas, o.Spec.UpdateStrategy, ptr.Deref(o.Spec.Ordinals, appsv1.StatefulSetOrdinals{})}
		case *batchv1.Job:
			return []any{podsAtOnce(o), ptr.Deref(o.Spec.Suspend, false)}
		case *appsv1.DaemonSet:
			return []any{o.Spec.UpdateStrategy}
		}
		return []any{replicasOf(o)}
	}
	return equality.Semantic.DeepEqual(rollout(object), rollout(live))
}

// replicasOf returns a workload's own replica count, or nil if it has none.
func replicasOf(o metav1.Object) *int32 {
	switch o := o.(type) {
	case *appsv1.Deployment:
		return o.Spec.Replicas
	case *appsv1.StatefulSet:
		return o.Spec.Replicas
	case *appsv1.ReplicaSet:
		return o.Spec.Replicas
	case *corev1.ReplicationController:
		return o.Spec.Replicas
	}
	return nil
}

func podsAtOnce(o metav1.Object) int32 {
	if job, ok := o.(*batchv1.Job); ok {
		return ptr.Deref(job.Spec.Parallelism, 1)
	}
	return ptr.Deref(replicasOf(o), 0)
}

// resolveReplicas sets the count that the workload will have, and returns
// notes if that is an autoscaler's doing.
func (sc *scenario) resolveReplicas(change Change, o *manifest.Object, object, live metav1.Object) []string {
	replicas := replicasOf(object)
	if replicas == nil {
		return nil
	}
	written := *replicas
	if given, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "replicas"); given == nil {
		*replicas = ptr.Deref(replicasOf(live), written)
	}
	// What is applied counts first.
	bounds := cmp.Or(sc.bounds[o.ID()], overlay.BoundsIn(sc.snap, o.ID(), change.Delete))
	if bounds.Scaler == "" {
		return nil
	}
	*replicas = bounds.Clamp(ptr.Deref(replicasOf(live), written))
	notes := []string{fmt.Sprintf("%s scales it, so the forecast is for %s.", bounds.Scaler, phrase.Count(int(*replicas), "replica"))}
	if bounds.Unseen && live != nil {
		notes = append(notes, "The cluster's ScaledObjects are not known, so the forecast takes it that nobody has paused this one.")
	}
	return notes
}

// stepsOf returns the steps of a rollout that is batched, and otherwise nil.
func stepsOf(change Change, o *manifest.Object, w simulate.Workload) (batch.Steps, error) {
	if change.Batched != nil {
		return change.Batched[w.ID], nil
	}
	if w.Live == nil || w.Replace || w.SameTemplate || batch.Unfit(o) != "" {
		return nil, nil
	}
	steps, err := batch.StepsOf(o, change.Steps)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o, err)
	}
	return steps, nil
}
