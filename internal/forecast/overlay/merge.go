package overlay

import (
	"cmp"
	"fmt"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

var kinds = sync.OnceValue(func() map[schema.GroupKind]snapshot.Kind {
	found := map[schema.GroupKind]snapshot.Kind{}
	for _, r := range snapshot.Resources() {
		found[schema.GroupKind{Group: r.Group, Kind: string(r.Kind)}] = r.Kind
	}
	return found
})

// Workload is Decode for an object that makes pods.
func Workload(o *manifest.Object) (metav1.Object, error) {
	switch o.GroupKind() {
	case manifest.Deployment:
		return Decode[appsv1.Deployment](o)
	case manifest.StatefulSet:
		return Decode[appsv1.StatefulSet](o)
	case manifest.DaemonSet:
		return Decode[appsv1.DaemonSet](o)
	case manifest.ReplicaSet:
		return Decode[appsv1.ReplicaSet](o)
	case manifest.ReplicationController:
		return Decode[corev1.ReplicationController](o)
	case manifest.Job:
		return Decode[batchv1.Job](o)
	}
	return Decode[corev1.Pod](o)
}

// leftovers decides which of a live object's fields stay when its manifest leaves them out.
type leftovers struct {
	managers snapshot.Managers
	// presumed is the answer where the manager is not known, and guessed says that it was given.
	presumed, guessed bool
}

func leftoversOf(live metav1.Object, presumed bool) *leftovers {
	return &leftovers{managers: snapshot.ManagersOf(live), presumed: presumed}
}

func (l *leftovers) stays(field string) bool {
	outlasts, known := l.managers.Outlasts[field]
	l.guessed = l.guessed || !known
	return outlasts || !known && l.presumed
}

// mergeMetadata is for labels or annotations.
func (l *leftovers) mergeMetadata(field string, written, had map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range had {
		if _, given := written[key]; !given && l.stays(".metadata."+field+"."+key) {
			kept[key] = value
		}
	}
	return labels.Merge(kept, written)
}

func mergeField[T any](l *leftovers, field string, written, had *T) *T {
	if written == nil && had != nil && l.stays(field) {
		return had
	}
	return written
}

// guess completes "cannot be forecast: ", or is empty if every answer was known.
func (l *leftovers) guess(object, fields string) string {
	if !l.guessed {
		return ""
	}
	return fmt.Sprintf("the outcome depends on whether %s keeps the %s that its manifest lacks", object, fields) + settledByCluster
}

// mergeNamespace keeps the labels and annotations that other managers have set.
func (a *Applied) mergeNamespace(fresh, live *corev1.Namespace, otherwise bool) {
	if fresh.Status = live.Status; isMerged(fresh, live) {
		return
	}
	l := leftoversOf(live, !otherwise)
	fresh.Labels = l.mergeMetadata("labels", fresh.Labels, live.Labels)
	fresh.Annotations = l.mergeMetadata("annotations", fresh.Annotations, snapshot.KeptAnnotations(live.Annotations))
	a.Guess = cmp.Or(a.Guess, l.guess("namespace "+live.Name, "labels and annotations"))
}

// mergeServiceAccount keeps what other managers have set that its pods inherit.
func (a *Applied) mergeServiceAccount(fresh, live *corev1.ServiceAccount, otherwise bool) {
	if isMerged(fresh, live) {
		return
	}
	l := leftoversOf(live, !otherwise)
	// The list is atomic: it has one manager, and is replaced whole.
	if fresh.ImagePullSecrets == nil && live.ImagePullSecrets != nil && l.stays(".imagePullSecrets") {
		fresh.ImagePullSecrets = live.ImagePullSecrets
	}
	fresh.AutomountServiceAccountToken = mergeField(l, ".automountServiceAccountToken", fresh.AutomountServiceAccountToken, live.AutomountServiceAccountToken)
	a.Guess = cmp.Or(a.Guess, l.guess("ServiceAccount "+live.Name, "pull secrets or token setting"))
}

// mergeScaledObject keeps the bounds and pauses that other managers have set, and returns its guess.
// Those of unknown managers go unless otherwise is set: it is their going that moves a workload.
func mergeScaledObject(fresh, live *snapshot.ScaledObject, otherwise bool) string {
	if isMerged(fresh, live) {
		return ""
	}
	l, spec := leftoversOf(live, otherwise), &fresh.Spec
	fresh.Annotations = l.mergeMetadata("annotations", fresh.Annotations, live.Overrides())
	spec.MinReplicaCount = mergeField(l, ".spec.minReplicaCount", spec.MinReplicaCount, live.Spec.MinReplicaCount)
	spec.MaxReplicaCount = mergeField(l, ".spec.maxReplicaCount", spec.MaxReplicaCount, live.Spec.MaxReplicaCount)
	spec.IdleReplicaCount = mergeField(l, ".spec.idleReplicaCount", spec.IdleReplicaCount, live.Spec.IdleReplicaCount)
	return l.guess("ScaledObject "+live.Name, "pause or bounds")
}

// isMerged reports whether an object is the live one, or what the server made of that in a dry run.
func isMerged(o, live metav1.Object) bool {
	return o.GetUID() != "" && o.GetUID() == live.GetUID() || o.GetAnnotations()[snapshot.DigestAnnotation] != ""
}
