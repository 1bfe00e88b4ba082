// Package injection works out the pod that a controller's request becomes, where
// admission goes beyond the default plugins. Policies are evaluated. Webhooks cannot
// be called, so it goes by a dry run or by the pods that they have already seen, and
// says where that leaves a doubt. It uses no network.
package injection

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/admission/policy"
	"github.com/berth-k8s/berth/internal/forecast/cloud"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/snapshot"
)

const settledByDryRun = ". A dry run would settle it, on a cluster whose namespace is as the pods will find it"

// Request is a controller's call to create a pod.
type Request struct {
	// Cluster is as the change has left it by then.
	Cluster *snapshot.Snapshot
	Pod     *corev1.Pod
	// Whole is false for a pod made from a snapshot's cut-down template.
	Whole bool
	// DryRun, if not nil, is what the server made of such a pod before the change.
	DryRun *corev1.Pod
	// Otherwise takes the other side of each guess.
	Otherwise bool
}

// of is the request as the policies take it, once its pod has come to be this one.
func (r Request) of(pod *corev1.Pod) policy.Request {
	request := policy.OfPod(r.Cluster, pod)
	request.Cut = !r.Whole
	return request
}

// Answer is what admission does with a request. Quotas are yet to be met.
type Answer struct {
	Pod    *corev1.Pod
	Denial *admission.Denial
	Doubts
}

// Doubts say what an answer rests on. Each completes "cannot be forecast: ", or is empty.
type Doubts struct {
	// Alters may do anything to the pod, and Refuses may only turn it away.
	Alters, Refuses string
	// Guess matters only if the pods fare differently when it is taken otherwise.
	Guess string
	// Note is a whole sentence, and leaves the verdict as it is.
	Note string
	// DryRun says that the server's own answer was used.
	DryRun bool
}

// Add keeps the first of each kind of doubt.
func (d *Doubts) Add(more Doubts) {
	*d = Doubts{cmp.Or(d.Alters, more.Alters), cmp.Or(d.Refuses, more.Refuses), cmp.Or(d.Guess, more.Guess), cmp.Or(d.Note, more.Note), d.DryRun || more.DryRun}
}

// Workload is one controller, and what its pods show.
type Workload struct {
	cluster *Cluster
	id      manifest.ID
	// own is its youngest pod, or nil.
	own *witness
	// proven says that this pod is of the template that the change leaves.
	proven bool
}

// Workload takes the snapshot's copy of a workload, which may be nil, and its pods.
// sameTemplate says that the change leaves its template alone.
func (c *Cluster) Workload(ctx context.Context, id manifest.ID, live metav1.Object, pods []*corev1.Pod, sameTemplate bool) *Workload {
	w := &Workload{cluster: c, id: id}
	if live != nil && len(pods) > 0 && id.GroupKind() != manifest.Pod {
		w.own = c.youngest(ctx, snapshot.TemplateOf(live), pods)
	}
	if w.own != nil && sameTemplate {
		source := c.sourceOf(w.own.pod)
		w.proven = source == nil || c.snap.HasTemplateOf(source, live)
	}
	return w
}

// Admit answers a request, whose pod it takes over.
func (w *Workload) Admit(ctx context.Context, r Request) Answer {
	var a Answer
	hooks := webhooksFor(r.Cluster, r.Pod)
	samePod := r.DryRun != nil && w.cluster.samePod(ctx, r)
	var carried []additions
	var called []webhook
	var resized bool
	if request := r.of(r.Pod); r.DryRun != nil {
		request.DryRunOn = w.cluster.snap
		called = calledInDryRun(request)
		a.DryRun = w.cluster.stillHolds(r, samePod) && !w.podsKnowBetter(hooks, called)
	}
	if a.DryRun {
		resized = w.inject(r)
		carried = w.doubtDryRun(r, hooks, called, &a.Doubts)
	} else {
		called, carried = w.byOwnPods(r, hooks, &a.Doubts)
	}
	unseen := slices.DeleteFunc(slices.Clone(hooks), func(h webhook) bool { return h.in(called) })
	carried = append(carried, w.byOtherPods(ctx, r, unseen, &a.Doubts)...)

	a.Alters = cmp.Or(a.Alters, w.cluster.relabelledUnseen(r))

	var sidecars []string
	a.Pod, a.Denial = admission.PodWith(ctx, r.Cluster, r.Pod, func(pod *corev1.Pod) *admission.Denial {
		if !a.DryRun {
			asSent(r.Cluster, pod)
			answer := policy.Mutate(ctx, r.of(pod))
			if a.Alters = cmp.Or(a.Alters, unjudged(answer, r.Whole)); answer.Refusal != "" {
				return &admission.Denial{Message: answer.Refusal, Policy: true}
			}
		}
		for _, more := range carried {
			sidecars = append(sidecars, more.addTo(&pod.Spec, &r.Pod.Spec)...)
		}
		w.resize(r, pod, hooks, resized, &a.Doubts)
		return nil
	})
	if a.Denial == nil {
		w.validate(ctx, r, sidecars, a.DryRun && samePod, &a)
	}
	if altering := names(hooks, true); !a.DryRun && len(altering) > 0 {
		a.Note = fmt.Sprintf("Webhook %s may alter its pods. With no dry run, the forecast goes by what running pods have beyond their templates.", phrase.Few(altering))
	}
	doubtDenial(r, hooks, &a)
	return a
}

