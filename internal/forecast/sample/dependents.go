package sample

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/forecast/injection"
	"github.com/berth-k8s/berth/internal/forecast/overlay"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Dependents returns a workload's new ReplicaSet, or nil, and one pod's new claims by the name of their volume.
func Dependents(snap *snapshot.Snapshot, o *manifest.Object) (set *appsv1.ReplicaSet, claims map[string]*corev1.PersistentVolumeClaim, err error) {
	object, err := overlay.Workload(o)
	if err != nil || simulate.TemplateOf(object) == nil {
		return nil, nil, err
	}
	owner, claims := ownerOf(o), map[string]*corev1.PersistentVolumeClaim{}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: o.GetNamespace(), Name: owner.Name + "-" + suffix, UID: noUID}}
	for _, v := range simulate.TemplateOf(object).Spec.Volumes {
		if claim := simulate.EphemeralClaim(pod, &v); claim != nil {
			claims[v.Name] = claim
		}
	}
	switch object := object.(type) {
	case *appsv1.Deployment:
		set = injection.ReplicaSetOf(object)
		set.OwnerReferences = []metav1.OwnerReference{owner}
	case *appsv1.StatefulSet:
		for _, template := range object.Spec.VolumeClaimTemplates {
			claims[template.Name] = firstNewClaim(snap, object, &template)
		}
	}
	return set, claims, nil
}

// firstNewClaim passes over those that exist, whose names would get the dry run refused.
func firstNewClaim(snap *snapshot.Snapshot, set *appsv1.StatefulSet, template *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	for ordinal := 0; ; ordinal++ {
		claim := simulate.ClaimOf(set, template, set.Name+"-"+strconv.Itoa(ordinal))
		if !slices.ContainsFunc(snap.PersistentVolumeClaims, func(c *corev1.PersistentVolumeClaim) bool {
			return c.Name == claim.Name && c.Namespace == claim.Namespace
		}) {
			return claim
		}
	}
}
