package overlay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/forecast/admission/policy"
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
	// Notes are whole sentences. Unknown and Guess, if not empty, complete "cannot be forecast: ".
	Notes          []string
	Unknown, Guess string
}

const settledByCluster = ". A plan on the cluster would settle it"

// MergeWorkload lays a manifest over the workload that it updates, which may be nil. otherwise is as for Apply.
func MergeWorkload(cluster *snapshot.Snapshot, o *manifest.Object, live metav1.Object, otherwise bool) (Merged, error) {
	m, err := mergedOf(o)
	if err != nil || live == nil || isMerged(o, live) || isRecreated(m.Workload, live) {
		return m, err
	}
	if o, err = withStrategy(o, live); err == nil && o != m.Manifest {
		m, err = mergedOf(o)
	}
	written := snapshot.TemplateOf(m.Workload)
	switch {
	case err != nil || written == nil || snapshot.TemplateOf(live) == nil:
		return m, err
	case cluster.Additions == nil:
		m.Notes = unknownManagers(cluster, m, live)
		return m, nil
	case cluster.SameTemplate(live, written):
		return m, nil
	}
	return withAdditions(cluster, m, live, otherwise)
}

func mergedOf(o *manifest.Object) (Merged, error) {
	workload, err := Workload(o)
	return Merged{Manifest: o, Workload: workload}, err
}

// unknownManagers notes where the forecast goes by the manifest alone, and an apply may not.
func unknownManagers(cluster *snapshot.Snapshot, m Merged, live metav1.Object) []string {
	const advice = "but an apply keeps what others added. To tell, take a new snapshot, or a dump with --show-managed-fields."
	written := snapshot.TemplateOf(m.Workload)
	lost := dropped(&snapshot.TemplateOf(live).Spec, &written.Spec)
	if dropsStrategy(m.Manifest, m.Workload, live) {
		lost = append(lost, "its strategy")
	}
	switch {
	case len(lost) > 0 && m.Manifest.GroupKind() != manifest.Job:
		return []string{fmt.Sprintf("The forecast drops what only the running workload has (%s), %s", phrase.Few(lost), advice)}
	case !cluster.SameTemplate(live, written) && snapshot.SameWhenCut(live, written):
		return []string{"Its template differs from the running one only in what a snapshot leaves out, such as env values. The forecast takes that for a rollout, " + advice}
	}
	return nil
}

func withAdditions(cluster *snapshot.Snapshot, alone Merged, live metav1.Object, otherwise bool) (Merged, error) {
	o, written := alone.Manifest.Clone(), &snapshot.TemplateOf(alone.Workload).Spec
	content, _, _ := unstructured.NestedMap(o.Object, "spec", "template")
	template, err := cluster.MergeTemplate(live, content)
	if err != nil {
		alone.Unknown = "its template does not merge with what others added to it: " + err.Error()
	}
	// A Job with another template is made afresh.
	if template.Content == nil || o.GroupKind() == manifest.Job && !template.Same {
		return alone, nil
	}
	if err := unstructured.SetNestedMap(o.Object, template.Content, "spec", "template"); err != nil {
		return alone, err
	}
	m, err := mergedOf(o)
	if m.SameTemplate = template.Same; err != nil || template.Same {
		return m, err
	}
	merged := snapshot.TemplateOf(m.Workload)
	if kept := dropped(&merged.Spec, written); len(kept) > 0 {
		m.Notes = []string{fmt.Sprintf("Its template keeps what others added: %s.", phrase.Few(kept))}
	}
	if template.Unsure && snapshot.SameWhenCut(live, merged) {
		m.SameTemplate, m.Guess = otherwise, "its manifest has some of the fields that others set in its template, and a snapshot cannot tell whether it changes them"+settledByCluster
	}
	switch {
	case template.Lossy && mayGoBack(cluster, o.ID(), live, merged):
		m.Unknown = "it may go back to the template of its older pods, and a snapshot cannot tell that of one which others added to" + settledByCluster
	case len(containersOf(&merged.Spec)) > len(containersOf(written)) && policiesReadContainers(cluster, o.GroupKind(), m.Workload):
		m.Unknown = "a policy reads its containers, and a snapshot has only part of the one that others added" + settledByCluster
	}
	return m, nil
}

// mayGoBack reports whether some of a workload's pods are of an older revision that looks like the template.
func mayGoBack(cluster *snapshot.Snapshot, id manifest.ID, live metav1.Object, template *corev1.PodTemplateSpec) bool {
	alike := func(source metav1.Object) bool {
		owner, _ := simulate.ControllerOf(source)
		return owner == id && !snapshot.SameRevision(live, source) && snapshot.SameWhenCut(source, template)
	}
	return slices.ContainsFunc(cluster.ReplicaSets, func(rs *appsv1.ReplicaSet) bool { return ptr.Deref(rs.Spec.Replicas, 0) > 0 && alike(rs) }) ||
		slices.ContainsFunc(cluster.ControllerRevisions, func(r *appsv1.ControllerRevision) bool {
			hash := cmp.Or(r.Labels[appsv1.ControllerRevisionHashLabelKey], r.Name)
			return alike(r) && slices.ContainsFunc(cluster.Pods, func(p *corev1.Pod) bool {
				return p.Namespace == r.Namespace && p.Labels[appsv1.ControllerRevisionHashLabelKey] == hash
			})
		})
}

func policiesReadContainers(cluster *snapshot.Snapshot, kind schema.GroupKind, workload metav1.Object) bool {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: workload.GetNamespace(), Labels: snapshot.TemplateOf(workload).Labels}}
	return slices.ContainsFunc([]policy.Request{policy.OfPod(cluster, pod), {Cluster: cluster, Kind: kind, Object: workload, Old: workload}},
		func(r policy.Request) bool { return policy.Mentions(r, "containers") })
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
