package overlay

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func containersOf(spec *corev1.PodSpec) []corev1.Container {
	return slices.Concat(spec.InitContainers, spec.Containers)
}

// dropped names what bears on placement in one spec, and is missing from another.
func dropped(from, to *corev1.PodSpec) []string {
	remaining := placement(to)
	return without(placement(from), func(name string) bool { return slices.Contains(remaining, name) })
}

func placement(spec *corev1.PodSpec) (names []string) {
	name := func(present bool, text string) {
		if present {
			names = append(names, text)
		}
	}
	name(len(spec.NodeSelector) > 0, "nodeSelector")
	name(spec.NodeName != "", "nodeName")
	if a := spec.Affinity; a != nil {
		name(a.NodeAffinity != nil, "nodeAffinity")
		name(a.PodAffinity != nil, "podAffinity")
		name(a.PodAntiAffinity != nil, "podAntiAffinity")
	}
	name(len(spec.Tolerations) > 0, "tolerations")
	name(len(spec.TopologySpreadConstraints) > 0, "topologySpreadConstraints")
	name(spec.PriorityClassName != "", "priorityClassName")
	name(spec.RuntimeClassName != nil, "runtimeClassName")
	name(spec.SchedulerName != corev1.DefaultSchedulerName, "schedulerName")
	name(spec.HostNetwork, "hostNetwork")
	name(spec.Resources != nil, "resources")
	for _, c := range containersOf(spec) {
		name(true, "container "+c.Name)
		name(len(c.Resources.Requests) > 0, c.Name+"'s requests")
		name(len(c.Resources.Limits) > 0, c.Name+"'s limits")
	}
	for _, v := range spec.Volumes {
		name(v.PersistentVolumeClaim != nil || v.Ephemeral != nil, "volume "+v.Name)
	}
	return names
}
