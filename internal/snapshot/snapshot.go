// Package snapshot holds a cluster's state as a value: what the scheduler, the
// controllers and admission read, and no secrets. It reads and writes snapshot
// files, and uses no network.
package snapshot

import (
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Snapshot is a cluster at one moment. Whether it came from a cluster, a dump
// or a snapshot file, its objects are cut down in the same way, defaulted, and
// sorted by namespace and name.
//
// The objects share memory with each other: copy one before changing it.
type Snapshot struct {
	// ServerVersion is the API server's, such as v1.34.2. A dump has none.
	ServerVersion string
	// Taken is when the cluster was read. It is zero for a dump.
	Taken time.Time
	// Salt keys the digests of pod templates.
	Salt []byte
	// Gaps holds the kinds whose slice may lack objects that the cluster has.
	Gaps map[Kind]Gap
	// UnmarkedStandIns is set for a file from before the medium StandIn, in which
	// an emptyDir may be a volume of another kind.
	UnmarkedStandIns bool
	// Additions is for MergeTemplate. It is nil if no workload came with its managed fields.
	Additions map[string]func() *Additions

	Nodes      []*corev1.Node
	Namespaces []*corev1.Namespace
	Pods       []*corev1.Pod

	Deployments            []*appsv1.Deployment
	ReplicaSets            []*appsv1.ReplicaSet
	StatefulSets           []*appsv1.StatefulSet
	DaemonSets             []*appsv1.DaemonSet
	ControllerRevisions    []*appsv1.ControllerRevision
	ReplicationControllers []*corev1.ReplicationController
	Jobs                   []*batchv1.Job
	CronJobs               []*batchv1.CronJob

	Services                 []*corev1.Service
	ServiceAccounts          []*corev1.ServiceAccount
	LimitRanges              []*corev1.LimitRange
	ResourceQuotas           []*corev1.ResourceQuota
	PodDisruptionBudgets     []*policyv1.PodDisruptionBudget
	HorizontalPodAutoscalers []*autoscalingv2.HorizontalPodAutoscaler
	PriorityClasses          []*schedulingv1.PriorityClass
	RuntimeClasses           []*nodev1.RuntimeClass

	PersistentVolumes      []*corev1.PersistentVolume
	PersistentVolumeClaims []*corev1.PersistentVolumeClaim
	StorageClasses         []*storagev1.StorageClass
	CSINodes               []*storagev1.CSINode
	CSIDrivers             []*storagev1.CSIDriver
	CSIStorageCapacities   []*storagev1.CSIStorageCapacity
	VolumeAttachments      []*storagev1.VolumeAttachment

	// ConfigMaps and Secrets have a namespace and a name, and nothing else.
	ConfigMaps []*metav1.PartialObjectMetadata
	Secrets    []*metav1.PartialObjectMetadata

	CRDs []*apiextensionsv1.CustomResourceDefinition
	// The webhooks keep what they match, and not where they are served.
	MutatingWebhooks   []*admissionregistrationv1.MutatingWebhookConfiguration
	ValidatingWebhooks []*admissionregistrationv1.ValidatingWebhookConfiguration
	ValidatingPolicies []*ValidatingPolicy
	ValidatingBindings []*ValidatingBinding
	MutatingPolicies   []*MutatingPolicy
	MutatingBindings   []*MutatingBinding
	// Parameters are objects that policies read, a whole namespace among them. They may hold anything, so no file has them.
	Parameters []*unstructured.Unstructured
	// Reader, if not nil, is who read the cluster and so sends the dry runs. No file has it.
	Reader *authenticationv1.UserInfo

	VerticalAutoscalers []*VerticalAutoscaler
	DeviceClasses       []*resourcev1.DeviceClass
	NodePools           []*NodePool
	ScaledObjects       []*ScaledObject
	// NodeGroups are those that Cluster Autoscaler reports, if it could be read.
	NodeGroups []NodeGroup
	// Custom is nil unless AnyCustomResource was read from a live cluster.
	Custom *Custom
}

// Kind names one of a snapshot's slices by its objects' kind.
type Kind string

// The kinds that a snapshot holds.
const (
	Node                         Kind = "Node"
	Namespace                    Kind = "Namespace"
	Pod                          Kind = "Pod"
	Deployment                   Kind = "Deployment"
	ReplicaSet                   Kind = "ReplicaSet"
	StatefulSet                  Kind = "StatefulSet"
	DaemonSet                    Kind = "DaemonSet"
	ControllerRevision           Kind = "ControllerRevision"
	ReplicationController        Kind = "ReplicationController"
	Job                          Kind = "Job"
	CronJob                      Kind = "CronJob"
	Service                      Kind = "Service"
	ServiceAccount               Kind = "ServiceAccount"
	LimitRange                   Kind = "LimitRange"
	ResourceQuota                Kind = "ResourceQuota"
	PodDisruptionBudget          Kind = "PodDisruptionBudget"
	HorizontalPodAutoscaler      Kind = "HorizontalPodAutoscaler"
	PriorityClass                Kind = "PriorityClass"
	RuntimeClass                 Kind = "RuntimeClass"
	PersistentVolume             Kind = "PersistentVolume"
	PersistentVolumeClaim        Kind = "PersistentVolumeClaim"
	StorageClass                 Kind = "StorageClass"
	CSINode                      Kind = "CSINode"
	CSIDriver                    Kind = "CSIDriver"
	CSIStorageCapacity           Kind = "CSIStorageCapacity"
	VolumeAttachment             Kind = "VolumeAttachment"
	ConfigMap                    Kind = "ConfigMap"
	Secret                       Kind = "Secret"
	CustomResourceDefinition     Kind = "CustomResourceDefinition"
	MutatingWebhookConfiguration Kind = "MutatingWebhookConfiguration"
	KarpenterNodePool            Kind = "NodePool"
	KEDAScaledObject             Kind = "ScaledObject"

	ValidatingWebhookConfiguration   Kind = "ValidatingWebhookConfiguration"
	ValidatingAdmissionPolicy        Kind = "ValidatingAdmissionPolicy"
	ValidatingAdmissionPolicyBinding Kind = "ValidatingAdmissionPolicyBinding"
	MutatingAdmissionPolicy          Kind = "MutatingAdmissionPolicy"
	MutatingAdmissionPolicyBinding   Kind = "MutatingAdmissionPolicyBinding"
	VerticalPodAutoscaler            Kind = "VerticalPodAutoscaler"
	DeviceClass                      Kind = "DeviceClass"
)

// Gap says why a kind's objects are not all known.
type Gap struct {
	Reason GapReason `json:"reason"`
	// Namespaces are those in which the kind could be read all the same.
	Namespaces []string `json:"namespaces,omitempty"`
}

// GapReason is the cause of a Gap.
type GapReason string

// The causes of a gap.
const (
	// Forbidden means that the server refused to list the kind.
	Forbidden GapReason = "forbidden"
	// NotInDump means that a dump holds no object of the kind. A dump does not
	// say whether none exist or none were asked for.
	NotInDump GapReason = "not-in-dump"
	// NotRead means that the kind was not asked for.
	NotRead GapReason = "not-read"
)

// Known reports whether the snapshot holds every object of the kind, so that
// an empty slice means that none exist.
func (s *Snapshot) Known(kind Kind) bool {
	_, gap := s.Gaps[kind]
	return !gap
}

// KnownIn is Known for one namespace.
func (s *Snapshot) KnownIn(kind Kind, namespace string) bool {
	return s.Known(kind) || slices.Contains(s.Gaps[kind].Namespaces, namespace)
}

// NamespaceNamed returns a namespace, or for one that the snapshot lacks what a new one would be.
func (s *Snapshot) NamespaceNamed(name string) *corev1.Namespace {
	if i := slices.IndexFunc(s.Namespaces, func(n *corev1.Namespace) bool { return n.Name == name }); i >= 0 {
		return s.Namespaces[i]
	}
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}}
}

// NodePool is the part of Karpenter's NodePool (karpenter.sh/v1) that says
// which nodes it can make.
type NodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Template struct {
			Metadata struct {
				Labels map[string]string `json:"labels,omitempty"`
			} `json:"metadata"`
			Spec struct {
				Requirements []corev1.NodeSelectorRequirement `json:"requirements,omitempty"`
				Taints       []corev1.Taint                   `json:"taints,omitempty"`
				NodeClassRef struct {
					Group string `json:"group"`
				} `json:"nodeClassRef,omitzero"`
			} `json:"spec"`
		} `json:"template"`
		// Limits bound the total resources of the pool's nodes.
		Limits corev1.ResourceList `json:"limits,omitempty"`
		// Replicas is set on a static pool, which does not grow for pending pods.
		Replicas *int64 `json:"replicas,omitempty"`
	} `json:"spec"`
	Status struct {
		// Resources is the total of the pool's present nodes.
		Resources corev1.ResourceList `json:"resources,omitempty"`
	} `json:"status"`
}
