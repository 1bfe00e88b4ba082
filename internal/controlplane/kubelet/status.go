package kubelet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// memory holds when things first happened to a pod. Its status has these only
// to the second, which is too coarse for short delays.
type memory map[string]time.Time

func (m memory) first(what string, now time.Time) time.Time {
	if _, ok := m[what]; !ok {
		m[what] = now
	}
	return m[what]
}

// event is sent when a round first has it, so attempt makes the same words news again.
type event struct {
	kind, container, reason, message string
	attempt                          int
}

// round works out one pod's status at one moment. It does no I/O.
type round struct {
	pod       *corev1.Pod
	script    script
	obstacles obstacles
	memory    memory
	now       time.Time

	// events are all that hold at this moment.
	events []event
	// again is how soon the status will change by itself, or zero for never.
	again time.Duration
}

// reached reports whether a moment has come, and asks for a round then if not.
func (r *round) reached(moment time.Time) bool {
	left := moment.Sub(r.now)
	if left > 0 && (r.again == 0 || left < r.again) {
		r.again = left
	}
	return left <= 0
}

func (r *round) warn(container, reason, message string, attempt int) {
	r.events = append(r.events, event{corev1.EventTypeWarning, container, reason, message, attempt})
}

// live returns the status of a pod that is neither finished nor being deleted.
func (r *round) live() corev1.PodStatus {
	status := *r.pod.Status.DeepCopy()
	if status.StartTime == nil {
		status.StartTime = new(stamp(r.now))
	}
	created := r.sandboxCreated()
	initialized, reason := created, "ContainerCreating"
	if len(r.pod.Spec.InitContainers) > 0 {
		reason = "PodInitializing"
	}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range r.pod.Spec.InitContainers {
		s := r.waiting(c, reason, "")
		if initialized {
			s = r.run(c, initRole(c))
			initialized = initDone(s, initRole(c)) || r.pod.Status.Phase == corev1.PodRunning
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, s)
	}
	for _, c := range r.pod.Spec.Containers {
		s := r.waiting(c, reason, "")
		if initialized {
			s = r.run(c, mainContainer)
		}
		status.ContainerStatuses = append(status.ContainerStatuses, s)
	}
	status.Phase = r.phase(status)
	// A real kubelet reports that the containers have ended, and the pod's end only once it has tidied up.
	if initialized && podutil.IsPodPhaseTerminal(status.Phase) && !r.reached(r.memory.first("ended", r.now).Add(time.Millisecond)) {
		status.Phase = corev1.PodRunning
	}
	if podutil.IsPodPhaseTerminal(status.Phase) {
		stopContainers(status.InitContainerStatuses, 0, r.now)
	}
	r.setConditions(&status, created, initialized || len(r.pod.Spec.InitContainers) == 0)
	return status
}

// sandboxCreated reports whether the pod is past its mounts and its start delay.
func (r *round) sandboxCreated() bool {
	if hasCondition(r.pod.Status, corev1.PodReadyToStartContainers) || r.pod.Status.Phase == corev1.PodRunning {
		return true
	}
	if r.obstacles.mount != "" {
		n, _ := r.retries("mount", 0)
		r.warn("", "FailedMount", r.obstacles.mount, n)
		return false
	}
	return r.reached(r.memory.first("mounted", r.now).Add(r.script.startDelay))
}

func initDone(status corev1.ContainerStatus, role role) bool {
	if role == sidecar {
		return status.State.Running != nil
	}
	return status.Ready && status.State.Terminated != nil
}

// phase mirrors getPhase of the real kubelet.
func (r *round) phase(status corev1.PodStatus) corev1.PodPhase {
	never := r.pod.Spec.RestartPolicy == corev1.RestartPolicyNever
	for i, s := range status.InitContainerStatuses {
		if never && initRole(r.pod.Spec.InitContainers[i]) == initContainer && hasFailed(s) {
			return corev1.PodFailed
		}
	}
	stopped := 0
	for _, s := range status.ContainerStatuses {
		if s.ContainerID == "" && r.pod.Status.Phase != corev1.PodRunning {
			return corev1.PodPending
		}
		if s.State.Terminated != nil {
			stopped++
		}
	}
	switch {
	case stopped < len(status.ContainerStatuses):
		return corev1.PodRunning
	case !slices.ContainsFunc(status.ContainerStatuses, hasFailed):
		return corev1.PodSucceeded
	case never:
		return corev1.PodFailed
	}
	return corev1.PodRunning
}

// killed returns the last status of a pod that was deleted. A server exits
// cleanly on SIGTERM, and work that was cut short does not.
func (r *round) killed() corev1.PodStatus {
	const sigtermExit = 143
	status := *r.pod.Status.DeepCopy()
	var code int32
	status.Phase = corev1.PodSucceeded
	if r.script.finishes || !hasCondition(status, corev1.ContainersReady) {
		code, status.Phase = sigtermExit, corev1.PodFailed
	}
	stopContainers(status.InitContainerStatuses, 0, r.now)
	stopContainers(status.ContainerStatuses, code, r.now)
	r.setConditions(&status, false, hasCondition(status, corev1.PodInitialized))
	return status
}

func (r *round) setConditions(status *corev1.PodStatus, created, initialized bool) {
	status.ObservedGeneration = r.pod.Generation
	r.setCondition(status, corev1.PodReadyToStartContainers, created && !podutil.IsPodPhaseTerminal(status.Phase), "", "")
	r.setCondition(status, corev1.PodInitialized, initialized, "ContainersNotInitialized",
		fmt.Sprintf("containers with incomplete status: %v", unready(status.InitContainerStatuses)))

	waitingFor := unready(slices.Concat(status.InitContainerStatuses, status.ContainerStatuses))
	ready, reason, message := len(waitingFor) == 0, "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", waitingFor)
	switch status.Phase {
	case corev1.PodSucceeded:
		ready, reason, message = false, "PodCompleted", ""
	case corev1.PodFailed:
		ready, reason, message = false, "PodFailed", ""
	}
	containersReady := ready
	if gates := r.closedGates(); ready && gates != "" {
		ready, reason, message = false, "ReadinessGatesNotReady", gates
	}
	r.setCondition(status, corev1.PodReady, ready, reason, message)
	r.setCondition(status, corev1.ContainersReady, containersReady, reason, message)
	r.setCondition(status, corev1.PodScheduled, true, "", "")
}

// setCondition gives the reason and message to a false condition only.
func (r *round) setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, reason, message string) {
	condition := corev1.PodCondition{
		Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: stamp(r.now), ObservedGeneration: r.pod.Generation,
	}
	if !holds {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, reason, message
	}
	_, old := podutil.GetPodCondition(status, kind)
	if old == nil {
		status.Conditions = append(status.Conditions, condition)
		return
	}
	if old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	*old = condition
}

func (r *round) closedGates() string {
	var closed []string
	for _, gate := range r.pod.Spec.ReadinessGates {
		if !hasCondition(r.pod.Status, gate.ConditionType) {
			closed = append(closed, fmt.Sprintf("the status of pod readiness gate %q is not \"True\"", gate.ConditionType))
		}
	}
	return strings.Join(closed, ", ")
}

func unready(statuses []corev1.ContainerStatus) []string {
	var names []string
	for _, s := range statuses {
		if !s.Ready {
			names = append(names, s.Name)
		}
	}
	return names
}

func hasFailed(status corev1.ContainerStatus) bool {
	return status.State.Terminated != nil && status.State.Terminated.ExitCode != 0
}

func hasCondition(status corev1.PodStatus, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}