// validate asks the policies, though not about sidecars that were copied from
// running pods, which a snapshot cuts down. rehearsed says that the dry run was of this very pod.
func (w *Workload) validate(ctx context.Context, r Request, sidecars []string, rehearsed bool, a *Answer) {
	judged := *a.Pod
	copied := func(c corev1.Container) bool { return slices.Contains(sidecars, c.Name) }
	judged.Spec.Containers = slices.DeleteFunc(slices.Clone(judged.Spec.Containers), copied)
	judged.Spec.InitContainers = slices.DeleteFunc(slices.Clone(judged.Spec.InitContainers), copied)
	request := r.of(&judged)
	if rehearsed {
		request.DryRunOn = w.cluster.snap
	}
	answer := policy.Validate(ctx, request)
	if answer.Refusal != "" {
		a.Denial = &admission.Denial{Message: answer.Refusal, Policy: true}
	}
	a.Refuses = cmp.Or(a.Refuses, unjudged(answer, r.Whole))
	// Running pods that are as privileged show that the workload has the right.
	if guard := admission.Guard(r.Cluster, a.Pod); guard != "" && r.DryRun == nil && (w.own == nil || admission.Guard(r.Cluster, &corev1.Pod{Spec: w.own.template.Spec}) == "") {
		a.Refuses = cmp.Or(a.Refuses, guard+" may refuse what its pods' security context asks for"+settledByDryRun)
	}
}

// unjudged is no doubt for a template that is running already.
func unjudged(answer policy.Answer, whole bool) string {
	if answer.Unjudged == "" || !whole {
		return ""
	}
	return answer.Unjudged
}

// doubtDenial marks a policy's refusal of a pod that is not all that the server would see.
func doubtDenial(r Request, hooks []webhook, a *Answer) {
	if a.Denial == nil || !a.Denial.Policy || a.DryRun {
		return
	}
	picksUser := cloud.Find(r.Cluster, func(p *cloud.Provider) bool { return p.PicksUser })
	switch altering := names(hooks, true); {
	case len(altering) > 0:
		a.Denial.Doubt = "a policy refuses its pods as they are written, but webhook " + phrase.Few(altering) + " may mend them first" + settledByDryRun
	case picksUser != nil && a.Denial.Field != "":
		a.Denial.Doubt = "Pod Security refuses its pods as they are written, but " + picksUser.Guard + " may mend them first" + settledByDryRun
	case !r.Whole && a.Denial.Field == "":
		a.Denial.Doubt = "a policy refuses its pods as a snapshot keeps them, which is not whole"
	}
	a.Denial.Unsure = a.Denial.Doubt != ""
}

// byOwnPods returns the webhooks that the workload's youngest pod speaks for,
// and what admission gave it that a new pod gets too.
func (w *Workload) byOwnPods(r Request, hooks []webhook, doubts *Doubts) (called []webhook, carried []additions) {
	if w.own == nil {
		return nil, nil
	}
	before := w.cluster.snap
	switched := !maps.Equal(switches(before, w.own.pod), switches(r.Cluster, r.Pod))
	earlier := webhooksFor(before, w.own.pod)
	called = slices.DeleteFunc(slices.Clone(earlier), func(h webhook) bool {
		// Having let one template in says nothing of another. A cut-down one is that of the pods that run.
		return h.mutates && switched || !h.mutates && r.Whole && !w.proven || !w.cluster.hasSeen(h, w.own)
	})

	policies, now := policy.Mutators(policy.OfPod(before, w.own.pod)), policy.Mutators(r.of(r.Pod))
	lost := switched || slices.ContainsFunc(earlier, func(h webhook) bool { return h.mutates && !h.in(hooks) }) ||
		slices.ContainsFunc(policies, func(key string) bool { return !slices.Contains(now, key) })
	altering := names(hooks, true)
	switch own := w.own.additions; {
	case own.isEmpty():
	case lost && len(altering) > 0:
		doubts.Guess = "the change may stop what admission adds to its pods now, and the outcome depends on that" + settledByDryRun
		if r.Otherwise {
			carried = append(carried, own)
		}
	case lost:
	case len(altering) == 0 && w.cluster.knowsMutators():
		// No webhook is left to add containers, and the policies speak for themselves.
		own.containers, own.initContainers, own.resources = nil, nil, nil
		carried = append(carried, own)
	default:
		carried = append(carried, own)
	}
	return called, carried
}

// byOtherPods guesses at webhooks that have seen no pod of the workload's, from
// what they have done to others.
func (w *Workload) byOtherPods(ctx context.Context, r Request, unseen []webhook, doubts *Doubts) (carried []additions) {
	for _, h := range unseen {
		if !h.mutates {
			doubts.Refuses = cmp.Or(doubts.Refuses, "webhook "+h.name+" may refuse its pods"+settledByDryRun)
			continue
		}
		switch other := w.cluster.witnessOf(ctx, h, switches(r.Cluster, r.Pod)); {
		case other == nil:
			doubts.Alters = cmp.Or(doubts.Alters, "webhook "+h.name+" may alter its pods, and no running pod shows how"+settledByDryRun)
		case !other.additions.isEmpty():
			doubts.Guess = fmt.Sprintf("the outcome depends on whether webhook %s adds to its pods what pod %s/%s has%s",
				h.name, other.pod.Namespace, other.pod.Name, settledByDryRun)
			if r.Otherwise {
				carried = append(carried, other.additions)
			}
		}
	}
	return carried
}
