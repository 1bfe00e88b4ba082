package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/berth-k8s/berth/internal/forecast/admission"
)

func isEphemeral(v corev1.Volume) bool {
	return v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil
}

// addEphemeralClaims stands in for the ephemeral volume controller. A pod whose
// claim is refused stays Pending.
func (r *Run) addEphemeralClaims(p *pod) {
	for _, v := range p.Spec.Volumes {
		if isEphemeral(v) {
			p.unclaimed = append(p.unclaimed, v)
		}
	}
	if !r.claim(p) {
		r.unclaimed = append(r.unclaimed, p)
	}
}

// claim reports whether the pod now has all its claims.
func (r *Run) claim(p *pod) bool {
	for ; len(p.unclaimed) > 0; p.unclaimed = p.unclaimed[1:] {
		v := &p.unclaimed[0]
		claim, denial := admission.Claim(r.sim.snap, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: p.Namespace, Name: ephemeral.VolumeClaimName(p.Pod, v), UID: p.UID + types.UID(v.Name),
				OwnerReferences: []metav1.OwnerReference{{Kind: "Pod", Name: p.Name, UID: p.UID, Controller: new(true)}},
			},
			Spec: v.Ephemeral.VolumeClaimTemplate.Spec,
		})
		// A pod that is only made again takes over its forerunner's share of a quota.
		if denial == nil && p.tracker != nil {
			denial = r.ledger.Charge(claim)
		}
		if p.denial = denial; denial != nil {
			return false
		}
		r.sim.scheduler.AddClaim(claim)
	}
	return true
}

// releaseEphemeralClaims gives the quota of a pod that has gone to those waiting.
func (r *Run) releaseEphemeralClaims(p *pod) {
	for _, v := range p.Spec.Volumes {
		if !isEphemeral(v) || slices.ContainsFunc(p.unclaimed, func(u corev1.Volume) bool { return u.Name == v.Name }) {
			continue
		}
		if claim := r.sim.scheduler.Claim(p.Namespace, ephemeral.VolumeClaimName(p.Pod, &v)); claim != nil {
			r.ledger.Release(claim)
		}
	}
	r.unclaimed = slices.DeleteFunc(r.unclaimed, func(waiting *pod) bool { return waiting.state != pending || r.claim(waiting) })
}
