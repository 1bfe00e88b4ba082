package kubelet

import (
	"context"
	"hash/crc32"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/volume"
	corev1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
)

const (
	defaultClass           = "standard"
	defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
	provisioner            = "sandbox.berth.dev"
)

// createDefaultClass leaves a cluster alone that has classes of its own.
func (s *simulator) createDefaultClass(ctx context.Context) error {
	classes := s.client.StorageV1().StorageClasses()
	existing, err := classes.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil || len(existing.Items) > 0 || s.opts.NoDefaultClass {
		return err
	}
	_, err = classes.Create(ctx, &storagev1.StorageClass{
		ObjectMeta:           metav1.ObjectMeta{Name: defaultClass, Annotations: map[string]string{defaultClassAnnotation: "true"}},
		Provisioner:          provisioner,
		VolumeBindingMode:    new(storagev1.VolumeBindingWaitForFirstConsumer),
		AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{})
	return ignoreExists(err)
}

// syncClaim stands in for every external provisioner. Binding is left to the
// real volume controller.
func (s *simulator) syncClaim(ctx context.Context, name cache.ObjectName) (time.Duration, error) {
	claim, err := s.informers.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
	switch {
	case err != nil || claim.DeletionTimestamp != nil:
		return 0, err
	case claim.Status.Phase == corev1.ClaimBound:
		return 0, s.expand(ctx, claim)
	case claim.Spec.VolumeName == "" && metav1.HasAnnotation(claim.ObjectMeta, volume.AnnStorageProvisioner):
		// The controller sets that annotation once it wants a volume: at once,
		// or when the scheduler has chosen a node.
		return 0, s.provision(ctx, claim)
	}
	return 0, nil
}

func (s *simulator) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	class, err := s.client.StorageV1().StorageClasses().Get(ctx, volume.GetPersistentVolumeClaimClass(claim), metav1.GetOptions{})
	if err != nil {
		return err
	}
	nodes, err := s.informers.Core().V1().Nodes().Lister().List(labels.Everything())
	if err != nil {
		return err
	}
	driver := claim.Annotations[volume.AnnStorageProvisioner]
	name := "pvc-" + string(claim.UID)
	meta := metav1.ObjectMeta{Name: name, Annotations: map[string]string{volume.AnnDynamicallyProvisioned: driver}}
	if len(validation.IsDNS1123Subdomain(driver)) > 0 {
		driver = provisioner
	}
	_, err = s.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: meta,
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name}},
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			VolumeAttributesClassName:     claim.Spec.VolumeAttributesClassName,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			NodeAffinity:                  zoneAffinity(claim, class, nodes),
		},
	}, metav1.CreateOptions{})
	return ignoreExists(err)
}

// zoneAffinity ties a volume to one zone, as a cloud's disk is: that of the
// chosen node, or else any that the class allows. A volume that many nodes can
// mount is taken for a network file system, which is everywhere.
func zoneAffinity(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, nodes []*corev1.Node) *corev1.VolumeNodeAffinity {
	if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany) {
		return nil
	}
	selected := claim.Annotations[volume.AnnSelectedNode]
	var zones []string
	for _, node := range nodes {
		allowed := selected == "" && corev1helper.MatchTopologySelectorTerms(class.AllowedTopologies, node.Labels)
		if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" && (node.Name == selected || allowed) {
			zones = append(zones, zone)
		}
	}
	if len(zones) == 0 {
		return nil
	}
	slices.Sort(zones)
	zones = slices.Compact(zones)
	zone := zones[crc32.ChecksumIEEE([]byte(claim.Name))%uint32(len(zones))]
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
		},
	}}}}
}

func (s *simulator) expand(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	wanted := corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()}
	if wanted.Storage().Cmp(*claim.Status.Capacity.Storage()) <= 0 {
		return nil
	}
	volumes := s.client.CoreV1().PersistentVolumes()
	pv, err := volumes.Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pv.Spec.Capacity = wanted
	if _, err := volumes.Update(ctx, pv, metav1.UpdateOptions{}); err != nil {
		return err
	}
	claim = claim.DeepCopy()
	claim.Status.Capacity = wanted
	_, err = s.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

// syncVolume deletes a provisioned volume whose claim has gone, if its policy says so.
func (s *simulator) syncVolume(ctx context.Context, name cache.ObjectName) (time.Duration, error) {
	pv, err := s.informers.Core().V1().PersistentVolumes().Lister().Get(name.Name)
	if err != nil || pv.DeletionTimestamp != nil || pv.Status.Phase != corev1.VolumeReleased ||
		pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete ||
		!metav1.HasAnnotation(pv.ObjectMeta, volume.AnnDynamicallyProvisioned) {
		return 0, err
	}
	return 0, s.client.CoreV1().PersistentVolumes().Delete(ctx, pv.Name, *metav1.NewRVDeletionPrecondition(pv.ResourceVersion))
}
