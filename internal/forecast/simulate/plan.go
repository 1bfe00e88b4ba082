package simulate

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubecontroller "k8s.io/kubernetes/pkg/controller"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/injection"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// plan is what all runs share about one workload.
type plan struct {
	Workload
	sim *Simulation
	// pods are its pods in the snapshot, and replaced those that go first,
	// along with those that have ended.
	pods, replaced, ended []*corev1.Pod
	// template is the new pod template, and revision its controller's name for it.
	template *corev1.PodTemplateSpec
	revision string
	// sets are a Deployment's ReplicaSets, oldest first, the new one among them.
	sets []*appsv1.ReplicaSet
	// setIsNew says that the new one does not exist yet.
	setIsNew bool
	// slots are a DaemonSet's nodes.
	slots      []slot
	injection  *injection.Workload
	blueprints map[blueprintKey]*blueprint
	// doubts are those of its own write, its claims and the blueprints of the new template.
	doubts injection.Doubts
}

type blueprintKey struct {
	stage int
	draft string
}

// blueprint is a pod that has been through admission, to be copied.
type blueprint struct {
	pod    *corev1.Pod
	denial *admission.Denial
}

func (s *Simulation) newPlan(w Workload) *plan {
	s.index.adopt(w)
	p := &plan{Workload: w, sim: s, pods: s.index.pods[w.ID], blueprints: map[blueprintKey]*blueprint{}}
	if w.Replace {
		p.replaced, p.ended = p.pods, s.index.ended[w.ID]
	}
	if w.Object == nil {
		p.pods = nil
		return p
	}
	if p.injection = s.injection.Workload(s.ctx, w.ID, w.Live, slices.Concat(p.pods, p.ended), w.SameTemplate); w.Replace {
		p.pods, p.Live, p.SameTemplate = nil, nil, false
	}
	p.Object, p.doubts = p.injection.Store(s.ctx, s.stages[w.Stage].Cluster, w.Object, p.Live, w.Otherwise)
	if w.Admitted != nil {
		// A plan that has dry runs sends one for every write, and is refused if that is.
		p.doubts.Refuses = ""
	}
	p.doubts.Add(w.Doubts)
	if p.template = TemplateOf(p.Object); p.Object != w.Object && !equality.Semantic.DeepEqual(p.template, TemplateOf(w.Object)) {
		// The dry run's pod was made of another template.
		p.Admitted, p.SameTemplate = nil, p.Live != nil && s.snap.SameTemplate(p.Live, p.template)
	}
	p.revision = kubecontroller.ComputeHash(p.template, nil)
	switch o := p.Object.(type) {
	case *appsv1.Deployment:
		p.planDeployment(o)
	case *appsv1.StatefulSet:
		p.planStatefulSet(o)
	case *appsv1.DaemonSet:
		p.planDaemonSet(o)
	}
	return p
}

// TemplateOf returns a workload's pod template. A bare pod is its own.
func TemplateOf(o metav1.Object) *corev1.PodTemplateSpec {
	if pod, ok := o.(*corev1.Pod); ok {
		return &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	}
	return snapshot.TemplateOf(o)
}

// register adds the controllers of the workload's new pods to a snapshot.
func (p *plan) register(snap *snapshot.Snapshot) {
	switch o := p.Object.(type) {
	case *appsv1.Deployment:
		snap.ReplicaSets = append(snap.ReplicaSets, p.sets...)
	case *appsv1.ReplicaSet:
		snap.ReplicaSets = append(snap.ReplicaSets, o)
	case *appsv1.StatefulSet:
		snap.StatefulSets = append(snap.StatefulSets, o)
	}
}

func (p *plan) newController(t *tracker) controller {
	switch o := p.Object.(type) {
	case *appsv1.Deployment:
		return newDeployment(t, o)
	case *appsv1.StatefulSet:
		return newStatefulSet(t, o)
	case *appsv1.DaemonSet:
		return newDaemonSet(t, o)
	case *appsv1.ReplicaSet:
		return newBareSet(t, *o.Spec.Replicas)
	case *corev1.ReplicationController:
		return newBareSet(t, *o.Spec.Replicas)
	case *batchv1.Job:
		return newJob(t, o)
	case *corev1.Pod:
		return newBareSet(t, 1)
	}
	return newDisplaced(t)
}

// matches reports whether one of the snapshot's ReplicaSets or revisions has
// the new template.
func (p *plan) matches(o metav1.Object) bool {
	if p.SameTemplate {
		return p.sim.snap.HasTemplateOf(o, p.Live)
	}
	return !p.Replace && p.sim.snap.SameTemplate(o, p.template)
}

// owner is the reference that a controller of this kind and name puts on a pod.
func owner(kind schema.GroupKind, name string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: kind.WithVersion("v1").GroupVersion().String(), Kind: kind.Kind, Name: name, Controller: new(true)}
}

// draft describes a pod that a controller is about to create.
type draft struct {
	// key is the same for drafts that give the same pod but for its name.
	key      string
	template *corev1.PodTemplateSpec
	// isNew says that the template is the change's, not an earlier one.
	isNew  bool
	owner  metav1.OwnerReference
	labels map[string]string
	// finish, if not nil, makes the controller's own changes to the spec.
	finish func(*corev1.PodSpec)
}

// blueprint returns a draft as it is admitted once the whole change is made.
func (p *plan) blueprint(d draft) *blueprint { return p.blueprintAt(len(p.sim.stages)-1, d) }

func (p *plan) blueprintAt(stage int, d draft) *blueprint {
	key := blueprintKey{stage, d.key}
	if b := p.blueprints[key]; b != nil {
		return b
	}
	pod := &corev1.Pod{Spec: *d.template.Spec.DeepCopy()}
	pod.Namespace, pod.Name = p.ID.Namespace, p.ID.Name
	pod.Labels, pod.Annotations = labels.Merge(d.template.Labels, d.labels), maps.Clone(d.template.Annotations)
	if p.ID.Kind != "Pod" {
		pod.OwnerReferences = []metav1.OwnerReference{d.owner}
	}
	if d.finish != nil {
		d.finish(&pod.Spec)
	}
	request := injection.Request{Cluster: p.sim.stages[stage].Cluster, Pod: pod, Otherwise: p.Otherwise}
	if d.isNew {
		request.DryRun, request.Whole = p.Admitted, p.Object.GetAnnotations()[snapshot.DigestAnnotation] == ""
	}
	answer := p.injection.Admit(p.sim.ctx, request)
	if answer.Alters = cmp.Or(Schedulable(&answer.Pod.Spec), answer.Alters); d.isNew {
		p.doubts.Add(answer.Doubts)
	}
	p.blueprints[key] = &blueprint{answer.Pod, answer.Denial}
	return p.blueprints[key]
}
