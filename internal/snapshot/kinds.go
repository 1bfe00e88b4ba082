package snapshot

import (
	"cmp"
	"reflect"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is a pointer to any of the types in a snapshot's slices.
type Object interface {
	metav1.Object
	GetObjectKind() schema.ObjectKind
}

// Resource says where an API server keeps one of a snapshot's kinds.
type Resource struct {
	schema.GroupVersionResource
	Kind       Kind
	Namespaced bool
}

// IsKept reports whether the version is the one that a snapshot keeps the kind in.
func (r Resource) IsKept() bool { return shelfByKind[r.Kind].Version == r.Version }

// Resources lists every kind that a snapshot holds.
func Resources() []Resource {
	resources := make([]Resource, len(shelves))
	for i, sh := range shelves {
		resources[i] = sh.Resource
	}
	return resources
}

// Objects returns the snapshot's objects of one kind.
func (s *Snapshot) Objects(kind Kind) []Object {
	if sh := shelfByKind[kind]; sh != nil {
		return sh.objects(s)
	}
	return nil
}

// A shelf ties a kind to its slice, so that the rest of the package can treat
// all kinds alike.
type shelf struct {
	Resource
	empty   func() Object
	cut     func(Object) Object
	add     func(*Snapshot, Object)
	sort    func(*Snapshot)
	objects func(*Snapshot) []Object
}

const (
	clusterScoped = false
	namespaced    = true
)

var (
	core      = corev1.SchemeGroupVersion
	apps      = appsv1.SchemeGroupVersion
	storage   = storagev1.SchemeGroupVersion
	admission = admissionregistrationv1.SchemeGroupVersion
	vertical  = schema.GroupVersion{Group: "autoscaling.k8s.io", Version: "v1"}
	karpenter = schema.GroupVersion{Group: "karpenter.sh", Version: "v1"}
	keda      = schema.GroupVersion{Group: "keda.sh", Version: "v1alpha1"}
)

var shelves = []*shelf{
	newShelf(Node, core.WithResource("nodes"), clusterScoped, cutNode,
		func(s *Snapshot) *[]*corev1.Node { return &s.Nodes }),
	newShelf(Namespace, core.WithResource("namespaces"), clusterScoped, cutNamespace,
		func(s *Snapshot) *[]*corev1.Namespace { return &s.Namespaces }),
	newShelf(Pod, core.WithResource("pods"), namespaced, cutPod,
		func(s *Snapshot) *[]*corev1.Pod { return &s.Pods }),
	newShelf(Deployment, apps.WithResource("deployments"), namespaced, cutDeployment,
		func(s *Snapshot) *[]*appsv1.Deployment { return &s.Deployments }),
	newShelf(ReplicaSet, apps.WithResource("replicasets"), namespaced, cutReplicaSet,
		func(s *Snapshot) *[]*appsv1.ReplicaSet { return &s.ReplicaSets }),
	newShelf(StatefulSet, apps.WithResource("statefulsets"), namespaced, cutStatefulSet,
		func(s *Snapshot) *[]*appsv1.StatefulSet { return &s.StatefulSets }),
	newShelf(DaemonSet, apps.WithResource("daemonsets"), namespaced, cutDaemonSet,
		func(s *Snapshot) *[]*appsv1.DaemonSet { return &s.DaemonSets }),
	newShelf(ControllerRevision, apps.WithResource("controllerrevisions"), namespaced, cutRevision,
		func(s *Snapshot) *[]*appsv1.ControllerRevision { return &s.ControllerRevisions }),
	newShelf(ReplicationController, core.WithResource("replicationcontrollers"), namespaced, cutReplicationController,
		func(s *Snapshot) *[]*corev1.ReplicationController { return &s.ReplicationControllers }),
	newShelf(Job, batchv1.SchemeGroupVersion.WithResource("jobs"), namespaced, cutJob,
		func(s *Snapshot) *[]*batchv1.Job { return &s.Jobs }),
	newShelf(CronJob, batchv1.SchemeGroupVersion.WithResource("cronjobs"), namespaced, cutCronJob,
		func(s *Snapshot) *[]*batchv1.CronJob { return &s.CronJobs }),
	newShelf(Service, core.WithResource("services"), namespaced, cutService,
		func(s *Snapshot) *[]*corev1.Service { return &s.Services }),
	newShelf(ServiceAccount, core.WithResource("serviceaccounts"), namespaced, cutServiceAccount,
		func(s *Snapshot) *[]*corev1.ServiceAccount { return &s.ServiceAccounts }),
	newShelf(LimitRange, core.WithResource("limitranges"), namespaced, cutLimitRange,
		func(s *Snapshot) *[]*corev1.LimitRange { return &s.LimitRanges }),
	newShelf(ResourceQuota, core.WithResource("resourcequotas"), namespaced, cutQuota,
		func(s *Snapshot) *[]*corev1.ResourceQuota { return &s.ResourceQuotas }),
	newShelf(PodDisruptionBudget, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), namespaced, cutBudget,
		func(s *Snapshot) *[]*policyv1.PodDisruptionBudget { return &s.PodDisruptionBudgets }),
	newShelf(HorizontalPodAutoscaler, autoscalingv2.SchemeGroupVersion.WithResource("horizontalpodautoscalers"), namespaced, cutHPA,
		func(s *Snapshot) *[]*autoscalingv2.HorizontalPodAutoscaler { return &s.HorizontalPodAutoscalers }),
	newShelf(PriorityClass, schedulingv1.SchemeGroupVersion.WithResource("priorityclasses"), clusterScoped, cutPriorityClass,
		func(s *Snapshot) *[]*schedulingv1.PriorityClass { return &s.PriorityClasses }),
	newShelf(RuntimeClass, nodev1.SchemeGroupVersion.WithResource("runtimeclasses"), clusterScoped, cutRuntimeClass,
		func(s *Snapshot) *[]*nodev1.RuntimeClass { return &s.RuntimeClasses }),
	newShelf(PersistentVolume, core.WithResource("persistentvolumes"), clusterScoped, cutPersistentVolume,
		func(s *Snapshot) *[]*corev1.PersistentVolume { return &s.PersistentVolumes }),
	newShelf(PersistentVolumeClaim, core.WithResource("persistentvolumeclaims"), namespaced, cutClaim,
		func(s *Snapshot) *[]*corev1.PersistentVolumeClaim { return &s.PersistentVolumeClaims }),
	newShelf(StorageClass, storage.WithResource("storageclasses"), clusterScoped, cutStorageClass,
		func(s *Snapshot) *[]*storagev1.StorageClass { return &s.StorageClasses }),
	newShelf(CSINode, storage.WithResource("csinodes"), clusterScoped, cutCSINode,
		func(s *Snapshot) *[]*storagev1.CSINode { return &s.CSINodes }),
	newShelf(CSIDriver, storage.WithResource("csidrivers"), clusterScoped, cutCSIDriver,
		func(s *Snapshot) *[]*storagev1.CSIDriver { return &s.CSIDrivers }),
	newShelf(CSIStorageCapacity, storage.WithResource("csistoragecapacities"), namespaced, cutCapacity,
		func(s *Snapshot) *[]*storagev1.CSIStorageCapacity { return &s.CSIStorageCapacities }),
	newShelf(VolumeAttachment, storage.WithResource("volumeattachments"), clusterScoped, cutAttachment,
		func(s *Snapshot) *[]*storagev1.VolumeAttachment { return &s.VolumeAttachments }),
	newShelf(ConfigMap, core.WithResource("configmaps"), namespaced, cutToName,
		func(s *Snapshot) *[]*metav1.PartialObjectMetadata { return &s.ConfigMaps }),
	newShelf(Secret, core.WithResource("secrets"), namespaced, cutToName,
		func(s *Snapshot) *[]*metav1.PartialObjectMetadata { return &s.Secrets }),
	newShelf(CustomResourceDefinition, apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), clusterScoped, cutCRD,
		func(s *Snapshot) *[]*apiextensionsv1.CustomResourceDefinition { return &s.CRDs }),
	newShelf(MutatingWebhookConfiguration, admission.WithResource("mutatingwebhookconfigurations"), clusterScoped, cutWebhooks,
		func(s *Snapshot) *[]*admissionregistrationv1.MutatingWebhookConfiguration { return &s.MutatingWebhooks }),
	newShelf(ValidatingWebhookConfiguration, admission.WithResource("validatingwebhookconfigurations"), clusterScoped, cutValidatingWebhooks,
		func(s *Snapshot) *[]*admissionregistrationv1.ValidatingWebhookConfiguration {
			return &s.ValidatingWebhooks
		}),
	newShelf(ValidatingAdmissionPolicy, admission.WithResource("validatingadmissionpolicies"), clusterScoped, cutValidatingPolicy,
		func(s *Snapshot) *[]*ValidatingPolicy { return &s.ValidatingPolicies }),
	newShelf(ValidatingAdmissionPolicyBinding, admission.WithResource("validatingadmissionpolicybindings"), clusterScoped, cutValidatingBinding,
		func(s *Snapshot) *[]*ValidatingBinding { return &s.ValidatingBindings }),
	newShelf(MutatingAdmissionPolicy, admission.WithResource("mutatingadmissionpolicies"), clusterScoped, cutMutatingPolicy,
		func(s *Snapshot) *[]*MutatingPolicy { return &s.MutatingPolicies }),
	newShelf(MutatingAdmissionPolicyBinding, admission.WithResource("mutatingadmissionpolicybindings"), clusterScoped, cutMutatingBinding,
		func(s *Snapshot) *[]*MutatingBinding { return &s.MutatingBindings }),
	newShelf(VerticalPodAutoscaler, vertical.WithResource("verticalpodautoscalers"), namespaced, cutVerticalAutoscaler,
		func(s *Snapshot) *[]*VerticalAutoscaler { return &s.VerticalAutoscalers }),
	newShelf(DeviceClass, resourcev1.SchemeGroupVersion.WithResource("deviceclasses"), clusterScoped, cutDeviceClass,
		func(s *Snapshot) *[]*resourcev1.DeviceClass { return &s.DeviceClasses }),
	newShelf(KarpenterNodePool, karpenter.WithResource("nodepools"), clusterScoped, cutNodePool,
		func(s *Snapshot) *[]*NodePool { return &s.NodePools }),
	newShelf(KEDAScaledObject, keda.WithResource("scaledobjects"), namespaced, cutScaledObject,
		func(s *Snapshot) *[]*ScaledObject { return &s.ScaledObjects }),
}

