package twin

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// recordPrefixes start the names of berth's and Helm's release records. Without
// their data, they would read as damaged.
var recordPrefixes = []string{"berth.", "sh.helm.release."}

// dropUnrunnable leaves out what has no use without its backend or its data,
// and what the new control plane makes for itself.
func (t *Twin) dropUnrunnable() {
	s := t.s
	s.MutatingWebhooks, s.ValidatingWebhooks, s.NodePools, s.VerticalAutoscalers, s.ScaledObjects = nil, nil, nil, nil, nil
	// A policy would refuse the cut-down pods, or miss its parameters.
	s.ValidatingPolicies, s.ValidatingBindings, s.MutatingPolicies, s.MutatingBindings = nil, nil, nil, nil
	isRecord := func(o *metav1.PartialObjectMetadata) bool {
		return slices.ContainsFunc(recordPrefixes, func(prefix string) bool { return strings.HasPrefix(o.Name, prefix) })
	}
	s.ConfigMaps = slices.DeleteFunc(s.ConfigMaps, isRecord)
	s.Secrets = slices.DeleteFunc(s.Secrets, isRecord)
	s.Services = slices.DeleteFunc(s.Services, func(service *corev1.Service) bool {
		isAPI := service.Namespace == metav1.NamespaceDefault && service.Name == "kubernetes"
		return isAPI || service.Spec.Type == corev1.ServiceTypeExternalName
	})

	// A Deployment whose ReplicaSet is missing makes its pods anew.
	deployments, replicaSets := names(s.Deployments), names(s.ReplicaSets)
	s.Pods = slices.DeleteFunc(s.Pods, func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOf(pod)
		if owner == nil || owner.Kind != string(snapshot.ReplicaSet) || replicaSets.Has(name{pod.Namespace, owner.Name}) {
			return false
		}
		deployment := strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		return deployments.Has(name{pod.Namespace, deployment})
	})
}

type name struct{ namespace, name string }

func names[T metav1.Object](objects []T) sets.Set[name] {
	set := sets.New[name]()
	for _, o := range objects {
		set.Insert(name{o.GetNamespace(), o.GetName()})
	}
	return set
}

// addImplied adds what a partial dump leaves out, but its pods show to exist.
func (t *Twin) addImplied() {
	s := t.s
	seen := map[snapshot.Kind]sets.Set[name]{
		snapshot.Namespace: names(s.Namespaces), snapshot.ServiceAccount: names(s.ServiceAccounts),
		snapshot.ConfigMap: names(s.ConfigMaps), snapshot.Secret: names(s.Secrets), snapshot.PriorityClass: names(s.PriorityClasses),
	}
	lacks := func(kind snapshot.Kind, namespace, objectName string) (metav1.ObjectMeta, bool) {
		key := name{namespace, objectName}
		// An object's namespace exists, whatever the snapshot says.
		if objectName == "" || seen[kind].Has(key) || kind != snapshot.Namespace && s.KnownIn(kind, namespace) {
			return metav1.ObjectMeta{}, false
		}
		seen[kind].Insert(key)
		return metav1.ObjectMeta{Namespace: namespace, Name: objectName}, true
	}
	named := map[schema.GroupKind]*[]*metav1.PartialObjectMetadata{manifest.ConfigMap: &s.ConfigMaps, manifest.Secret: &s.Secrets}
	for _, pod := range s.Pods {
		if meta, ok := lacks(snapshot.ServiceAccount, pod.Namespace, pod.Spec.ServiceAccountName); ok {
			s.ServiceAccounts = append(s.ServiceAccounts, &corev1.ServiceAccount{ObjectMeta: meta})
		}
		if meta, ok := lacks(snapshot.PriorityClass, "", pod.Spec.PriorityClassName); ok && pod.Spec.Priority != nil {
			s.PriorityClasses = append(s.PriorityClasses,
				&schedulingv1.PriorityClass{ObjectMeta: meta, Value: *pod.Spec.Priority, PreemptionPolicy: pod.Spec.PreemptionPolicy})
		}
		for _, ref := range manifest.PodReferences(pod.Namespace, &pod.Spec, nil) {
			list := named[ref.Target.GroupKind()]
			if list == nil || pod.Status.Phase != corev1.PodRunning {
				continue
			}
			if meta, ok := lacks(snapshot.Kind(ref.Target.Kind), pod.Namespace, ref.Target.Name); ok {
				*list = append(*list, &metav1.PartialObjectMetadata{ObjectMeta: meta})
			}
		}
	}
	for _, object := range t.objects() {
		if meta, ok := lacks(snapshot.Namespace, "", object.GetNamespace()); ok {
			s.Namespaces = append(s.Namespaces, &corev1.Namespace{ObjectMeta: meta})
		}
	}
}
