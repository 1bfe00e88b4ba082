package simulate

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// index arranges a snapshot by owner. Terminal pods are left out.
type index struct {
	pods        map[manifest.ID][]*corev1.Pod
	replicaSets map[manifest.ID][]*appsv1.ReplicaSet
	revisions   map[manifest.ID][]*appsv1.ControllerRevision
	// inFlight holds the pods that wait for a node or are leaving one.
	inFlight []*corev1.Pod
	// down names the nodes that are not ready.
	down sets.Set[string]
	// minor is the cluster's minor version, or 0 if nothing shows it.
	minor uint
}

func newIndex(snap *snapshot.Snapshot) *index {
	x := &index{
		pods:        map[manifest.ID][]*corev1.Pod{},
		replicaSets: byController(snap.ReplicaSets),
		revisions:   byController(snap.ControllerRevisions),
		down:        sets.New[string](),
	}
	owners := NewOwners(snap)
	for _, p := range snap.Pods {
		if podutil.IsPodTerminal(p) {
			continue
		}
		id := owners.Of(p)
		x.pods[id] = append(x.pods[id], p)
		if p.Spec.NodeName == "" || p.DeletionTimestamp != nil {
			x.inFlight = append(x.inFlight, p)
		}
	}
	release := snap.ServerVersion
	for _, n := range snap.Nodes {
		release = cmp.Or(release, n.Status.NodeInfo.KubeletVersion)
		for _, c := range n.Status.Conditions {
			if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
				x.down.Insert(n.Name)
			}
		}
	}
	if v, err := version.ParseGeneric(release); err == nil && v.Major() == 1 {
		x.minor = v.Minor()
	}
	return x
}

func byController[T metav1.Object](objects []T) map[manifest.ID][]T {
	grouped := map[manifest.ID][]T{}
	for _, o := range objects {
		if id, ok := ControllerOf(o); ok {
			grouped[id] = append(grouped[id], o)
		}
	}
	return grouped
}
