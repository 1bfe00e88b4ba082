// Package admission does to a new pod what the API server's default admission
// plugins do, with their own code wherever that is exported. It uses no
// network, and so calls no webhook.
package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	podutil "k8s.io/kubernetes/pkg/api/pod"
	"k8s.io/kubernetes/pkg/apis/core"
	coreconversion "k8s.io/kubernetes/pkg/apis/core/v1"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/kubernetes/pkg/apis/core/validation"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"

	"github.com/berth-k8s/berth/internal/snapshot"
)

// Denial is the API server's refusal to create something.
type Denial struct {
	Message string
	// Field is the field of the pod's spec to blame, if there is one.
	Field string
	// Unsure is set if the snapshot may lack the object that would let it in.
	Unsure bool
	// ServiceAccount names the account that is missing, if that is the cause.
	ServiceAccount string
	// Quota, if one is exceeded, has its usage at that moment, and Wanted is
	// what the refused object would add.
	Quota  *corev1.ResourceQuota
	Wanted corev1.ResourceList
	// Demanding holds the quotas that count a request or a limit which some
	// container does not give.
	Demanding []*corev1.ResourceQuota
}

func denyf(field, format string, args ...any) *Denial {
	return &Denial{Field: field, Message: fmt.Sprintf(format, args...)}
}

// Pod returns the pod as the server would store it. With a denial it returns
// the pod as far as it got. Quotas depend on the moment, and are a Ledger's job.
func Pod(ctx context.Context, snap *snapshot.Snapshot, submitted *corev1.Pod) (*corev1.Pod, *Denial) {
	pod := submitted.DeepCopy()
	coreconversion.SetObjectDefaults_Pod(pod)
	for _, admit := range []func(*snapshot.Snapshot, *corev1.Pod) *Denial{liveNamespace, serviceAccount, priority, runtimeClass} {
		if denial := admit(snap, pod); denial != nil {
			return pod, denial
		}
	}
	tolerateDevices(snap, pod)

	// Conversions between a type's own versions cannot fail.
	internal, stored := &core.Pod{}, &corev1.Pod{}
	utilruntime.Must(coreconversion.Convert_v1_Pod_To_core_Pod(pod, internal, nil))
	ranges := inNamespace(snap.LimitRanges, pod.Namespace)
	for _, limits := range ranges {
		utilruntime.Must(limitranger.PodMutateLimitFunc(limits, internal))
	}
	podregistry.Strategy.PrepareForCreate(ctx, internal)
	utilruntime.Must(coreconversion.Convert_core_Pod_To_v1_Pod(internal, stored, nil))

	if denial := validate(internal); denial != nil {
		return stored, denial
	}
	for _, limits := range ranges {
		if err := limitranger.PodValidateLimitFunc(limits, internal); err != nil {
			return stored, denyf("containers", "LimitRange %s: %v", limits.Name, err)
		}
	}
	return stored, podSecurity(snap, stored)
}

// validate looks only at what defaults and admission alter, which is how a
// valid template comes to make an invalid pod.
func validate(pod *core.Pod) *Denial {
	altered := []string{".resources", ".affinity", ".topologySpreadConstraints", ".hostPort"}
	options := podutil.GetValidationOptionsFromPodSpecAndMeta(&pod.Spec, nil, &pod.ObjectMeta, nil)
	options.ResourceIsPod = true
	for _, err := range validation.ValidatePodCreate(pod, options) {
		if slices.ContainsFunc(altered, func(part string) bool { return strings.Contains(err.Field, part) }) {
			field := strings.FieldsFunc(err.Field, func(r rune) bool { return r == '.' || r == '[' })[1]
			return denyf(field, "the pod is invalid: %v", err)
		}
	}
	return nil
}

func liveNamespace(snap *snapshot.Snapshot, pod *corev1.Pod) *Denial {
	if ns, ok := named(snap.Namespaces, "", pod.Namespace); ok && ns.Status.Phase == corev1.NamespaceTerminating {
		return denyf("", "namespace %s is being terminated", ns.Name)
	}
	return nil
}

func serviceAccount(snap *snapshot.Snapshot, pod *corev1.Pod) *Denial {
	name := pod.Spec.ServiceAccountName
	// A controller gives every namespace its default account.
	if name == "" || name == "default" || !snap.KnownIn(snapshot.ServiceAccount, pod.Namespace) {
		return nil
	}
	if _, ok := named(snap.ServiceAccounts, pod.Namespace, name); ok {
		return nil
	}
	denial := denyf("serviceAccountName", "serviceaccount %q not found", name)
	denial.ServiceAccount = name
	return denial
}

// tolerateDevices mirrors the ExtendedResourceToleration plugin, which is off by
// default and on in GKE and EKS. Their kubelets' versions give them away.
func tolerateDevices(snap *snapshot.Snapshot, pod *corev1.Pod) {
	managed := func(n *corev1.Node) bool {
		version := n.Status.NodeInfo.KubeletVersion
		return strings.Contains(version, "-gke.") || strings.Contains(version, "-eks-")
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Requests)) {
			if corehelper.IsExtendedResourceName(name) && slices.ContainsFunc(snap.Nodes, managed) {
				corehelper.AddOrUpdateTolerationInPodSpec(&pod.Spec, &corev1.Toleration{
					Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule,
				})
			}
		}
	}
}

// Claim returns a new claim as the server would store it.
func Claim(snap *snapshot.Snapshot, submitted *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, *Denial) {
	claim := submitted.DeepCopy()
	coreconversion.SetObjectDefaults_PersistentVolumeClaim(claim)
	if claim.Spec.StorageClassName == nil && !metav1.HasAnnotation(claim.ObjectMeta, corev1.BetaStorageClassAnnotation) {
		claim.Spec.StorageClassName = defaultStorageClass(snap)
	}
	internal := &core.PersistentVolumeClaim{}
	utilruntime.Must(coreconversion.Convert_v1_PersistentVolumeClaim_To_core_PersistentVolumeClaim(claim, internal, nil))
	for _, limits := range inNamespace(snap.LimitRanges, claim.Namespace) {
		if err := limitranger.PersistentVolumeClaimValidateLimitFunc(limits, internal); err != nil {
			return claim, denyf("", "claim %s: LimitRange %s: %v", claim.Name, limits.Name, err)
		}
	}
	return claim, nil
}

func named[T metav1.Object](objects []T, namespace, name string) (found T, ok bool) {
	for _, o := range objects {
		if o.GetName() == name && o.GetNamespace() == namespace {
			return o, true
		}
	}
	return found, false
}

func inNamespace[T metav1.Object](objects []T, namespace string) []T {
	var kept []T
	for _, o := range objects {
		if o.GetNamespace() == namespace {
			kept = append(kept, o)
		}
	}
	return kept
}
