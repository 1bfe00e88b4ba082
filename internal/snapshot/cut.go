package snapshot

import (
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Every cut function builds a new object from the fields that it names, so that
// a field nobody has considered stays out of a snapshot. A struct is kept whole
// only if it holds nothing but names, selectors, numbers and switches.

// keptAnnotations are those that the scheduler, a controller, admission or an
// autoscaler reads. Any other may hold anything, a whole manifest included.
var keptAnnotations = sets.New(
	"api-approved.kubernetes.io",
	"berth.dev/node-labels",
	"berth.dev/steps",
	"cluster-autoscaler.kubernetes.io/safe-to-evict",
	"cluster.x-k8s.io/owner-name",
	"controller.kubernetes.io/pod-deletion-cost",
	"deployment.kubernetes.io/desired-replicas",
	"deployment.kubernetes.io/max-replicas",
	"deployment.kubernetes.io/revision",
	"deprecated.daemonset.template.generation",
	"karpenter.sh/do-not-disrupt",
	"kubernetes.io/config.mirror",
	"openshift.io/node-selector",
	"pv.kubernetes.io/bind-completed",
	"pv.kubernetes.io/bound-by-controller",
	"pv.kubernetes.io/migrated-to",
	"pv.kubernetes.io/provisioned-by",
	"scheduler.alpha.kubernetes.io/defaultTolerations",
	"scheduler.alpha.kubernetes.io/node-selector",
	"storage.alpha.kubernetes.io/migrated-plugins",
	"storageclass.beta.kubernetes.io/is-default-class",
	"storageclass.kubernetes.io/is-default-class",
	"volume.beta.kubernetes.io/storage-class",
	"volume.beta.kubernetes.io/storage-provisioner",
	"volume.kubernetes.io/selected-node",
	"volume.kubernetes.io/storage-provisioner",
	restartedAt,
)

var keptAnnotationPrefixes = []string{corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix, "sandbox.berth.dev/"}

func cutMeta(m *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: m.Name, Namespace: m.Namespace, UID: m.UID, ResourceVersion: m.ResourceVersion, Generation: m.Generation,
		CreationTimestamp: m.CreationTimestamp, DeletionTimestamp: m.DeletionTimestamp,
		DeletionGracePeriodSeconds: m.DeletionGracePeriodSeconds,
		Labels:                     m.Labels, Annotations: KeptAnnotations(m.Annotations), OwnerReferences: m.OwnerReferences, Finalizers: m.Finalizers,
	}
}

// KeptAnnotations returns those of an object's own that a snapshot holds.
func KeptAnnotations(annotations map[string]string) (kept map[string]string) {
	for key, value := range annotations {
		if isKeptAnnotation(key) && (!sizesSidecar(key) || isQuantity(value)) {
			kept = withEntry(kept, key, value)
		}
	}
	return kept
}

func isKeptAnnotation(key string) bool {
	isPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return keptAnnotations.Has(key) || IsInjectionSwitch(key) || slices.ContainsFunc(keptAnnotationPrefixes, isPrefix)
}

// IsInjectionSwitch spots the annotations that turn a sidecar on or off, or may size it.
func IsInjectionSwitch(key string) bool {
	return strings.HasSuffix(key, "/inject") || key == "vault.hashicorp.com/agent-inject" || key == "consul.hashicorp.com/connect-inject" || key == "dapr.io/enabled" ||
		sizesSidecar(key)
}

// sizesSidecar spots keys like sidecar.istio.io/proxyCPU. It is a guess, so only a quantity is kept under one.
func sizesSidecar(key string) bool {
	_, name, _ := strings.Cut(key, "/")
	has := func(word string) bool { return strings.Contains(name, word) }
	return (has("proxy") || has("sidecar") || has("agent")) && (has("cpu") || has("CPU") || has("-memory") || has("Memory") || strings.HasSuffix(name, "-mem"))
}

func isQuantity(text string) bool {
	_, err := resource.ParseQuantity(text)
	return err == nil
}

// cutEach cuts a list's items, and drops those for which cut returns nil.
func cutEach[T any](items []T, cut func(*T) *T) []T {
	var kept []T
	for i := range items {
		if item := cut(&items[i]); item != nil {
			kept = append(kept, *item)
		}
	}
	return kept
}

func cutToName(o *metav1.PartialObjectMetadata) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name}}
}

func cutNode(n *corev1.Node) *corev1.Node {
	info := n.Status.NodeInfo
	return &corev1.Node{
		ObjectMeta: cutMeta(&n.ObjectMeta),
		Spec: corev1.NodeSpec{
			Unschedulable: n.Spec.Unschedulable, Taints: n.Spec.Taints, PodPreemptionPolicy: n.Spec.PodPreemptionPolicy,
		},
		Status: corev1.NodeStatus{
			Capacity: n.Status.Capacity, Allocatable: n.Status.Allocatable,
			Images: n.Status.Images, DeclaredFeatures: n.Status.DeclaredFeatures,
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: info.KubeletVersion, OperatingSystem: info.OperatingSystem, Architecture: info.Architecture,
			},
			Conditions: cutEach(n.Status.Conditions, func(c *corev1.NodeCondition) *corev1.NodeCondition {
				return &corev1.NodeCondition{Type: c.Type, Status: c.Status, Reason: c.Reason}
			}),
		},
	}
}