var shelfByKind, shelfByType = indexShelves()

func indexShelves() (map[Kind]*shelf, map[reflect.Type]*shelf) {
	byKind, byType := map[Kind]*shelf{}, map[reflect.Type]*shelf{}
	for _, sh := range shelves {
		byKind[sh.Kind] = sh
		byType[reflect.TypeOf(sh.empty())] = sh
	}
	// This type serves two kinds, so it names neither.
	delete(byType, reflect.TypeFor[*metav1.PartialObjectMetadata]())
	return byKind, byType
}

// shelfFor returns nil for a kind that a snapshot does not hold. It ignores the
// version: the fields that are kept read the same in every served version.
func shelfFor(gvk schema.GroupVersionKind) *shelf {
	if sh := shelfByKind[Kind(gvk.Kind)]; sh != nil && sh.Group == gvk.Group {
		return sh
	}
	return nil
}

func newShelf[T any, P interface {
	*T
	Object
}](kind Kind, resource schema.GroupVersionResource, namespaced bool, cut func(P) P, slice func(*Snapshot) *[]P) *shelf {
	return &shelf{
		Resource: Resource{GroupVersionResource: resource, Kind: kind, Namespaced: namespaced},
		empty:    func() Object { return P(new(T)) },
		cut:      func(o Object) Object { return cut(o.(P)) },
		add:      func(s *Snapshot, o Object) { *slice(s) = append(*slice(s), o.(P)) },
		sort: func(s *Snapshot) {
			slices.SortFunc(*slice(s), func(a, b P) int { return compareObjects(a, b) })
			*slice(s) = slices.CompactFunc(*slice(s), func(a, b P) bool { return compareNames(a, b) == 0 })
		},
		objects: func(s *Snapshot) []Object {
			objects := make([]Object, len(*slice(s)))
			for i, o := range *slice(s) {
				objects[i] = o
			}
			return objects
		},
	}
}

func compareNames(a, b Object) int {
	if order := cmp.Compare(a.GetNamespace(), b.GetNamespace()); order != 0 {
		return order
	}
	return cmp.Compare(a.GetName(), b.GetName())
}

// compareObjects puts the newer first where joined dumps hold an object twice.
func compareObjects(a, b Object) int {
	if order := compareNames(a, b); order != 0 {
		return order
	}
	va, vb := a.GetResourceVersion(), b.GetResourceVersion()
	return cmp.Or(cmp.Compare(len(vb), len(va)), cmp.Compare(vb, va))
}
