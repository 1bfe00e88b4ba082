package batch

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
)

// StatefulSet is an observed StatefulSet. Its partition holds it at a batch.
type StatefulSet struct {
	Live *appsv1.StatefulSet
	// Wanted is what applying the plain manifest would store.
	Wanted *appsv1.StatefulSet
	// Written is set if Live came from this rollout and has Wanted's template.
	Written bool
	Pods    []Pod
}

// Partition returns the partition that makes target of a StatefulSet's pods
// new, without going under the one in its manifest. Like every partition, it is
// relative to ordinals.start.
func Partition(wanted *appsv1.StatefulSet, replicas, target int) int {
	return max(replicas-target, PartitionOf(wanted))
}

// PartitionOf returns the partition in a StatefulSet's spec.
func PartitionOf(set *appsv1.StatefulSet) int {
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil && rolling.Partition != nil {
		return int(*rolling.Partition)
	}
	return 0
}

// Next returns the next move towards the goal.
func (s StatefulSet) Next(goal Goal) Move {
	replicas := int(*s.Wanted.Spec.Replicas)
	partition := Partition(s.Wanted, replicas, goal.Target(replicas))
	// Scaling up adds new pods, and raising the partition would not undo that.
	if !s.Written || PartitionOf(s.Live) > partition {
		return apply(Overlay{Partition: &partition})
	}
	if s.Live.Status.ObservedGeneration < s.Live.Generation {
		return waitForController()
	}
	partition = PartitionOf(s.Live)

	var done int
	var broken []string
	blocker := ""
	for _, pod := range s.Pods {
		index := s.index(pod)
		inBatch := index >= partition && index < replicas
		switch {
		case pod.Terminating:
		case inBatch && pod.New:
			done += oneIf(pod.Available)
		case index >= partition && !pod.Ready && !pod.New && goal.Revert:
			broken = append(broken, pod.Name)
		case !pod.Ready:
			blocker = pod.Name
		}
	}
	switch wanted := max(0, replicas-partition); {
	case len(broken) > 0:
		// The controller waits for such a pod to become ready, for ever.
		return Move{Action: Delete, Pods: broken}
	case done < wanted && blocker != "":
		return Move{Action: Wait, Reason: "pod " + blocker + ", which is not ready and holds up the controller"}
	case done < wanted:
		return waitForPods(done, wanted)
	case Count(s.Pods).aheadOf(s.Live.Status.AvailableReplicas, s.Live.Spec.MinReadySeconds):
		return waitForController()
	case partition == 0 && s.Live.Status.CurrentRevision != s.Live.Status.UpdateRevision:
		// The next rollout would replace lost pods from the revision before this one.
		return waitForController()
	}
	return Move{Action: Reached}
}

// index returns a pod's ordinal less ordinals.start, or -1 if it has none.
func (s StatefulSet) index(pod Pod) int {
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, s.Live.Name+"-"))
	if err != nil {
		return -1
	}
	if s.Live.Spec.Ordinals != nil {
		return ordinal - int(s.Live.Spec.Ordinals.Start)
	}
	return ordinal
}
