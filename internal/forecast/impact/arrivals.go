package impact

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"github.com/berth-k8s/berth/internal/manifest"
)

// arrival is a pod that a DaemonSet makes because a node's labels change.
type arrival struct {
	set  *workload
	node string
}

func (n arrival) pod(template *corev1.Pod) *corev1.Pod {
	pod := template.DeepCopy()
	pod.Name = n.set.id.Name + "-on-" + n.node
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: manifest.DaemonSet.Kind, Name: n.set.id.Name, Controller: new(true)}}
	pod.Spec.Affinity = daemonutil.ReplaceDaemonSetPodNodeNameNodeAffinity(pod.Spec.Affinity, n.node)
	daemonutil.AddOrUpdateDaemonPodTolerations(&pod.Spec)
	return pod
}

// placeArrivals schedules the new DaemonSet pods for good, and warns of those
// that preempt others or find no room.
func (a *analysis) placeArrivals(ctx context.Context, after *trial) error {
	if len(a.arrivals) == 0 {
		return nil
	}
	if err := after.reset(ctx); err != nil {
		return err
	}
	slices.SortFunc(a.arrivals, func(x, y arrival) int {
		return cmp.Or(cmp.Compare(x.set.id.String(), y.set.id.String()), cmp.Compare(x.node, y.node))
	})
	pods := slices.Clone(a.after.Pods)
	full, victims := map[*workload][]string{}, map[*workload][]string{}
	for _, n := range a.arrivals {
		pod := n.pod(n.set.fromTemplate(ctx, a.before))
		node, _, err := after.place(pod)
		if err != nil {
			return err
		}
		if node == "" {
			full[n.set] = append(full[n.set], n.node)
			continue
		}
		pod.Spec.NodeName, pods = node, append(pods, pod)
		for _, victim := range after.victims {
			victims[n.set] = append(victims[n.set], podName(victim))
			a.preempted.Insert(podName(victim))
		}
	}
	after.scheduler.Keep()
	a.after.Pods = slices.DeleteFunc(pods, a.isPreempted)
	for _, w := range a.workloads {
		if len(full[w]) > 0 {
			a.warn("the new pods of %s would not fit on %s, and stay Pending", w.id, someOf(full[w]))
		}
		if len(victims[w]) > 0 {
			a.warn("the new pods of %s would preempt %s", w.id, someOf(victims[w]))
		}
	}
	return nil
}

func (a *analysis) isPreempted(pod *corev1.Pod) bool {
	return len(a.preempted) > 0 && a.preempted.Has(podName(pod))
}

// crowding says which DaemonSets take room that a workload needs: that of one of
// its pods, or the last for one pod more. It returns "" if none does. A workload
// that the same change moves has its own forecast.
func (a *analysis) crowding(ctx context.Context, w *workload, before, after *trial) (string, error) {
	if len(a.arrivals) == 0 || w.moving || w.replicas() == 0 {
		return "", nil
	}
	spare := w.replacement(ctx, a.before, w.replicas())
	if !slices.ContainsFunc(w.pods, a.isPreempted) {
		if fits, err := after.fits(ctx, spare); fits || err != nil {
			return "", err
		}
		if fitted, err := before.fits(ctx, spare); !fitted || err != nil {
			return "", err
		}
	}
	admitted, rivals := admits(&spare.Spec), sets.New[string]()
	for _, n := range a.arrivals {
		if admitted(a.relabelled[n.node].after) {
			rivals.Insert(n.set.id.String())
		}
	}
	if len(rivals) == 0 {
		return "", nil
	}
	return fmt.Sprintf("new pods of %s take room that it needs", someOf(sets.List(rivals))), nil
}
