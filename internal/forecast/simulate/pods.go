package simulate

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/ranking"
	"github.com/berth-k8s/berth/internal/forecast/scheduler"
)

// overdue is how long a pod takes to start, or to go after its deletion time, before it is taken to be stuck.
const overdue = 5 * time.Minute

// state is how far a pod has got.
type state int

const (
	pending state = iota
	bound
	ready
	terminating
	gone
)

// pod is a run's own copy of a pod.
type pod struct {
	*corev1.Pod
	state state
	// tracker is nil for a pod of no workload's. agents hear of its changes.
	tracker *tracker
	agents  []agent
	// isNew says that it has the change's template, and created that this run
	// made it, in the batch of that number.
	isNew, created bool
	batch          int
	// finite pods end by themselves, and have then succeeded. One that remains is not deleted.
	finite, succeeded, remains bool
	// class, if not nil, is shared by pods that fit the same nodes.
	class  any
	misfit *scheduler.Misfit
	// node is its tracker's number for its node, or 0.
	node int
	rank ranking.Pod
	// victims are the pods that it has preempted, and successor the pod that
	// stands in for it after it was itself preempted.
	victims   []*pod
	successor *pod
	// wait says why it cannot start or stop.
	wait *Wait
	// unclaimed are its ephemeral volumes that have no claim yet, and denial is why.
	unclaimed []corev1.Volume
	denial    *admission.Denial
}

func (p *pod) active() bool { return p.state < terminating }

func keyOf(p *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: p.Namespace, Name: p.Name}
}

// copyOf gives the copy a random UID, since that breaks the ReplicaSet
// controller's ties, and a rehearsal or a restart would change it.
func (r *Run) copyOf(original *corev1.Pod) *pod {
	own := *original
	own.UID = types.UID(strconv.FormatUint(r.rng.Uint64(), 16))
	p := &pod{Pod: &own}
	r.pods[keyOf(original)] = p
	return p
}

// adopt takes one of the snapshot's pods into the run. isNew says that it
// already has the template that it should.
func (r *Run) adopt(original *corev1.Pod, isNew bool) *pod {
	p := r.copyOf(original)
	p.isNew = isNew
	switch {
	case p.DeletionTimestamp != nil && p.Spec.NodeName == "":
		p.state = gone
		r.ledger.Release(p.Pod)
	case p.DeletionTimestamp != nil:
		r.stop(p, r.sim.start.Sub(p.DeletionTimestamp.Time) > overdue)
	case p.Spec.NodeName == "":
		r.enter(scheduling, p)
	case r.probing || isReady(original):
		p.state = ready
	case isNew && !r.isFailing(original) || r.healing:
		p.state = bound
		r.enter(starting, p)
	default:
		p.state, p.wait = bound, &Wait{Kind: Unready}
	}
	return p
}

// isFailing reports whether a pod that is not ready is past merely starting.
func (r *Run) isFailing(p *corev1.Pod) bool {
	return !p.CreationTimestamp.IsZero() && r.sim.start.Sub(p.CreationTimestamp.Time) > overdue ||
		slices.ContainsFunc(slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
			waiting := c.State.Waiting
			return c.RestartCount > 0 || c.State.Terminated != nil && c.State.Terminated.ExitCode != 0 ||
				waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing"
		})
}

// isReady takes a pod with no conditions at its word, as a hand-written one is.
func isReady(p *corev1.Pod) bool {
	return podutil.IsPodReady(p) || len(p.Status.Conditions) == 0 && p.Status.Phase != corev1.PodPending
}

