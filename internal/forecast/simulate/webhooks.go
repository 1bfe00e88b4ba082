package simulate

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/snapshot"
)

// inject takes from a dry run's pod what webhooks add. The pod's own rules
// about other pods stay, since the dry run lacked its controller's labels.
func inject(pod, admitted *corev1.Pod) {
	own := pod.Spec
	pod.Spec = admitted.Spec
	pod.Spec.Priority, pod.Spec.PreemptionPolicy = own.Priority, own.PreemptionPolicy
	// The dry run went without those that the change has yet to create.
	pod.Spec.ServiceAccountName = cmp.Or(own.ServiceAccountName, pod.Spec.ServiceAccountName)
	pod.Spec.PriorityClassName = cmp.Or(own.PriorityClassName, pod.Spec.PriorityClassName)
	pod.Spec.RuntimeClassName = cmp.Or(own.RuntimeClassName, pod.Spec.RuntimeClassName)
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, own.Tolerations...)
	if len(own.TopologySpreadConstraints) > 0 {
		pod.Spec.TopologySpreadConstraints = own.TopologySpreadConstraints
	}
	if a := pod.Spec.Affinity; a != nil && own.Affinity != nil {
		a.PodAffinity = cmp.Or(own.Affinity.PodAffinity, a.PodAffinity)
		a.PodAntiAffinity = cmp.Or(own.Affinity.PodAntiAffinity, a.PodAntiAffinity)
	}
	maps.Copy(pod.Labels, admitted.Labels)
}

// additions are what a workload's running pods have and their templates do not.
// A webhook or an admission plugin put it there, and with no dry run to go by is
// taken to do so again.
type additions struct {
	containers, initContainers []corev1.Container
	tolerations                []corev1.Toleration
	nodeSelector               map[string]string
	schedulerName              string
	// runtimeClass may be where the tolerations and the selector came from.
	runtimeClass *string
}

func (p *plan) findAdditions() (a additions) {
	if p.Live == nil || len(p.pods) == 0 || p.ID.Kind == "Pod" {
		return a
	}
	// A pod names its ReplicaSet as its owner, and its revision by a label.
	written := map[string]*corev1.PodSpec{}
	for _, rs := range p.sim.index.replicaSets[p.ID] {
		written[rs.Name] = &rs.Spec.Template.Spec
	}
	for _, revision := range p.sim.index.revisions[p.ID] {
		if template := snapshot.TemplateOf(revision); template != nil {
			written[cmp.Or(revision.Labels[revisionLabel], revision.Name)] = &template.Spec
		}
	}
	youngest := p.youngest()
	owner, _ := ControllerOf(youngest)
	if own := written[cmp.Or(youngest.Labels[revisionLabel], owner.Name)]; own != nil {
		a = placementAdded(&youngest.Spec, own)
	}

	templates := append(slices.Collect(maps.Values(written)), &TemplateOf(p.Live).Spec)
	sidecars := func(containers []corev1.Container) []corev1.Container {
		return slices.DeleteFunc(slices.Clone(containers), func(c corev1.Container) bool {
			has := func(s *corev1.PodSpec) bool { return hasContainer(s, c.Name) }
			return slices.ContainsFunc(templates, has) || slices.ContainsFunc(p.pods, func(pod *corev1.Pod) bool { return !has(&pod.Spec) })
		})
	}
	a.containers, a.initContainers = sidecars(youngest.Spec.Containers), sidecars(youngest.Spec.InitContainers)
	return a
}

// youngest returns the workload's newest pod. It must have one.
func (p *plan) youngest() *corev1.Pod {
	return slices.MaxFunc(p.pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
}

func placementAdded(pod, template *corev1.PodSpec) additions {
	a := additions{nodeSelector: maps.Clone(pod.NodeSelector), runtimeClass: pod.RuntimeClassName}
	maps.DeleteFunc(a.nodeSelector, func(key, _ string) bool { _, written := template.NodeSelector[key]; return written })
	a.tolerations = slices.DeleteFunc(slices.Clone(pod.Tolerations), func(t corev1.Toleration) bool {
		return slices.ContainsFunc(template.Tolerations, func(written corev1.Toleration) bool { return written.MatchToleration(&t) })
	})
	if pod.SchedulerName != template.SchedulerName {
		a.schedulerName = pod.SchedulerName
	}
	return a
}

func (a additions) addTo(spec *corev1.PodSpec) {
	missing := func(containers []corev1.Container) []corev1.Container {
		return slices.DeleteFunc(slices.Clone(containers), func(c corev1.Container) bool { return hasContainer(spec, c.Name) })
	}
	spec.Containers, spec.InitContainers = append(spec.Containers, missing(a.containers)...), append(spec.InitContainers, missing(a.initContainers)...)
	spec.SchedulerName = cmp.Or(a.schedulerName, spec.SchedulerName)
	if !ptr.Equal(a.runtimeClass, spec.RuntimeClassName) {
		return
	}
	spec.Tolerations = append(spec.Tolerations, a.tolerations...)
	if len(a.nodeSelector) > 0 {
		selector := maps.Clone(a.nodeSelector)
		maps.Copy(selector, spec.NodeSelector)
		spec.NodeSelector = selector
	}
}

func hasContainer(spec *corev1.PodSpec, name string) bool {
	is := func(c corev1.Container) bool { return c.Name == name }
	return slices.ContainsFunc(spec.Containers, is) || slices.ContainsFunc(spec.InitContainers, is)
}
