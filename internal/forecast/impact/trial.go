package impact

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/forecast/scheduler"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// trial is a state of the cluster in which pods can be tried. Its scheduler is
// built on first use, since most label changes bear on no pod.
type trial struct {
	snap      *snapshot.Snapshot
	scheduler *scheduler.Scheduler
	rng       *rand.Rand
	// victims are the pods that the last pod placed has preempted.
	victims []*corev1.Pod
}

// reset takes back every pod placed or removed so far.
func (t *trial) reset(ctx context.Context) (err error) {
	t.rng = rand.New(rand.NewPCG(1, 1))
	if t.scheduler == nil {
		t.scheduler, err = scheduler.New(ctx, t.snap)
		return err
	}
	t.scheduler.Reset()
	return nil
}

func (t *trial) close() {
	if t.scheduler != nil {
		t.scheduler.Close()
	}
}

// place binds the pod and returns its node, or else says why no node takes it.
func (t *trial) place(pod *corev1.Pod) (node, misfit string, err error) {
	if t.victims = nil; !t.canSchedule(pod) {
		admitted := admits(&pod.Spec)
		i := slices.IndexFunc(t.snap.Nodes, func(n *corev1.Node) bool {
			return (pod.Spec.NodeName == "" || pod.Spec.NodeName == n.Name) && admitted(n)
		})
		if i < 0 {
			return "", "no node has the labels that it requires", nil
		}
		return t.snap.Nodes[i].Name, "", nil
	}
	outcome, err := t.scheduler.Schedule(pod, t.rng)
	if err != nil {
		return "", "", err
	}
	if outcome.Node == "" {
		return "", trimStop(outcome.Misfit.Message), nil
	}
	t.victims = outcome.Victims
	for _, victim := range t.victims {
		t.scheduler.Remove(victim)
	}
	bound := *pod
	bound.Spec.NodeName = outcome.Node
	t.scheduler.Bind(&bound)
	return outcome.Node, "", nil
}

// fits reports whether a node would take the pod, with nothing else changed.
func (t *trial) fits(ctx context.Context, pod *corev1.Pod) (bool, error) {
	if err := t.reset(ctx); err != nil {
		return false, err
	}
	node, _, err := t.place(pod)
	return node != "", err
}

func trimStop(message string) string { return strings.TrimSuffix(message, ".") }

// canSchedule is false for a pod that the default scheduler never sees, or that
// needs what the snapshot lacks. Then only its node affinity is judged.
func (t *trial) canSchedule(pod *corev1.Pod) bool {
	unknownClaim := func(name string) bool { return t.scheduler.Claim(pod.Namespace, name) == nil }
	return pod.Spec.NodeName == "" && simulate.Schedulable(&pod.Spec) == "" && !slices.ContainsFunc(scheduler.ClaimNames(pod), unknownClaim)
}

// refill takes all a workload's pods away, and counts the replacements that find
// a node. misfit is why the first of the others does not.
func (t *trial) refill(ctx context.Context, w *workload, replicas int) (placed int, misfit string, err error) {
	if err := t.reset(ctx); err != nil {
		return 0, "", err
	}
	for _, pod := range w.pods {
		t.scheduler.Remove(pod)
	}
	for i := range replicas {
		if err := ctx.Err(); err != nil {
			return 0, "", err
		}
		pod := w.replacement(ctx, t.snap, i)
		node, why, err := t.place(pod)
		switch {
		case err != nil:
			return 0, "", err
		case node != "":
			placed++
		case w.hasLikePods():
			// The rest are the same pod again.
			return placed, why, nil
		case misfit == "":
			misfit = why
		}
	}
	return placed, misfit, nil
}
