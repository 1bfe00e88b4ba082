package overlay

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Merged is a workload's manifest with what other managers have set in its strategy and added to its pod template.
type Merged struct {
	Manifest *manifest.Object
	// Workload is Manifest, decoded.
	Workload metav1.Object
	// SameTemplate says that the template stays as it is, although its digest may differ.
	SameTemplate bool
	// Notes are whole sentences, and Unknown, if not empty, completes "cannot be forecast: ".
	Notes   []string
	Unknown string
}

// MergeWorkload lays a manifest over the workload that it updates, which may be nil.
func MergeWorkload(cluster *snapshot.Snapshot, o *manifest.Object, live metav1.Object) (Merged, error) {
	workload, err := Workload(o)
	alone := Merged{Manifest: o, Workload: workload}
	if err != nil || live == nil || isMerged(o, live) || isRecreated(workload, live) {
		return alone, err
	}
	if o, err = withStrategy(o, live); err != nil {
		return alone, err
	}
	if alone.Manifest != o {
		alone.Manifest = o
		if alone.Workload, err = Workload(o); err != nil {
			return alone, err
		}
	}
	written, running := snapshot.TemplateOf(workload), snapshot.TemplateOf(live)
	if written == nil || running == nil || cluster.SameTemplate(live, written) {
		return alone, nil
	}
	// A Job with another template is made afresh.
	isJob := o.GroupKind() == manifest.Job
	if cluster.Additions == nil {
		lost := dropped(&running.Spec, &written.Spec)
		if dropsStrategy(o, workload, live) {
			lost = append(lost, "its strategy")
		}
		if len(lost) > 0 && !isJob {
			alone.Notes = []string{fmt.Sprintf("The forecast drops what only the running workload has (%s), but an apply keeps what others added. "+
				"To tell, take a new snapshot, or a dump with --show-managed-fields.", phrase.Few(lost))}
		}
		return alone, nil
	}

	template, _, _ := unstructured.NestedMap(o.Object, "spec", "template")
	template, same, err := cluster.MergeTemplate(live, template)
	if err != nil {
		alone.Unknown = "its template does not merge with what others added to it: " + err.Error()
	}
	if template == nil || isJob && !same {
		return alone, nil
	}
	m := Merged{Manifest: o.Clone(), SameTemplate: same}
	if err := unstructured.SetNestedMap(m.Manifest.Object, template, "spec", "template"); err != nil {
		return alone, err
	}
	if m.Workload, err = Workload(m.Manifest); err != nil || same {
		return m, err
	}
	spec := &snapshot.TemplateOf(m.Workload).Spec
	if kept := dropped(spec, &written.Spec); len(kept) > 0 {
		m.Notes = []string{fmt.Sprintf("Its template keeps what others added: %s.", phrase.Few(kept))}
	}
	if isHalfWay(cluster, o.ID()) {
		m.Unknown = "it may go back to the template of its older pods, and a snapshot cannot tell that of one which others added to. A plan on the cluster would settle it"
	}
	if len(containersOf(spec)) > len(containersOf(&written.Spec)) && policiesReadContainers(cluster) {
		m.Unknown = "a policy reads its containers, and a snapshot has only part of the one that others added. A plan on the cluster would settle it"
	}
	return m, nil
}

// isHalfWay reports whether a workload's pods are of more than one revision.
func isHalfWay(cluster *snapshot.Snapshot, id manifest.ID) bool {
	owners, revisions := simulate.NewOwners(cluster), sets.New[string]()
	for _, p := range cluster.Pods {
		if p.Namespace == id.Namespace && p.DeletionTimestamp == nil && !podutil.IsPodTerminal(p) && owners.Of(p) == id {
			revisions.Insert(p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] + p.Labels[appsv1.ControllerRevisionHashLabelKey])
		}
	}
	return revisions.Len() > 1
}

// isRecreated reports whether a StatefulSet changes in a way that no update can. Its successor is made of the manifest alone.
func isRecreated(workload, live metav1.Object) bool {
	next, isSet := workload.(*appsv1.StatefulSet)
	if !isSet {
		return false
	}
	was, is := live.(*appsv1.StatefulSet).Spec, next.Spec
	return was.ServiceName != is.ServiceName || was.PodManagementPolicy != is.PodManagementPolicy || !equality.Semantic.DeepEqual(was.Selector, is.Selector) ||
		!slices.EqualFunc(was.VolumeClaimTemplates, is.VolumeClaimTemplates, func(a, b corev1.PersistentVolumeClaim) bool {
			return a.Name == b.Name && maps.Equal(a.Labels, b.Labels) && slices.Equal(a.Spec.AccessModes, b.Spec.AccessModes) &&
				ptr.Equal(a.Spec.StorageClassName, b.Spec.StorageClassName) && equality.Semantic.DeepEqual(a.Spec.Resources, b.Spec.Resources)
		})
}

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

func policiesReadContainers(cluster *snapshot.Snapshot) bool {
	// What was decoded from JSON encodes again.
	validating, _ := json.Marshal(cluster.ValidatingPolicies)
	mutating, _ := json.Marshal(cluster.MutatingPolicies)
	return strings.Contains(strings.ToLower(string(validating)+string(mutating)), "containers")
}
