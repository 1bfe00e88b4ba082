package impact

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// workload is whatever is at the top of some pods' chain of owners.
type workload struct {
	id manifest.ID
	// object and template are nil for a bare pod, and for an owner that the
	// snapshot does not hold, such as an operator's custom resource.
	object   metav1.Object
	template *corev1.PodTemplateSpec
	// pods are neither finished nor terminating, and current are those of them
	// that were made from template.
	pods, current []*corev1.Pod
	// admitted is template as a pod, once that has been needed.
	admitted *corev1.Pod
	// moving is set if the same change gives it template.
	moving bool
}

// owner is how an item about one of the pods names the workload.
func (w *workload) owner() string {
	if w.id.GroupKind() == manifest.Pod {
		return ""
	}
	return w.id.String()
}

// specs returns the distinct pod specs that speak for the workload.
func (w *workload) specs() []*corev1.PodSpec {
	var specs []*corev1.PodSpec
	if w.template != nil {
		specs = append(specs, &w.template.Spec)
	}
	// Admission may have added to a pod what its template lacks.
	if len(w.current) > 0 {
		specs = append(specs, &w.current[0].Spec)
	}
	return specs
}

// replicas is how many pods must find a node for the workload to be whole.
func (w *workload) replicas() int {
	switch o := w.object.(type) {
	case *appsv1.Deployment:
		return int(ptr.Deref(o.Spec.Replicas, 1))
	case *appsv1.StatefulSet:
		return int(ptr.Deref(o.Spec.Replicas, 1))
	case *appsv1.ReplicaSet:
		return int(ptr.Deref(o.Spec.Replicas, 1))
	case *corev1.ReplicationController:
		return int(ptr.Deref(o.Spec.Replicas, 1))
	case *batchv1.Job:
		// A Job gets done one pod at a time.
		return min(1, len(w.pods))
	case *batchv1.CronJob:
		if ptr.Deref(o.Spec.Suspend, false) {
			return 0
		}
		return 1
	}
	return len(w.pods)
}

// hasLikePods is false of a StatefulSet and of an operator, whose pods can differ.
func (w *workload) hasLikePods() bool {
	return w.object != nil && w.id.GroupKind() != manifest.StatefulSet
}

// keeps reports whether a pod stays on its node, as it is, although the workload
// gets a new template.
func (w *workload) keeps(pod *corev1.Pod, node *corev1.Node) bool {
	switch o := w.object.(type) {
	case *appsv1.Deployment:
		return o.Spec.Paused
	case *appsv1.DaemonSet:
		return o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType && admits(&w.template.Spec)(node)
	case *appsv1.StatefulSet:
		kept := min(partition(o), w.replicas())
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			kept = w.replicas()
		}
		for i := range kept {
			if memberName(o, i) == pod.Name {
				return true
			}
		}
		return false
	case *batchv1.Job:
		return false
	}
	return true
}

// comesBack reports whether something replaces the workload's pods on any node.
func (w *workload) comesBack() bool {
	switch kind := w.id.GroupKind(); kind {
	case manifest.Pod, manifest.DaemonSet, schema.GroupKind{Kind: "Node"}:
		return false
	case manifest.Job:
		return len(w.pods) > 0
	}
	return true
}

var workloadKinds = []snapshot.Kind{
	snapshot.Deployment, snapshot.StatefulSet, snapshot.DaemonSet, snapshot.CronJob,
	snapshot.ReplicaSet, snapshot.ReplicationController, snapshot.Job,
}

// census gathers a snapshot's objects into workloads.
type census struct {
	snap   *snapshot.Snapshot
	owners simulate.Owners
	list   []*workload
	// byID also leads from a ReplicaSet to its Deployment, and from a Job to its CronJob.
	byID    map[manifest.ID]*workload
	objects map[manifest.ID]metav1.Object
}

func workloadsOf(snap *snapshot.Snapshot, change forecast.Change) []*workload {
	c := &census{
		snap: snap, owners: simulate.NewOwners(snap),
		byID: map[manifest.ID]*workload{}, objects: map[manifest.ID]metav1.Object{},
	}
	for _, kind := range workloadKinds {
		for _, o := range snap.Objects(kind) {
			c.addObject(o)
		}
	}
	for _, pod := range snap.Pods {
		if pod.DeletionTimestamp == nil && !podutil.IsPodTerminal(pod) {
			c.addPod(pod)
		}
	}
	for _, o := range change.Apply {
		c.addManifest(o)
	}
	return slices.DeleteFunc(c.list, func(w *workload) bool {
		return slices.Contains(change.Delete, w.id) || w.object != nil && w.object.GetDeletionTimestamp() != nil
	})
}

func (c *census) workload(id manifest.ID) *workload {
	if c.byID[id] == nil {
		c.byID[id] = &workload{id: id}
		c.list = append(c.list, c.byID[id])
	}
	return c.byID[id]
}

func (c *census) addObject(o snapshot.Object) {
	kind := o.GetObjectKind().GroupVersionKind()
	id := manifest.ID{Group: kind.Group, Kind: kind.Kind, Namespace: o.GetNamespace(), Name: o.GetName()}
	c.objects[id] = o
	// An old ReplicaSet is no workload of its own, whatever owns it.
	if owner, owned := simulate.ControllerOf(o); owned && (id.GroupKind() == manifest.ReplicaSet || id.GroupKind() == manifest.Job) {
		c.byID[id] = c.workload(owner)
		return
	}
	w := c.workload(id)
	w.object, w.template = o, snapshot.TemplateOf(o)
}

func (c *census) addPod(pod *corev1.Pod) {
	w := c.workload(c.owners.Of(pod))
	id, _ := simulate.ControllerOf(pod)
	w.pods = append(w.pods, pod)
	current := w.object == nil
	if set, ok := w.object.(*appsv1.StatefulSet); ok {
		current = pod.Labels[appsv1.StatefulSetRevisionLabel] == set.Status.UpdateRevision
	} else if maker := c.objects[id]; maker != nil && w.object != nil {
		current = snapshot.SameRevision(maker, w.object)
	}
	if current {
		w.current = append(w.current, pod)
	}
}

// addManifest puts a workload's new form in place of its live one.
func (c *census) addManifest(o *manifest.Object) {
	if manifest.PodSpecPath(o.GroupKind()) == nil || o.IsHook() {
		return
	}
	typed, err := scheme.Scheme.New(o.GroupVersionKind())
	if err != nil || o.Decode(typed) != nil {
		return // the checks report it
	}
	object, _ := typed.(metav1.Object)
	template := snapshot.TemplateOf(object)
	if template == nil {
		return
	}
	w := c.workload(o.ID())
	if w.object != nil && c.snap.SameTemplate(w.object, template) {
		return
	}
	var current []*corev1.Pod
	// An autoscaled workload's manifest leaves the count to the cluster.
	live := new(int32(cmp.Or(w.replicas(), 1)))
	switch next := object.(type) {
	case *appsv1.Deployment:
		next.Spec.Replicas = cmp.Or(next.Spec.Replicas, live)
		// While it is paused, its pods come back as they are.
		if next.Spec.Paused {
			current = w.current
		}
	case *appsv1.StatefulSet:
		next.Spec.Replicas = cmp.Or(next.Spec.Replicas, live)
	}
	w.object, w.template, w.current, w.moving = object, template, current, true
}
