package batch

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Goal is where a workload is heading.
type Goal struct {
	Steps Steps
	// Batch counts from 1. Batch 0 has no new pods.
	Batch int
	// Hold says that the workload will be left at the batch for a time.
	Hold bool
	// Revert says that the other revisions' pods are being abandoned, so that
	// an unready one is deleted rather than waited for.
	Revert bool
}

// Target returns how many of the replicas the goal makes new.
func (g Goal) Target(replicas int) int { return g.Steps.Target(g.Batch, replicas) }

// Action is the kind of a Move.
type Action int

// The actions.
const (
	// Wait means that the next move is the cluster's.
	Wait Action = iota
	// Reached means that the workload is at its goal.
	Reached
	// Apply writes the manifest with an overlay.
	Apply
	// Scale resizes one old ReplicaSet.
	Scale
	// Evict removes pods as far as their disruption budgets allow.
	Evict
	// Delete removes pods that serve nothing.
	Delete
)

// Move is the next thing to do to a workload.
type Move struct {
	Action Action

	// Reason, for Wait, completes the sentence "waiting for ...".
	Reason string
	// Overlay is for Apply.
	Overlay Overlay
	// Wave, for Apply, is the wave that the write belongs to, if any.
	Wave *Wave
	// ReplicaSet, From and To are for Scale.
	ReplicaSet string
	From, To   int
	// Pods names the pods for Evict and Delete.
	Pods []string
}

// ControllerReason is the reason for a wait that normally lasts only a moment.
const ControllerReason = "the controller to catch up"

// PodsReason is the reason for a wait while pods start.
func PodsReason(available, wanted int) string {
	return fmt.Sprintf("pods, %d of %d available", available, wanted)
}

func waitForController() Move { return Move{Action: Wait, Reason: ControllerReason} }

func waitForPods(available, wanted int) Move {
	return Move{Action: Wait, Reason: PodsReason(available, wanted)}
}

func apply(overlay Overlay) Move { return Move{Action: Apply, Overlay: overlay} }

// Pod is what the moves need to know of one of a workload's pods.
type Pod struct {
	Name, Node string
	Created    time.Time
	Labels     map[string]string
	// New is set if the pod is of the revision that is being rolled out.
	New bool
	// Available is Ready for at least the user's minReadySeconds.
	Ready, Available bool
	Terminating      bool
	Unschedulable    bool
}

// PodOf describes a pod as it is at the given time.
func PodOf(pod *corev1.Pod, isNew bool, minReady time.Duration, now time.Time) Pod {
	p := Pod{
		Name: pod.Name, Node: pod.Spec.NodeName, Created: pod.CreationTimestamp.Time, Labels: pod.Labels, New: isNew,
		Terminating: pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded,
	}
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue:
			p.Ready = true
			p.Available = minReady == 0 || !c.LastTransitionTime.Add(minReady).After(now)
		case c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable:
			p.Unschedulable = true
		}
	}
	return p
}

// Tally counts pods, leaving out those that are terminating.
type Tally struct {
	New, NewAvailable, NewUnschedulable int
	Old, OldAvailable                   int
}

// Count tallies pods.
func Count(pods []Pod) Tally {
	var t Tally
	for _, p := range pods {
		if p.Terminating {
			continue
		}
		if p.New {
			t.New++
			t.NewAvailable += oneIf(p.Available)
			t.NewUnschedulable += oneIf(p.Unschedulable)
		} else {
			t.Old++
			t.OldAvailable += oneIf(p.Available)
		}
	}
	return t
}

// aheadOf reports whether more pods seem available than their controller
// counts. With minReadySeconds that is a local clock running fast, and the
// controller's clock is the one to trust.
func (t Tally) aheadOf(available, minReadySeconds int32) bool {
	return minReadySeconds > 0 && t.NewAvailable+t.OldAvailable > int(available)
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// scaled resolves a number or percentage. The API server has validated it, so
// one that is absent or malformed counts as 0.
func scaled(value *intstr.IntOrString, total int, roundUp bool) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, total, roundUp)
	return n
}
