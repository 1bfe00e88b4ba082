package kubelet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/probe"
)

type role int

const (
	mainContainer role = iota
	initContainer
	sidecar
)

func initRole(c corev1.Container) role {
	if podutil.IsRestartableInitContainer(&c) {
		return sidecar
	}
	return initContainer
}

// blank returns a container's status with what it carries over from the last one.
func (r *round) blank(c corev1.Container) (status, previous corev1.ContainerStatus) {
	previous, _ = podutil.GetContainerStatus(slices.Concat(r.pod.Status.InitContainerStatuses, r.pod.Status.ContainerStatuses), c.Name)
	return corev1.ContainerStatus{
		Name: c.Name, Image: c.Image, Started: new(false),
		ContainerID: previous.ContainerID, ImageID: previous.ImageID,
		RestartCount: previous.RestartCount, LastTerminationState: previous.LastTerminationState,
	}, previous
}

func (r *round) waiting(c corev1.Container, reason, message string) corev1.ContainerStatus {
	status, _ := r.blank(c)
	status.State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
	return status
}

// run returns the status of a container whose turn has come.
func (r *round) run(c corev1.Container, role role) corev1.ContainerStatus {
	status, previous := r.blank(c)
	var fails failure
	if c.Name == r.script.failing {
		fails = r.script.failure
	}
	if fails == imagePull {
		if waiting := r.failPull(c); waiting != nil {
			status.State.Waiting = waiting
			return status
		}
		fails = ""
	}
	if problem := r.obstacles.config[c.Name]; problem != "" && status.ContainerID == "" {
		r.warn(c.Name, "Failed", "Error: "+problem, 0)
		return r.waiting(c, "CreateContainerConfigError", problem)
	}
	if status.ContainerID == "" {
		runtime := runtimeName
		// berth takes the usual name for a promise that the container will not crash in its first seconds.
		if fails.crashes() && r.script.crashAfter > 0 {
			runtime += "-crashing"
		}
		status.ContainerID = fmt.Sprintf("%s://%x", runtime, sha256.Sum256([]byte(string(r.pod.UID)+c.Name)))
		status.ImageID = c.Image
		r.events = append(r.events, event{kind: corev1.EventTypeNormal, container: c.Name, reason: "Started", message: "Started container " + c.Name})
	}
	started := r.memory.first("start "+c.Name, r.now)
	if role == initContainer && previous.State.Terminated != nil && previous.State.Terminated.ExitCode == 0 {
		return previous
	}
	if fails.crashes() {
		var mended bool
		if started, mended = r.crash(&status, role); !mended {
			return status
		}
		fails = ""
	}
	switch {
	case role == initContainer && fails == "":
		status.State, status.Ready = exited(status, 0, started, started), true
	case role == mainContainer && r.script.finishes && fails == "" && r.reached(started.Add(r.script.runTime)):
		status.State = exited(status, 0, started, started.Add(r.script.runTime))
	default:
		status.State.Running = previous.State.Running
		if status.State.Running == nil {
			status.State.Running = &corev1.ContainerStateRunning{StartedAt: stamp(r.now)}
		}
		status.Started, status.Ready = new(true), fails != neverReady
		if !status.Ready {
			r.warn(c.Name, "Unhealthy", "Readiness probe failed: "+r.blame(), 0)
		} else if err := cmp.Or(resolvePort(c.StartupProbe, &c), resolvePort(c.ReadinessProbe, &c)); err != nil {
			status.Ready = false
			r.warn(c.Name, "Unhealthy", "Probe errored: "+err.Error(), 0)
		}
	}
	return status
}

// resolvePort is as far as a probe gets here. A real kubelet never passes one that fails at this.
func resolvePort(p *corev1.Probe, c *corev1.Container) (err error) {
	if p != nil && p.HTTPGet != nil {
		_, err = probe.ResolveContainerPort(p.HTTPGet.Port, c)
	} else if p != nil && p.TCPSocket != nil {
		_, err = probe.ResolveContainerPort(p.TCPSocket.Port, c)
	}
	return err
}

func exited(status corev1.ContainerStatus, code int32, started, finished time.Time) corev1.ContainerState {
	reason := "Completed"
	if code != 0 {
		reason = "Error"
	}
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, ContainerID: status.ContainerID,
		StartedAt: stamp(started), FinishedAt: stamp(finished),
	}}
}

// stopContainers ends those that are running.
func stopContainers(statuses []corev1.ContainerStatus, code int32, now time.Time) {
	for i := range statuses {
		if s := &statuses[i]; s.State.Running != nil {
			s.State, s.Ready, s.Started = exited(*s, code, s.State.Running.StartedAt.Time, now), false, new(false)
		}
	}
}
