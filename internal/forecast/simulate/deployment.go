package simulate

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	labelsutil "k8s.io/kubernetes/pkg/util/labels"

	"github.com/berth-k8s/berth/internal/manifest"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// planDeployment finds the ReplicaSets, and the one for the new template.
func (p *plan) planDeployment(d *appsv1.Deployment) {
	if !p.Replace {
		p.sets = slices.Clone(p.sim.index.replicaSets[p.ID])
	}
	known := len(p.sets)
	// A dump may have the pods and not their ReplicaSets.
	for _, pod := range p.pods {
		i := slices.IndexFunc(p.sets, func(rs *appsv1.ReplicaSet) bool { return rs.Name == metav1.GetControllerOfNoCopy(pod).Name })
		if i < 0 {
			i, p.sets = len(p.sets), append(p.sets, newSet(d, pod.Labels[hashLabel], templateFrom(pod), pod.CreationTimestamp))
			p.sets[i].Name = metav1.GetControllerOfNoCopy(pod).Name
		}
		if i >= known && pod.DeletionTimestamp == nil {
			*p.sets[i].Spec.Replicas++
		}
	}
	slices.SortStableFunc(p.sets, func(a, b *appsv1.ReplicaSet) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })

	i := slices.IndexFunc(p.sets, func(rs *appsv1.ReplicaSet) bool { return p.matches(rs) })
	if i < 0 && known == 0 && len(p.sets) > 0 {
		i = slices.IndexFunc(p.sets, func(rs *appsv1.ReplicaSet) bool { return rs.Labels[hashLabel] == p.revision })
		if i < 0 && p.SameTemplate {
			i = len(p.sets) - 1
		}
	}
	if i >= 0 {
		p.revision = p.sets[i].Labels[hashLabel]
		return
	}
	for slices.ContainsFunc(p.sets, func(rs *appsv1.ReplicaSet) bool { return rs.Labels[hashLabel] == p.revision }) {
		p.revision += "x"
	}
	p.sets = append(p.sets, newSet(d, p.revision, p.template, metav1.NewTime(p.sim.start.Add(tick))))
	p.setIsNew = true
	p.doubts.Add(p.injection.ReplicaSet(p.sim.stages[p.Stage].Cluster, d, p.Dependents.ReplicaSet))
}

func newSet(d *appsv1.Deployment, hash string, template *corev1.PodTemplateSpec, created metav1.Time) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: d.Namespace, Name: d.Name + "-" + hash, Labels: map[string]string{hashLabel: hash}, CreationTimestamp: created,
		},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: new(int32(0)), Template: *template,
			Selector: labelsutil.CloneSelectorAndAddLabel(d.Spec.Selector, hashLabel, hash),
		},
	}
}

// templateFrom returns a template that makes pods like this one.
func templateFrom(pod *corev1.Pod) *corev1.PodTemplateSpec {
	template := TemplateOf(pod)
	template.Spec.NodeName, template.Spec.Priority, template.Spec.PreemptionPolicy = "", nil, nil
	return template
}

// deployment mirrors the Deployment controller's syncDeployment.
type deployment struct {
	*tracker
	object *appsv1.Deployment
	// all is oldest first, and holds latest, which has the new template.
	all, old []*replicaSet
	latest   *replicaSet
	// exists is set once latest has been created.
	exists bool
}

func newDeployment(t *tracker, o *appsv1.Deployment) controller {
	d := &deployment{tracker: t, object: o, exists: !t.setIsNew}
	byName := map[string]*replicaSet{}
	for _, shared := range t.sets {
		object := *shared
		object.Annotations, object.Spec.Replicas = maps.Clone(shared.Annotations), new(*shared.Spec.Replicas)
		hash := object.Labels[hashLabel]
		rs := &replicaSet{tracker: t, object: &object, draft: draft{
			key: object.Name, template: &object.Spec.Template, isNew: hash == t.revision,
			owner: owner(manifest.ReplicaSet, object.Name), labels: map[string]string{hashLabel: hash},
		}}
		rs.listeners = []agent{rs, d}
		if rs.draft.isNew {
			rs.draft.template, d.latest = t.template, rs
		} else {
			d.old = append(d.old, rs)
		}
		d.all, byName[object.Name] = append(d.all, rs), rs
	}
	for _, object := range t.plan.pods {
		rs := byName[metav1.GetControllerOfNoCopy(object).Name]
		rs.own = append(rs.own, t.adopt(object, rs.draft.isNew, rs.listeners...))
	}
	for _, rs := range d.all {
		if count(rs.own, (*pod).active) != rs.size() {
			t.run.wake(rs)
		}
	}
	return d
}

func (d *deployment) replicas() int { return int(*d.object.Spec.Replicas) }

func (d *deployment) sync() {
	if !d.started {
		return
	}
	for _, rs := range d.all {
		rs.object.Status.AvailableReplicas = int32(count(rs.own, isUp))
	}
	switch {
	case d.object.Spec.Paused || d.scaling():
		d.scale()
	case d.object.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		d.recreate()
	case !d.createLatest():
	case d.target(d.replicas()) < d.replicas():
		d.wave()
	default:
		d.roll()
		if d.progress().Done {
			d.reach()
		}
	}
}

func (d *deployment) createLatest() bool {
	d.exists = d.exists || d.charge(d, d.latest.object, d.blueprint(d.latest.draft).pod)
	return d.exists
}

// resize mirrors scaleReplicaSet, and reports whether the size changed.
func (d *deployment) resize(rs *replicaSet, size int) bool {
	replicas := *d.object.Spec.Replicas
	noted := deploymentutil.SetReplicasAnnotations(rs.object, replicas, replicas+deploymentutil.MaxSurge(*d.object))
	changed := size != rs.size()
	*rs.object.Spec.Replicas = int32(size)
	if changed || noted {
		d.run.wake(rs, d)
	}
	return changed
}

func (d *deployment) recreate() {
	for _, rs := range d.old {
		if rs.size() > 0 {
			d.resize(rs, 0)
		}
	}
	if count(d.pods, func(p *pod) bool { return !p.isNew && p.state != gone }) == 0 && d.createLatest() {
		d.resize(d.latest, d.replicas())
	}
}

func (d *deployment) progress() Progress {
	updated, active := count(d.pods, isUpdated), count(d.pods, (*pod).active)
	p := Progress{Replicas: d.replicas(), Updated: min(updated, d.replicas())}
	if d.object.Spec.Paused && !d.Held {
		p.Done = count(d.pods, isUp) == active && active == total(d.all) && (active == 0 || active >= d.replicas()) && !d.scaling()
	} else {
		p.Done = updated == d.replicas() && active == updated
	}
	return p
}

func (d *deployment) hold() string {
	rolling := d.object.Spec.Strategy.RollingUpdate
	if rolling == nil || count(d.pods, isOld) == 0 || d.object.Spec.Paused {
		return ""
	}
	allowed := int(deploymentutil.MaxUnavailable(*d.object))
	switch setting := rolling.MaxUnavailable; {
	case allowed > 0:
		return fmt.Sprintf("No more old pods may leave first: maxUnavailable lets %d of %d be down, and that is used up.", allowed, d.replicas())
	case setting.Type == intstr.String && setting.StrVal != "0%":
		return fmt.Sprintf("No old pod may leave first: maxUnavailable %s of %d rounds down to 0.", setting.StrVal, d.replicas())
	}
	return "No old pod may leave first: maxUnavailable is 0."
}
