package injection

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/admission/policy"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Dependents are the dry runs of what is created for a workload beside its pods.
type Dependents struct {
	ReplicaSet DryRun[appsv1.ReplicaSet]
	// Claims are by the name of their volume.
	Claims map[string]DryRun[corev1.PersistentVolumeClaim]
}

// DryRun is the server's answer to a create, before the change. It may have neither Stored nor Denied.
type DryRun[T any] struct {
	Sent, Stored *T
	// Denied is the message of admission that berth cannot run.
	Denied       string
	Unauthorised bool
}

func (d DryRun[T]) doubts(what string) Doubts {
	if d.Denied == "" {
		return Doubts{}
	}
	return Doubts{Refuses: "the server refused a dry run of " + what + ", and may well refuse its controller too: " + d.Denied}
}

// MayMeetWebhook reports whether only a dry run can tell what becomes of an object that is created.
func MayMeetWebhook(snap *snapshot.Snapshot, kind schema.GroupKind, o metav1.Object) bool {
	return !snap.Known(snapshot.MutatingWebhookConfiguration) || !snap.Known(snapshot.ValidatingWebhookConfiguration) ||
		len(webhooksOn(policy.Request{Cluster: snap, Kind: kind, Object: o, DryRunOn: snap}.Rehearsed())) > 0
}

// doubtsOf says what webhooks that have not been asked may do to an object.
func doubtsOf(hooks []webhook, what string) (doubts Doubts) {
	for _, h := range hooks {
		switch {
		case !h.mutates:
			doubts.Add(Doubts{Refuses: "webhook " + h.name + " may refuse " + what + settledByDryRun})
		case h.aimed:
			doubts.Add(Doubts{Alters: "webhook " + h.name + " may alter " + what + settledByDryRun})
		}
	}
	return doubts
}

// ReplicaSet returns what webhooks leave in doubt of a Deployment's new one. AdmitWorkload asks the policies.
func (w *Workload) ReplicaSet(now *snapshot.Snapshot, d *appsv1.Deployment, dry DryRun[appsv1.ReplicaSet]) Doubts {
	const what = "its new ReplicaSet"
	if d.Spec.Paused {
		return Doubts{}
	}
	r := policy.Request{Cluster: now, Kind: manifest.ReplicaSet, Object: ReplicaSetOf(d), For: manifest.Deployment.Kind}
	doubts := dry.doubts(what)
	if dry.Stored != nil {
		// An older server drops the defaults that it does not know.
		if r.DryRunOn = w.cluster.snap; !equality.Semantic.DeepDerivative(dry.Stored.Spec.Template, dry.Sent.Spec.Template) {
			doubts.Refuses = "admission alters the template of " + what + ", which its controller may then not know for its own"
		}
	}
	unseen := doubtsOf(uncalled(r), what)
	// A pod shows that the template of an earlier set came through whole.
	if w.own != nil && !slices.ContainsFunc(webhooksOn(r), func(h webhook) bool { return h.mutates && h.aimed && !w.cluster.hasSeen(h, w.own) }) {
		unseen.Alters = ""
	}
	return Doubts{Refuses: cmp.Or(doubts.Refuses, unseen.Refuses, unseen.Alters)}
}

// ReplicaSetOf mirrors getNewReplicaSet, which gives it the labels of the template and not the Deployment's.
func ReplicaSetOf(d *appsv1.Deployment) *appsv1.ReplicaSet {
	const hash = "5d8f7c9b6"
	own := labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash}
	set := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{
		Replicas: d.Spec.Replicas, MinReadySeconds: d.Spec.MinReadySeconds, Selector: d.Spec.Selector, Template: d.Spec.Template,
	}}
	set.Spec.Template.Labels = labels.Merge(d.Spec.Template.Labels, own)
	set.Namespace, set.Name, set.Labels = d.Namespace, d.Name+"-"+hash, set.Spec.Template.Labels
	set.Annotations = labels.Merge(d.Annotations, labels.Set{deploymentutil.RevisionAnnotation: "1"})
	set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(d, manifest.Deployment.WithVersion("v1"))}
	return set
}

// ClaimRequest is a controller's call to create a claim.
type ClaimRequest struct {
	// Cluster has the policies and webhooks of that moment, and Final the classes and limit ranges.
	Cluster, Final *snapshot.Snapshot
	// For is the kind whose controller sends it.
	For    string
	Claim  *corev1.PersistentVolumeClaim
	DryRun DryRun[corev1.PersistentVolumeClaim]
}

// AdmitClaim returns a claim as the server would store it.
func (c *Cluster) AdmitClaim(ctx context.Context, request ClaimRequest) (*corev1.PersistentVolumeClaim, *admission.Denial, Doubts) {
	claim, denial := admission.Claim(request.Final, request.Claim)
	now, dry, what := request.Cluster, request.DryRun, "its claim "+claim.Name
	if dry.Sent == nil && !HasAdmission(now) {
		return claim, denial, Doubts{}
	}
	r := policy.Request{Cluster: now, Kind: manifest.PersistentVolumeClaim, Object: claim, For: request.For, DryRunOn: c.snap}
	if dry.Stored != nil && equality.Semantic.DeepEqual(dry.Sent.Spec, request.Claim.Spec) && mutatedAlike(r) {
		c.injectClaim(claim, dry)
	} else {
		r.DryRunOn = nil
	}
	doubts := dry.doubts(what)
	refusal, unjudged := judge(ctx, r, what)
	if refusal != nil {
		refusal.Message = "claim " + claim.Name + ": " + refusal.Message
	}
	doubts.Add(unjudged)
	doubts.Add(doubtsOf(uncalled(r), what))
	// The server runs its own plugins again on what has been altered.
	claim, denial = admission.Claim(request.Final, claim)
	return claim, cmp.Or(denial, refusal), doubts
}

// injectClaim gives a claim what the dry run made of its like, but for the default class, which the change may alter.
func (c *Cluster) injectClaim(claim *corev1.PersistentVolumeClaim, dry DryRun[corev1.PersistentVolumeClaim]) {
	class := claim.Spec.StorageClassName
	claim.Spec, claim.Labels, claim.Annotations = *dry.Stored.Spec.DeepCopy(), dry.Stored.Labels, dry.Stored.Annotations
	if plain, _ := admission.Claim(c.snap, dry.Sent); equality.Semantic.DeepEqual(plain.Spec.StorageClassName, claim.Spec.StorageClassName) {
		claim.Spec.StorageClassName = class
	}
}

// HasAdmission reports whether a cluster has any policy or webhook in force.
func HasAdmission(s *snapshot.Snapshot) bool {
	return len(s.MutatingBindings)+len(s.ValidatingBindings)+len(s.MutatingWebhooks)+len(s.ValidatingWebhooks) > 0
}
