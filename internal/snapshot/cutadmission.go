package snapshot

import (
	"regexp"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type (
	// ValidatingPolicy is a shorter name.
	ValidatingPolicy = admissionregistrationv1.ValidatingAdmissionPolicy
	// ValidatingBinding is a shorter name.
	ValidatingBinding = admissionregistrationv1.ValidatingAdmissionPolicyBinding
	// MutatingPolicy is a shorter name.
	MutatingPolicy = admissionregistrationv1.MutatingAdmissionPolicy
	// MutatingBinding is a shorter name.
	MutatingBinding = admissionregistrationv1.MutatingAdmissionPolicyBinding
)

// VerticalAutoscaler is the part of a VerticalPodAutoscaler (autoscaling.k8s.io/v1)
// that says what it gives a new pod.
type VerticalAutoscaler struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		TargetRef struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"targetRef"`
		UpdatePolicy struct {
			UpdateMode string `json:"updateMode,omitempty"`
		} `json:"updatePolicy,omitzero"`
		ResourcePolicy struct {
			ContainerPolicies []ContainerPolicy `json:"containerPolicies,omitempty"`
		} `json:"resourcePolicy,omitzero"`
	} `json:"spec"`
	Status struct {
		Recommendation struct {
			ContainerRecommendations []struct {
				ContainerName string              `json:"containerName"`
				Target        corev1.ResourceList `json:"target"`
			} `json:"containerRecommendations,omitempty"`
		} `json:"recommendation,omitzero"`
	} `json:"status"`
}

// ContainerPolicy bounds what a VerticalPodAutoscaler does to one container, or to "*".
type ContainerPolicy struct {
	ContainerName       string                `json:"containerName"`
	Mode                string                `json:"mode,omitempty"`
	MinAllowed          corev1.ResourceList   `json:"minAllowed,omitempty"`
	MaxAllowed          corev1.ResourceList   `json:"maxAllowed,omitempty"`
	ControlledResources []corev1.ResourceName `json:"controlledResources,omitzero"`
	ControlledValues    string                `json:"controlledValues,omitempty"`
}

func cutVerticalAutoscaler(v *VerticalAutoscaler) *VerticalAutoscaler {
	return &VerticalAutoscaler{ObjectMeta: cutMeta(&v.ObjectMeta), Spec: v.Spec, Status: v.Status}
}

func cutValidatingWebhooks(c *admissionregistrationv1.ValidatingWebhookConfiguration) *admissionregistrationv1.ValidatingWebhookConfiguration {
	return &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: cutMeta(&c.ObjectMeta),
		Webhooks: cutEach(c.Webhooks, func(w *admissionregistrationv1.ValidatingWebhook) *admissionregistrationv1.ValidatingWebhook {
			return &admissionregistrationv1.ValidatingWebhook{
				Name: w.Name, Rules: w.Rules, NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, MatchConditions: SenderConditions(w.MatchConditions),
			}
		}),
	}
}

var readsSender = regexp.MustCompile(`userInfo|dryRun|\bauthorizer\.`)

// SenderConditions returns those of a webhook's match conditions that can tell a dry run from a controller's request.
func SenderConditions(all []admissionregistrationv1.MatchCondition) []admissionregistrationv1.MatchCondition {
	return cutEach(all, func(c *admissionregistrationv1.MatchCondition) *admissionregistrationv1.MatchCondition {
		if readsSender.MatchString(c.Expression) {
			return c
		}
		return nil
	})
}

// A policy is kept whole, since each of its expressions can decide a request.

func cutValidatingPolicy(p *ValidatingPolicy) *ValidatingPolicy {
	return &ValidatingPolicy{ObjectMeta: cutMeta(&p.ObjectMeta), Spec: p.Spec}
}

func cutValidatingBinding(b *ValidatingBinding) *ValidatingBinding {
	return &ValidatingBinding{ObjectMeta: cutMeta(&b.ObjectMeta), Spec: b.Spec}
}

func cutMutatingPolicy(p *MutatingPolicy) *MutatingPolicy {
	return &MutatingPolicy{ObjectMeta: cutMeta(&p.ObjectMeta), Spec: p.Spec}
}

func cutMutatingBinding(b *MutatingBinding) *MutatingBinding {
	return &MutatingBinding{ObjectMeta: cutMeta(&b.ObjectMeta), Spec: b.Spec}
}

func cutDeviceClass(c *resourcev1.DeviceClass) *resourcev1.DeviceClass {
	return &resourcev1.DeviceClass{ObjectMeta: cutMeta(&c.ObjectMeta), Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: c.Spec.ExtendedResourceName}}
}
