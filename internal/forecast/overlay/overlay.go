// Package overlay lays a change's objects over a copy of a snapshot, as the API server
// would store them. It uses no network, and never changes what it is given.
package overlay

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// afterwards is when the change's new objects are created: after all that a snapshot has.
var afterwards = metav1.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// object is a pointer to a type that a snapshot holds.
type object[T any] interface {
	*T
	metav1.Object
}

// Decode returns a manifest as its defaulted type.
func Decode[T any, P object[T]](o *manifest.Object) (P, error) {
	decoded := P(new(T))
	typed, builtIn := any(decoded).(runtime.Object)
	if !builtIn {
		// A custom resource that does not decode is for the checks to report.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, decoded)
		return decoded, nil
	}
	if err := o.Decode(typed); err != nil {
		return nil, err
	}
	snapshot.Default(typed)
	return decoded, nil
}

// KindOf returns the snapshot's kind for an object's, or "" if it holds none such.
func KindOf(kind schema.GroupKind) snapshot.Kind {
	return kinds()[kind]
}

// Restricts reports whether objects of a kind can keep a pod from being created.
func Restricts(kind schema.GroupKind) bool {
	return slices.Contains([]snapshot.Kind{
		snapshot.ResourceQuota, snapshot.LimitRange, snapshot.MutatingWebhookConfiguration, snapshot.ValidatingWebhookConfiguration,
		snapshot.ValidatingAdmissionPolicy, snapshot.ValidatingAdmissionPolicyBinding, snapshot.MutatingAdmissionPolicy, snapshot.MutatingAdmissionPolicyBinding,
	}, KindOf(kind))
}

// Admits reports whether admission looks at objects of a kind.
func Admits(kind schema.GroupKind) bool {
	return Restricts(kind) || slices.Contains([]snapshot.Kind{
		snapshot.Namespace, snapshot.ServiceAccount, snapshot.PriorityClass, snapshot.RuntimeClass, snapshot.VerticalPodAutoscaler,
	}, KindOf(kind))
}

// Applied is a cluster with some objects laid over it.
type Applied struct {
	*snapshot.Snapshot
	// Admission says that pods may be admitted differently there.
	Admission bool
	// Guess, if not empty, completes "cannot be forecast: " for a field that may stay or go.
	Guess  string
	Doubts Doubts

	ctx  context.Context
	of   map[snapshot.Kind][]*manifest.Object
	errs []error
}

// Apply lays the objects, other than workloads, over a cluster. A field of which it
// is not known whether it stays does so, unless otherwise is set.
func Apply(ctx context.Context, cluster *snapshot.Snapshot, objects []*manifest.Object, otherwise bool) (*Applied, error) {
	s := *cluster
	a := &Applied{Snapshot: &s, ctx: ctx, of: map[snapshot.Kind][]*manifest.Object{}}
	for _, o := range objects {
		a.Admission = a.Admission || Admits(o.GroupKind())
		a.of[KindOf(o.GroupKind())] = append(a.of[KindOf(o.GroupKind())], o)
	}
	lay(a, snapshot.Namespace, &s.Namespaces, func(fresh, live *corev1.Namespace) { a.mergeNamespace(fresh, live, otherwise) })
	lay(a, snapshot.Service, &s.Services, nil)
	lay(a, snapshot.ServiceAccount, &s.ServiceAccounts, func(fresh, live *corev1.ServiceAccount) { a.mergeServiceAccount(fresh, live, otherwise) })
	lay(a, snapshot.LimitRange, &s.LimitRanges, nil)
	lay(a, snapshot.ResourceQuota, &s.ResourceQuotas, nil)
	lay(a, snapshot.PriorityClass, &s.PriorityClasses, nil)
	lay(a, snapshot.RuntimeClass, &s.RuntimeClasses, nil)
	lay(a, snapshot.StorageClass, &s.StorageClasses, nil)
	lay(a, snapshot.CSIDriver, &s.CSIDrivers, nil)
	lay(a, snapshot.DeviceClass, &s.DeviceClasses, nil)
	lay(a, snapshot.HorizontalPodAutoscaler, &s.HorizontalPodAutoscalers, nil)
	lay(a, snapshot.MutatingWebhookConfiguration, &s.MutatingWebhooks, nil)
	lay(a, snapshot.ValidatingWebhookConfiguration, &s.ValidatingWebhooks, nil)
	lay(a, snapshot.ValidatingAdmissionPolicy, &s.ValidatingPolicies, nil)
	lay(a, snapshot.ValidatingAdmissionPolicyBinding, &s.ValidatingBindings, nil)
	lay(a, snapshot.MutatingAdmissionPolicy, &s.MutatingPolicies, nil)
	lay(a, snapshot.MutatingAdmissionPolicyBinding, &s.MutatingBindings, nil)
	lay(a, snapshot.VerticalPodAutoscaler, &s.VerticalAutoscalers, func(fresh, live *snapshot.VerticalAutoscaler) { fresh.Status = live.Status })
	lay(a, snapshot.KarpenterNodePool, &s.NodePools, func(fresh, live *snapshot.NodePool) { fresh.Status = live.Status })
	lay(a, snapshot.PodDisruptionBudget, &s.PodDisruptionBudgets, func(fresh, live *policyv1.PodDisruptionBudget) { fresh.Status = live.Status })
	a.layStorage()
	a.layParameters(objects)
	return a, errors.Join(a.errs...)
}

