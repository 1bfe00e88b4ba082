package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/injection"
	"github.com/berth-k8s/berth/internal/manifest"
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

// EphemeralClaim is the claim that is made for a pod's volume, or nil if that is not ephemeral.
func EphemeralClaim(p *corev1.Pod, v *corev1.Volume) *corev1.PersistentVolumeClaim {
	if !isEphemeral(*v) {
		return nil
	}
	template := v.Ephemeral.VolumeClaimTemplate
	return &corev1.PersistentVolumeClaim{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: p.Namespace, Name: ephemeral.VolumeClaimName(p, v), Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: p.Name, UID: p.UID, Controller: new(true)}},
	}}
}

// admitClaim is the call of a kind's controller to create a volume's claim. The tracker may be nil.
func (r *Run) admitClaim(t *tracker, kind, volume string, wanted *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, *admission.Denial) {
	request := injection.ClaimRequest{Cluster: r.sim.stages[r.stage].Cluster, Final: r.sim.snap, For: kind, Claim: wanted}
	if t != nil {
		request.DryRun = t.Dependents.Claims[volume]
	}
	claim, denial, doubts := r.sim.injection.AdmitClaim(r.sim.ctx, request)
	if t != nil {
		t.doubts.Add(doubts)
	}
	return claim, denial
}

// claim reports whether the pod now has all its claims.
func (r *Run) claim(p *pod) bool {
	for ; len(p.unclaimed) > 0; p.unclaimed = p.unclaimed[1:] {
		v := &p.unclaimed[0]
		claim, denial := r.admitClaim(p.tracker, manifest.Pod.Kind, v.Name, EphemeralClaim(p.Pod, v))
		claim.UID = p.UID + types.UID(v.Name)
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
