package placement

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/forecast/injection"
	"github.com/berth-k8s/berth/internal/forecast/overlay"
	"github.com/berth-k8s/berth/internal/forecast/sample"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release/owner"
	"github.com/berth-k8s/berth/internal/release/plan/compare"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// admitted is what the server made of one pod of each workload.
type admitted struct {
	accepted map[manifest.ID]*corev1.Pod
	denied   map[manifest.ID]string
	refused  map[manifest.ID]forecast.Refusal
	notes    []string
}

// dryRunCreates returns what the server makes of the new objects that bear on pods, where
// admission may alter or refuse them. The forecast works out for itself one that it lacks.
func (r *Request) dryRunCreates(ctx context.Context, snap *snapshot.Snapshot, objects []*manifest.Object) (map[*manifest.Object]*manifest.Object, error) {
	created := map[*manifest.Object]*manifest.Object{}
	if !injection.HasAdmission(snap) && snap.Known(snapshot.MutatingWebhookConfiguration) && snap.Known(snapshot.MutatingAdmissionPolicyBinding) {
		return created, nil
	}
	// A claim's dry run would get the default class of before the change.
	sameClasses := !slices.ContainsFunc(objects, func(m *manifest.Object) bool { return overlay.KindOf(m.GroupKind()) == snapshot.StorageClass })
	var mutex sync.Mutex
	return created, cluster.Each(ctx, objects, func(m *manifest.Object) error {
		kind, o := m.GroupKind(), r.Objects.Get(m.ID())
		bears := forecast.Forecasts(m) && kind != manifest.Pod || overlay.Admits(kind) || kind == manifest.PersistentVolumeClaim && sameClasses
		if !bears || o != nil && o.Live != nil || r.NewNamespaces[m.GetNamespace()] {
			return nil
		}
		stored, err := r.Client.DryRunCreate(ctx, owner.Desired(r.Target, m))
		if cluster.IsUnreachable(err) {
			return fmt.Errorf("%s: %w", m, err)
		}
		mutex.Lock()
		defer mutex.Unlock()
		if err == nil {
			// A generated name is not the one that it will get.
			stored.SetName(m.GetName())
			created[m] = manifest.New(stored.Object, m.Origin)
		}
		return nil
	})
}

// impliedNamespaces returns those that apply will make with no manifest, where admission may alter them.
func (r *Request) impliedNamespaces(snap *snapshot.Snapshot, objects []*manifest.Object) []*manifest.Object {
	for _, earlier := range r.Earlier {
		objects = slices.Concat(earlier.Apply, objects)
	}
	return slices.DeleteFunc(overlay.NewNamespaces(snap, objects), func(o *manifest.Object) bool { return slices.Contains(objects, o) })
}

func replaced(objects []*manifest.Object, by map[*manifest.Object]*manifest.Object) []*manifest.Object {
	objects = slices.Clone(objects)
	for i, o := range objects {
		objects[i] = cmp.Or(by[o], o)
	}
	return objects
}

// dryRunPods has the server admit one pod of each workload, so that what
// webhooks add to it is counted.
func (r *Request) dryRunPods(ctx context.Context, snap *snapshot.Snapshot, workloads []*manifest.Object) (admitted, error) {
	pods := admitted{accepted: map[manifest.ID]*corev1.Pod{}, denied: map[manifest.ID]string{}, refused: map[manifest.ID]forecast.Refusal{}}
	var mutex sync.Mutex
	err := cluster.Each(ctx, workloads, func(m *manifest.Object) error {
		if r.NewNamespaces[m.GetNamespace()] {
			return nil
		}
		pod, err := sample.Pod(snap, m)
		if err != nil {
			return err
		}
		r.dropUncreated(pod)
		accepted, err := r.Client.Typed.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		mutex.Lock()
		defer mutex.Unlock()
		switch {
		case err == nil:
			pods.accepted[m.ID()] = accepted
		case cluster.IsUnreachable(err) || ctx.Err() != nil:
			return fmt.Errorf("%s: %w", m, err)
		case cluster.IsUnauthorised(err):
			pods.notes = append(pods.notes, fmt.Sprintf("You may not create pods in %s, so the forecast could not see what webhooks add to them.", pod.Namespace))
		case r.isUnmodelled(err):
			pods.denied[m.ID()] = err.Error()
		case !apierrors.IsAlreadyExists(err):
			pods.refused[m.ID()] = forecast.Refusal{
				Pod: pod, Message: err.Error(), Policy: cluster.IsInProcessRefusal(err),
				Passing: cluster.IsPassingRefusal(err) || cluster.IsQuotaRequired(err),
			}
		}
		return nil
	})
	return pods, err
}

// dropUncreated removes a pod's references to what the change has yet to create,
// which would get its dry run refused.
func (r *Request) dropUncreated(pod *corev1.Pod) {
	coming := func(kind schema.GroupKind, namespace, name string) bool {
		o := r.Objects.Get(manifest.ID{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name})
		return o != nil && o.Live == nil
	}
	spec := &pod.Spec
	if coming(schema.GroupKind{Kind: "ServiceAccount"}, pod.Namespace, spec.ServiceAccountName) {
		spec.ServiceAccountName, spec.DeprecatedServiceAccount = "", ""
	}
	if coming(schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}, "", spec.PriorityClassName) {
		spec.PriorityClassName = ""
	}
	if coming(schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}, "", ptr.Deref(spec.RuntimeClassName, "")) {
		spec.RuntimeClassName = nil
	}
}

// isUnmodelled reports whether a pod was refused by something that the forecast cannot run for itself.
func (r *Request) isUnmodelled(refusal error) bool {
	if cluster.IsQuotaRequired(refusal) {
		return !slices.ContainsFunc(r.Objects.All, func(o *compare.ObjectPlan) bool { return o.ID.Kind == "ResourceQuota" && o.Action != result.Unchanged })
	}
	return cluster.IsAdmissionRefusal(refusal) && !cluster.IsInProcessRefusal(refusal)
}
