package impact

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// replacement returns the pod that would take the place of the workload's i-th.
func (w *workload) replacement(ctx context.Context, snap *snapshot.Snapshot, i int) *corev1.Pod {
	model := w.model(ctx, snap, i)
	pod := &corev1.Pod{Spec: model.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: w.id.Namespace, Name: fmt.Sprintf("%s-replacement-%d", w.id.Name, i),
		Labels: model.Labels, OwnerReferences: model.OwnerReferences,
	}}
	pod.Spec.NodeName = ""
	if w.template != nil {
		pod.Spec.NodeName = w.template.Spec.NodeName
	}
	// A generic ephemeral volume is made afresh, wherever the new pod goes.
	pod.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool { return v.Ephemeral != nil })
	if set, ok := w.object.(*appsv1.StatefulSet); ok {
		simulate.MountClaims(&pod.Spec, set, memberName(set, i))
	}
	return pod
}

// memberName is that of a StatefulSet's i-th pod.
func memberName(set *appsv1.StatefulSet, i int) string {
	return fmt.Sprintf("%s-%d", set.Name, i+int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start))
}

// partition is how many of a StatefulSet's pods come back with the earlier template.
func partition(set *appsv1.StatefulSet) int {
	return int(ptr.Deref(ptr.Deref(set.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0))
}

// model prefers a running pod of the current template, since that shows what
// webhooks do to it.
func (w *workload) model(ctx context.Context, snap *snapshot.Snapshot, i int) *corev1.Pod {
	if set, ok := w.object.(*appsv1.StatefulSet); ok && i < partition(set) {
		name := memberName(set, i)
		if j := slices.IndexFunc(w.pods, func(p *corev1.Pod) bool { return p.Name == name }); j >= 0 {
			return w.pods[j]
		}
	}
	if len(w.current) > 0 {
		return w.current[i%len(w.current)]
	}
	return w.fromTemplate(ctx, snap)
}

// fromTemplate returns the template as an admitted pod.
func (w *workload) fromTemplate(ctx context.Context, snap *snapshot.Snapshot) *corev1.Pod {
	if w.admitted == nil {
		meta := metav1.ObjectMeta{Namespace: w.id.Namespace, Name: w.id.Name, Labels: w.template.Labels}
		// A denial is not the labels' doing, and the pod comes back all the same.
		w.admitted, _ = admission.Pod(ctx, snap, &corev1.Pod{ObjectMeta: meta, Spec: w.template.Spec})
	}
	return w.admitted
}
