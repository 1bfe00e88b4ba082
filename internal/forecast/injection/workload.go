package injection

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/admission/policy"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// writeOf is the write of a copy of a workload over the live one, which may be nil.
// It reports false if there is none to judge.
func writeOf(before, now *snapshot.Snapshot, kind schema.GroupKind, workload, live metav1.Object) (policy.Request, bool) {
	r := policy.Request{Cluster: now, Kind: kind, Object: workload, Old: live}
	// One with a UID is the server's own, or what that has made of it in a dry run.
	seen := workload.GetUID() != ""
	if kind == manifest.Pod || workload.GetAnnotations()[snapshot.DigestAnnotation] != "" || seen && live != nil && live.GetGeneration() == workload.GetGeneration() {
		return r, false
	}
	if r.Object = workload.(runtime.Object).DeepCopyObject().(metav1.Object); seen {
		r.DryRunOn = before
	}
	return r, true
}

// Store returns the workload as admission leaves it when it is written over the live one,
// which may be nil. Whether a policy refuses it is for AdmitWorkload to say.
func (w *Workload) Store(ctx context.Context, now *snapshot.Snapshot, workload, live metav1.Object, otherwise bool) (metav1.Object, Doubts) {
	before := w.cluster.snap
	if !HasAdmission(before) && !HasAdmission(now) {
		return workload, Doubts{}
	}
	r, written := writeOf(before, now, w.id.GroupKind(), workload, live)
	if !written {
		return workload, Doubts{}
	}
	doubts := Doubts{Alters: policy.Mutate(ctx, r).Unjudged}
	hooks := uncalled(r)
	doubts.Refuses = doubtsOf(hooks, "the "+w.id.Kind+" itself").Refuses
	template := snapshot.TemplateOf(r.Object)
	if live != nil && before.SameTemplate(live, template) {
		return r.Object, doubts
	}
	for _, h := range hooks {
		switch {
		case !h.mutates || !h.aimed:
		case w.own == nil || !w.cluster.hasSeen(h, w.own):
			doubts.Alters = cmp.Or(doubts.Alters, "webhook "+h.name+" may alter the "+w.id.Kind+" itself"+settledByDryRun)
		default:
			if lost := added(&w.own.template.Spec, &template.Spec); !lost.isEmpty() {
				doubts.Guess = "the outcome depends on whether webhook " + h.name + " adds what the running template has beyond the manifest" + settledByDryRun
				if otherwise {
					lost.addTo(&template.Spec, &template.Spec)
				}
			}
		}
	}
	return r.Object, doubts
}

// AdmitWorkload asks the policies about the writes that come before any pod: that of the
// workload over the live one, which may be nil, and that of a Deployment's new ReplicaSet.
// It returns the refusal, or else a doubt that completes "cannot be forecast: ", or neither.
func AdmitWorkload(ctx context.Context, before, now *snapshot.Snapshot, kind schema.GroupKind, workload, live metav1.Object, newSet bool) (refusal, doubt string) {
	ask := func(what string, r policy.Request) {
		switch denial, doubts := judge(ctx, r, what); {
		case denial == nil:
			doubt = cmp.Or(doubt, doubts.Alters, doubts.Refuses)
		case denial.Unsure:
			doubt = denial.Doubt
		default:
			refusal = cmp.Or(refusal, "The API server refuses "+what+": "+denial.Message)
		}
	}
	r, written := writeOf(before, now, kind, workload, live)
	if written {
		ask("the "+kind.Kind, r)
	}
	if d, ok := r.Object.(*appsv1.Deployment); ok && newSet && !d.Spec.Paused {
		set := ReplicaSetOf(d)
		ask("its new ReplicaSet", policy.Request{Cluster: now, Kind: manifest.ReplicaSet, Object: set, For: kind.Kind})
		if !equality.Semantic.DeepEqual(set.Spec.Template, ReplicaSetOf(d).Spec.Template) {
			doubt = cmp.Or(doubt, "a policy alters the template of its new ReplicaSet, which its controller may then not know for its own")
		}
	}
	return refusal, doubt
}

// StoreObject alters, in place, an object that is no workload as admission does when it is written over the
// live one, which may be nil. Only a new one is judged, since apply may have no cause to write another.
func StoreObject(ctx context.Context, now *snapshot.Snapshot, kind schema.GroupKind, object, live metav1.Object) Doubts {
	r := policy.Request{Cluster: now, Kind: kind, Object: object, Old: live}
	if live != nil {
		return Doubts{Alters: policy.Mutate(ctx, r).Unjudged}
	}
	what := kind.Kind + " " + object.GetName()
	denial, doubts := judge(ctx, r, what)
	if denial != nil {
		doubts.Refuses = cmp.Or(denial.Doubt, "a policy refuses "+what+": "+denial.Message)
	}
	doubts.Add(doubtsOf(uncalled(r), what))
	return doubts
}

// judge puts an object other than a pod to both kinds of policy, which alter it in place.
func judge(ctx context.Context, r policy.Request, what string) (*admission.Denial, Doubts) {
	mutated := policy.Mutate(ctx, r)
	validated := policy.Validate(ctx, r)
	doubts, refusal := Doubts{Alters: mutated.Unjudged, Refuses: validated.Unjudged}, cmp.Or(mutated.Refusal, validated.Refusal)
	if refusal == "" {
		return nil, doubts
	}
	denial := &admission.Denial{Message: refusal, Policy: true}
	if mutated.Unjudged != "" || r.Cluster.Gaps[snapshot.MutatingWebhookConfiguration].Reason == snapshot.Forbidden ||
		slices.ContainsFunc(webhooksOn(r), func(h webhook) bool { return h.mutates }) {
		denial.Unsure, denial.Doubt = true, "a policy refuses "+what+" as it is written, but a webhook or another policy may mend that first: "+refusal
	}
	return denial, doubts
}