func cutNamespace(n *corev1.Namespace) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: cutMeta(&n.ObjectMeta), Status: corev1.NamespaceStatus{Phase: n.Status.Phase}}
}

// cutService keeps the selector, by which the scheduler spreads pods by default.
func cutService(s *corev1.Service) *corev1.Service {
	kept := &corev1.Service{
		ObjectMeta: cutMeta(&s.ObjectMeta),
		Spec:       corev1.ServiceSpec{Type: s.Spec.Type, Selector: s.Spec.Selector, Ports: s.Spec.Ports},
	}
	if s.Spec.ClusterIP == corev1.ClusterIPNone {
		kept.Spec.ClusterIP = corev1.ClusterIPNone
	}
	return kept
}

func cutServiceAccount(a *corev1.ServiceAccount) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: cutMeta(&a.ObjectMeta), AutomountServiceAccountToken: a.AutomountServiceAccountToken, ImagePullSecrets: a.ImagePullSecrets}
}

func cutLimitRange(r *corev1.LimitRange) *corev1.LimitRange {
	return &corev1.LimitRange{ObjectMeta: cutMeta(&r.ObjectMeta), Spec: r.Spec}
}

func cutQuota(q *corev1.ResourceQuota) *corev1.ResourceQuota {
	return &corev1.ResourceQuota{ObjectMeta: cutMeta(&q.ObjectMeta), Spec: q.Spec, Status: q.Status}
}

func cutBudget(b *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	kept := &policyv1.PodDisruptionBudget{ObjectMeta: cutMeta(&b.ObjectMeta), Spec: b.Spec, Status: b.Status}
	kept.Status.Conditions = cutEach(b.Status.Conditions, func(c *metav1.Condition) *metav1.Condition {
		return &metav1.Condition{Type: c.Type, Status: c.Status, Reason: c.Reason, LastTransitionTime: c.LastTransitionTime}
	})
	return kept
}

// cutHPA drops the metrics, whose selectors can hold whole queries.
func cutHPA(h *autoscalingv2.HorizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: cutMeta(&h.ObjectMeta),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: h.Spec.ScaleTargetRef, MinReplicas: h.Spec.MinReplicas, MaxReplicas: h.Spec.MaxReplicas,
		},
		Status: autoscalingv2.HorizontalPodAutoscalerStatus{
			CurrentReplicas: h.Status.CurrentReplicas, DesiredReplicas: h.Status.DesiredReplicas,
		},
	}
}

func cutPriorityClass(c *schedulingv1.PriorityClass) *schedulingv1.PriorityClass {
	return &schedulingv1.PriorityClass{
		ObjectMeta: cutMeta(&c.ObjectMeta), Value: c.Value, GlobalDefault: c.GlobalDefault, PreemptionPolicy: c.PreemptionPolicy,
	}
}

func cutRuntimeClass(c *nodev1.RuntimeClass) *nodev1.RuntimeClass {
	return &nodev1.RuntimeClass{ObjectMeta: cutMeta(&c.ObjectMeta), Handler: c.Handler, Overhead: c.Overhead, Scheduling: c.Scheduling}
}

// cutCRD keeps the schemas, for checking custom resources offline, and drops
// the conversion webhook's address.
func cutCRD(c *apiextensionsv1.CustomResourceDefinition) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: cutMeta(&c.ObjectMeta),
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: c.Spec.Group, Names: c.Spec.Names, Scope: c.Spec.Scope, Versions: c.Spec.Versions,
			PreserveUnknownFields: c.Spec.PreserveUnknownFields,
		},
	}
}

func cutWebhooks(c *admissionregistrationv1.MutatingWebhookConfiguration) *admissionregistrationv1.MutatingWebhookConfiguration {
	return &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: cutMeta(&c.ObjectMeta),
		Webhooks: cutEach(c.Webhooks, func(w *admissionregistrationv1.MutatingWebhook) *admissionregistrationv1.MutatingWebhook {
			return &admissionregistrationv1.MutatingWebhook{
				Name: w.Name, Rules: w.Rules, NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector,
				MatchConditions: SenderConditions(w.MatchConditions), FailurePolicy: w.FailurePolicy, SideEffects: w.SideEffects,
			}
		}),
	}
}

func cutNodePool(p *NodePool) *NodePool {
	return &NodePool{ObjectMeta: cutMeta(&p.ObjectMeta), Spec: p.Spec, Status: p.Status}
}
