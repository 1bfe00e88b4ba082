package snapshot

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The annotations by which people overrule a ScaledObject's bounds. That which pauses
// scaling in is not among them: its HPA enforces maxReplicas whatever its behavior.
const (
	KEDAPaused          = "autoscaling.keda.sh/paused"
	KEDAPausedReplicas  = "autoscaling.keda.sh/paused-replicas"
	KEDAPausedScaleOut  = "autoscaling.keda.sh/paused-scale-out"
	KEDAForceActivation = "autoscaling.keda.sh/force-activation"
)

// ScaledObject is the part of KEDA's (keda.sh/v1alpha1) that bounds a workload's
// replicas. Its triggers can hold queries and credentials.
type ScaledObject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		ScaleTargetRef struct {
			APIVersion string `json:"apiVersion,omitempty"`
			Kind       string `json:"kind,omitempty"`
			Name       string `json:"name"`
		} `json:"scaleTargetRef"`
		MinReplicaCount  *int32 `json:"minReplicaCount,omitempty"`
		MaxReplicaCount  *int32 `json:"maxReplicaCount,omitempty"`
		IdleReplicaCount *int32 `json:"idleReplicaCount,omitempty"`
	} `json:"spec"`
}

// Overrides returns those of its annotations that overrule its bounds.
func (o *ScaledObject) Overrides() (found map[string]string) {
	for _, key := range []string{KEDAPaused, KEDAPausedReplicas, KEDAPausedScaleOut, KEDAForceActivation} {
		if value, given := o.Annotations[key]; given {
			found = withEntry(found, key, value)
		}
	}
	return found
}

func cutScaledObject(o *ScaledObject) *ScaledObject {
	kept := &ScaledObject{ObjectMeta: cutMeta(&o.ObjectMeta), Spec: o.Spec}
	kept.Annotations = o.Overrides()
	return kept
}