// create makes a pod from a blueprint, with the claims of its ephemeral volumes.
// It returns nil if that is refused. edit, if not nil, adjusts the copy.
func (t *tracker) create(by agent, b *blueprint, name string, edit func(*corev1.Pod)) *pod {
	r := t.run
	if b.denial != nil {
		t.deny(by, b.denial, b.pod)
		return nil
	}
	object := *b.pod
	r.serial++
	object.Name = cmp.Or(name, t.ID.Name+"-new-"+strconv.Itoa(r.serial))
	object.CreationTimestamp = metav1.NewTime(r.now.Truncate(time.Second))
	if edit != nil {
		edit(&object)
	}
	if !t.charge(by, &object, b.pod) {
		return nil
	}
	p := r.copyOf(&object)
	p.tracker, p.created, p.batch, p.agents = t, true, t.batch, []agent{by}
	if edit == nil && name == "" && len(scheduler.ClaimNames(p.Pod)) == 0 {
		p.class = b
	}
	r.addEphemeralClaims(p)
	t.pods = append(t.pods, p)
	r.enter(scheduling, p)
	return p
}

// charge counts an object against quota, and reports whether that is allowed.
func (t *tracker) charge(by agent, o admission.Counted, sample *corev1.Pod) bool {
	t.deny(by, t.run.ledger.Charge(o), sample)
	t.throttled = t.throttled || t.denial != nil
	return t.denial == nil
}

// deny notes a refusal, or nil. The agent tries again when a pod has gone or a stage begins.
func (t *tracker) deny(by agent, denial *admission.Denial, sample *corev1.Pod) {
	if t.denial, t.denied = denial, sample; denial != nil && !slices.Contains(t.run.refused, by) {
		t.run.refused = append(t.run.refused, by)
	}
}

// start is the kubelet's part. Whether the containers work is not forecast.
func (r *Run) start(p *pod) {
	if r.sim.index.down.Has(p.Spec.NodeName) && !r.healing {
		p.wait = &Wait{Kind: NodeDown}
		return
	}
	running := func(other *corev1.Pod) bool {
		known := r.pods[keyOf(other)]
		return known == nil || known.state != bound || !known.created
	}
	if claim, holder := r.sim.scheduler.AttachedElsewhere(p.Pod, running); holder != nil && p.created {
		p.wait = &Wait{Kind: VolumeHeld, Claim: claim, Holder: holder}
		r.blocked = append(r.blocked, p)
		return
	}
	p.state, p.wait = ready, nil
	p.Status.Phase = corev1.PodRunning
	p.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(r.now.Truncate(time.Second)),
	}}
	if p.finite {
		r.enter(finishing, p)
	}
	r.wake(p.agents...)
}

// delete asks for a pod's deletion. One that has a node keeps its room and its
// quota until it has stopped.
func (r *Run) delete(p *pod) {
	switch p.state {
	case pending:
		r.remove(p)
	case bound, ready:
		leaving := *p.Pod
		leaving.DeletionTimestamp = new(metav1.NewTime(r.now))
		p.Pod = &leaving
		r.sim.scheduler.Terminate(p.Pod)
		r.stop(p, false)
		r.changed(func(m *scheduler.Misfit) bool { return m.Has(names.PodTopologySpread) })
		r.wake(p.agents...)
	}
}

func (r *Run) stop(p *pod, stuck bool) {
	p.state, p.wait = terminating, nil
	if (stuck || r.sim.index.down.Has(p.Spec.NodeName)) && !r.healing && !r.probing {
		p.wait = &Wait{Kind: Lingering}
		return
	}
	r.enter(stopping, p)
}

func (r *Run) remove(p *pod) {
	p.state = gone
	r.sim.scheduler.Remove(p.Pod)
	r.ledger.Release(p.Pod)
	r.releaseEphemeralClaims(p)
	r.changed(func(m *scheduler.Misfit) bool { return m.EasedWithout(p.Pod) })
	r.lines[starting], r.blocked = append(r.lines[starting], r.blocked...), nil
	r.wake(p.agents...)
	if r.freed = len(r.refused) > 0; !r.backsOff {
		r.retryRefused()
	}
}

// count returns how many of the pods pass the test.
func count(pods []*pod, test func(*pod) bool) int {
	n := 0
	for _, p := range pods {
		if test(p) {
			n++
		}
	}
	return n
}

func isUp(p *pod) bool      { return p.state == ready }
func isUpdated(p *pod) bool { return p.state == ready && p.isNew }
func isOld(p *pod) bool     { return p.active() && !p.isNew }
func isGone(p *pod) bool    { return p.state == gone }