// lay puts the change's objects of one kind in a list. merge, if not nil, is given
// each that replaces another.
func lay[T any, P object[T]](a *Applied, kind snapshot.Kind, list *[]P, merge func(fresh, live P)) {
	if len(a.of[kind]) == 0 {
		return
	}
	*list = slices.Clone(*list)
	places := make(map[[2]string]int, len(*list))
	for i, o := range *list {
		places[[2]string{o.GetNamespace(), o.GetName()}] = i
	}
	for _, o := range a.of[kind] {
		fresh, err := Decode[T, P](o)
		if err != nil {
			a.errs = append(a.errs, err)
			continue
		}
		i, exists := places[[2]string{o.GetNamespace(), o.GetName()}]
		if !exists {
			a.admit(o, fresh, nil)
			fresh.SetCreationTimestamp(afterwards)
			*list = append(*list, fresh)
			continue
		}
		if fresh.SetCreationTimestamp((*list)[i].GetCreationTimestamp()); merge != nil {
			merge(fresh, (*list)[i])
		}
		a.admit(o, fresh, (*list)[i])
		(*list)[i] = fresh
	}
}

// layStorage leaves the volumes and claims that exist as they are: what moves a pod cannot be changed in them.
func (a *Applied) layStorage() {
	volumes := len(a.PersistentVolumes)
	lay(a, snapshot.PersistentVolume, &a.PersistentVolumes, func(fresh, live *corev1.PersistentVolume) { *fresh = *live })
	for _, pv := range a.PersistentVolumes[volumes:] {
		pv.Status.Phase = corev1.VolumeAvailable
	}
	if len(a.of[snapshot.PersistentVolumeClaim])+len(a.of[snapshot.StorageClass]) == 0 {
		return
	}
	a.PersistentVolumeClaims = slices.Clone(a.PersistentVolumeClaims)
	known := len(a.PersistentVolumeClaims)
	lay(a, snapshot.PersistentVolumeClaim, &a.PersistentVolumeClaims, func(fresh, live *corev1.PersistentVolumeClaim) { *fresh = *live })
	for i, claim := range a.PersistentVolumeClaims {
		// A claim that waits with no class gets the default when there comes to be one.
		if i >= known || claim.Spec.VolumeName == "" && claim.Spec.StorageClassName == nil {
			// A denial of the claim itself is for the dry run to report.
			a.PersistentVolumeClaims[i], _ = admission.Claim(a.Snapshot, claim)
		}
	}
}

// layParameters takes the objects of the kinds that policies have for parameters.
func (a *Applied) layParameters(objects []*manifest.Object) {
	wanted := map[string]bool{}
	for _, p := range a.ValidatingPolicies {
		if p.Spec.ParamKind != nil {
			wanted[p.Spec.ParamKind.Kind] = true
		}
	}
	for _, p := range a.MutatingPolicies {
		if p.Spec.ParamKind != nil {
			wanted[p.Spec.ParamKind.Kind] = true
		}
	}
	for _, o := range objects {
		// A namespace with a UID is the server's own merge, and so has all its annotations.
		if !wanted[o.GetKind()] && (o.GroupKind() != manifest.Namespace || o.GetUID() == "") {
			continue
		}
		a.Admission, a.Parameters = true, append(slices.Clone(a.Parameters), &o.Unstructured)
		for i, p := range a.Parameters {
			if manifest.IDOf(p) == o.ID() {
				a.Parameters[i] = &o.Unstructured
			}
		}
	}
}

// Prune returns a cluster without those of the objects that restrict pods.
func Prune(cluster *snapshot.Snapshot, ids []manifest.ID) *snapshot.Snapshot {
	s := *cluster
	drop(ids, snapshot.ResourceQuota, &s.ResourceQuotas)
	drop(ids, snapshot.LimitRange, &s.LimitRanges)
	drop(ids, snapshot.MutatingWebhookConfiguration, &s.MutatingWebhooks)
	drop(ids, snapshot.ValidatingWebhookConfiguration, &s.ValidatingWebhooks)
	drop(ids, snapshot.ValidatingAdmissionPolicy, &s.ValidatingPolicies)
	drop(ids, snapshot.ValidatingAdmissionPolicyBinding, &s.ValidatingBindings)
	drop(ids, snapshot.MutatingAdmissionPolicy, &s.MutatingPolicies)
	drop(ids, snapshot.MutatingAdmissionPolicyBinding, &s.MutatingBindings)
	return &s
}

func drop[T metav1.Object](ids []manifest.ID, kind snapshot.Kind, list *[]T) {
	for _, id := range ids {
		if KindOf(id.GroupKind()) == kind {
			*list = without(*list, func(o T) bool { return o.GetName() == id.Name && o.GetNamespace() == id.Namespace })
		}
	}
}

// DeletePods takes workloads' pods, and single pods, out of a copy of a snapshot.
func DeletePods(s *snapshot.Snapshot, ids []manifest.ID) {
	if len(ids) == 0 {
		return
	}
	owners := simulate.NewOwners(s)
	s.Pods = without(s.Pods, func(p *corev1.Pod) bool { return slices.Contains(ids, owners.Of(p)) })
	drop(ids, snapshot.Pod, &s.Pods)
}

// without returns a new list that lacks the items that match.
func without[T any](items []T, matches func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), matches)
}

// EditNodes relabels, uncordons and adds nodes in a copy of a snapshot.
func EditNodes(s *snapshot.Snapshot, labels map[string]map[string]string, fix result.Fix) {
	s.Nodes = slices.Concat(s.Nodes, fix.Nodes)
	for i, shared := range s.Nodes {
		relabelled, relabel := labels[shared.Name]
		uncordon := slices.Contains(fix.Uncordon, shared.Name)
		if !relabel && !uncordon {
			continue
		}
		node := *shared
		if relabel {
			node.Labels = relabelled
		}
		if uncordon {
			node.Spec.Unschedulable = false
			node.Spec.Taints = without(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
		}
		s.Nodes[i] = &node
	}
}
