package batch

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// DaemonSet is an observed DaemonSet.
//
// It moves under OnDelete, by evictions. It is held with the stable template,
// since otherwise every replaced pod and every new node would get the new one.
type DaemonSet struct {
	Live *appsv1.DaemonSet
	// Wanted is what applying the plain manifest would store.
	Wanted *appsv1.DaemonSet
	// Written is set if Live came from this rollout and has Wanted's template,
	// and Parked if it came from this rollout and has the stable template.
	Written, Parked bool
	// CanPark is set if the stable template runs on the same nodes.
	CanPark bool
	// Blocked is set if a budget refuses evictions that waiting will not allow.
	Blocked bool
	Pods    []Pod
}

// Next returns the next move towards the goal.
func (d DaemonSet) Next(goal Goal) Move {
	desired := int(d.Live.Status.DesiredNumberScheduled)
	target, count := goal.Target(desired), Count(d.Pods)
	last := goal.Batch == goal.Steps.Batches()
	onDelete := d.Live.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
	park := d.CanPark && goal.Hold && !last && (target < desired || goal.Batch == 0)
	// Only the controller can surge, and it cannot stop part of the way.
	byController := (last || target >= desired && d.Written) && OnlySurges(d.Wanted) || goal.Revert && d.Blocked

	switch {
	case park && goal.Batch == 0 && !d.Parked:
		return apply(Overlay{OnDelete: true, StableTemplate: true})
	case d.Parked && onDelete && park && count.New >= target:
	case byController && (!d.Written || onDelete):
		return apply(Overlay{RollingUpdate: true})
	case !byController && (!d.Written || !onDelete):
		return apply(Overlay{OnDelete: true})
	}
	if d.Live.Status.ObservedGeneration < d.Live.Generation ||
		count.aheadOf(d.Live.Status.NumberAvailable+d.Live.Status.NumberMisscheduled, d.Live.Spec.MinReadySeconds) {
		return waitForController()
	}
	if d.Written && !byController {
		if move := d.evict(goal, target); len(move.Pods) > 0 {
			return move
		}
	}
	switch wanted := max(target, count.New); {
	case count.NewAvailable < wanted, d.Written && d.empty() > 0, target >= desired && d.Written && count.Old > 0:
		return waitForPods(count.NewAvailable, wanted)
	case park && !d.Parked:
		return apply(Overlay{OnDelete: true, StableTemplate: true})
	}
	return Move{Action: Reached}
}

// empty counts the nodes that are about to get a pod.
func (d DaemonSet) empty() int {
	count := Count(d.Pods)
	return max(0, int(d.Live.Status.DesiredNumberScheduled+d.Live.Status.NumberMisscheduled)-count.New-count.Old)
}

func (d DaemonSet) evict(goal Goal, target int) Move {
	desired := int(d.Live.Status.DesiredNumberScheduled)
	if target >= desired {
		target += int(d.Live.Status.NumberMisscheduled)
	}
	var broken, all []string
	for _, pod := range Evictions(d.Pods, d.empty(), target, EvictionLimit(d.Wanted, desired)) {
		all = append(all, pod.Name)
		if !pod.Ready {
			broken = append(broken, pod.Name)
		}
	}
	// A budget that is already broken would protect the pods that break it.
	if goal.Revert && len(broken) > 0 {
		return Move{Action: Delete, Pods: broken}
	}
	return Move{Action: Evict, Pods: all}
}

// Evictions returns the old pods to evict now, on the way to target new pods.
// empty is how many of the DaemonSet's nodes have no pod, or only a terminating
// one, and limit is how many nodes may be without an available pod. As in the
// controller's rollingUpdate, pods that are unavailable anyway go first.
func Evictions(pods []Pod, empty, target, limit int) []Pod {
	count := Count(pods)
	room := limit - empty - (count.New - count.NewAvailable) - (count.Old - count.OldAvailable)
	old := slices.DeleteFunc(slices.Clone(pods), func(p Pod) bool { return p.New || p.Terminating })
	slices.SortFunc(old, func(a, b Pod) int {
		return cmp.Or(oneIf(a.Available)-oneIf(b.Available), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
	})
	allowed := count.Old - count.OldAvailable + max(0, room)
	return old[:max(0, min(len(old), allowed, target-count.New-empty))]
}

// EvictionLimit returns how many of a DaemonSet's nodes may be without an
// available pod. Eviction cannot surge, so it is at least 1.
func EvictionLimit(wanted *appsv1.DaemonSet, desired int) int {
	if rolling := wanted.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		return max(1, scaled(rolling.MaxUnavailable, desired, true))
	}
	return 1
}

// OnlySurges reports whether a DaemonSet starts each new pod before it removes
// the old one. The controller then runs the batch that takes every pod.
func OnlySurges(wanted *appsv1.DaemonSet) bool {
	strategy := wanted.Spec.UpdateStrategy
	return strategy.Type != appsv1.OnDeleteDaemonSetStrategyType && strategy.RollingUpdate != nil &&
		scaled(strategy.RollingUpdate.MaxSurge, 1, true) > 0
}

// SameNodes reports whether two DaemonSet templates certainly run on the same
// nodes. If not, going back to one of them would add or remove pods.
func SameNodes(a, b *corev1.PodSpec) bool {
	required := func(spec *corev1.PodSpec) *corev1.NodeSelector {
		if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
			return nil
		}
		return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	same := equality.Semantic.DeepEqual
	return a.NodeName == b.NodeName && same(a.NodeSelector, b.NodeSelector) && same(a.Tolerations, b.Tolerations) && same(required(a), required(b))
}
