package scheduler

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/snapshot"
)

// storage stands in for the volume controller and the provisioners, which the
// VolumeBinding plugin waits for.
type storage struct {
	claims, volumes cache.Indexer
	classes         map[string]*storagev1.StorageClass
	// unclaimed names the snapshot's volumes that a claim might still take.
	unclaimed []string
	// attached names the volumes that are attached to a node now, and attaching
	// the drivers that say their volumes must be.
	attached, attaching sets.Set[string]
	// early holds the snapshot's claims that are provisioned with no pod to go by, and
	// rng, if not nil, picks where. places caches a class's choices.
	early  []*corev1.PersistentVolumeClaim
	rng    *rand.Rand
	places map[string][][]corev1.TopologySelectorTerm
}

func newStorage(stores informers.SharedInformerFactory, snap *snapshot.Snapshot) storage {
	st := storage{
		claims:   stores.Core().V1().PersistentVolumeClaims().Informer().GetIndexer(),
		volumes:  stores.Core().V1().PersistentVolumes().Informer().GetIndexer(),
		classes:  map[string]*storagev1.StorageClass{},
		places:   map[string][][]corev1.TopologySelectorTerm{},
		attached: sets.New[string](), attaching: sets.New[string](),
	}
	for _, class := range snap.StorageClasses {
		st.classes[class.Name] = class
	}
	for _, pv := range snap.PersistentVolumes {
		if pv.Status.Phase != corev1.VolumeBound {
			st.unclaimed = append(st.unclaimed, pv.Name)
		}
	}
	for _, attachment := range snap.VolumeAttachments {
		st.attached.Insert(ptr.Deref(attachment.Spec.Source.PersistentVolumeName, ""))
	}
	for _, driver := range snap.CSIDrivers {
		if ptr.Deref(driver.Spec.AttachRequired, true) {
			st.attaching.Insert(driver.Name)
		}
	}
	return st
}

// lookup returns nil if the store has no such key.
func lookup[T any](store cache.Indexer, key string) *T {
	// An indexer's GetByKey never fails.
	object, _, _ := store.GetByKey(key)
	typed, _ := object.(*T)
	return typed
}

// put stores an object until the next Reset. An indexer refuses only objects
// with no metadata.
func (s *Scheduler) put(store cache.Indexer, object runtime.Object) {
	before, existed, err := store.Get(object)
	utilruntime.Must(err)
	utilruntime.Must(store.Add(object))
	s.undo = append(s.undo, func() {
		if existed {
			utilruntime.Must(store.Add(before))
		} else {
			utilruntime.Must(store.Delete(object))
		}
	})
}

// ClaimNames returns the names of the claims that a pod mounts.
func ClaimNames(pod *corev1.Pod) []string {
	var claims []string
	for i := range pod.Spec.Volumes {
		switch v := &pod.Spec.Volumes[i]; {
		case v.PersistentVolumeClaim != nil:
			claims = append(claims, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			claims = append(claims, ephemeral.VolumeClaimName(pod, v))
		}
	}
	return claims
}

// Claim returns a claim as it is now, or nil if there is none.
func (s *Scheduler) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return lookup[corev1.PersistentVolumeClaim](s.storage.claims, namespace+"/"+name)
}

// AddClaim creates a claim, and binds it if the volume controller would do so
// without waiting for a pod.
func (s *Scheduler) AddClaim(claim *corev1.PersistentVolumeClaim) {
	s.put(s.storage.claims, claim)
	if claim.Spec.VolumeName != "" {
		pv := lookup[corev1.PersistentVolume](s.storage.volumes, claim.Spec.VolumeName)
		bound := metav1.HasAnnotation(claim.ObjectMeta, volume.AnnBindCompleted)
		if pv != nil && !bound && (pv.Spec.ClaimRef == nil && satisfies(pv, claim) || volume.IsVolumeBoundToClaim(pv, claim)) {
			s.bindVolume(claim, pv)
		}
		return
	}
	class := s.storage.classes[volume.GetPersistentVolumeClaimClass(claim)]
	waits := class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	if pv := s.matchingVolume(claim, nil, waits); pv != nil {
		s.bindVolume(claim, pv)
	} else if !waits && class != nil && class.Provisioner != volume.NotSupportedProvisioner {
		s.bindVolume(claim, s.provision(claim, s.immediateTopology(claim, class)))
	}
}

// bindClaims gives a volume to each of a pod's claims that waited for it.
func (s *Scheduler) bindClaims(pod *corev1.Pod, node *corev1.Node) {
	for _, name := range ClaimNames(pod) {
		claim := s.Claim(pod.Namespace, name)
		if claim == nil || claim.Spec.VolumeName != "" {
			continue
		}
		pv := s.matchingVolume(claim, node, true)
		if pv == nil {
			pv = s.provision(claim, s.topologyOf(claim, node))
		}
		s.bindVolume(claim, pv)
	}
}

func (s *Scheduler) matchingVolume(claim *corev1.PersistentVolumeClaim, node *corev1.Node, waits bool) *corev1.PersistentVolume {
	var candidates []*corev1.PersistentVolume
	for _, name := range s.storage.unclaimed {
		if pv := lookup[corev1.PersistentVolume](s.storage.volumes, name); volume.CheckAccessModes(claim, pv) {
			candidates = append(candidates, pv)
		}
	}
	// A claim whose selector does not parse matches nothing.
	pv, _ := volume.FindMatchingVolume(claim, candidates, node, nil, waits, true)
	return pv
}

func (s *Scheduler) bindVolume(claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume) {
	claim, pv = claim.DeepCopy(), pv.DeepCopy()
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	claim.Spec.VolumeName = pv.Name
	pv.Status.Phase, claim.Status.Phase = corev1.VolumeBound, corev1.ClaimBound
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnBindCompleted, "yes")
	s.put(s.storage.claims, claim)
	s.put(s.storage.volumes, pv)
}

// topologyOf returns where a volume made for a pod on this node can be used: by
// the keys that its driver registered there, or else in the node's zone.
func (s *Scheduler) topologyOf(claim *corev1.PersistentVolumeClaim, node *corev1.Node) []corev1.TopologySelectorTerm {
	keys, _ := s.topologyKeys(s.storage.classes[volume.GetPersistentVolumeClaimClass(claim)], node)
	var term corev1.TopologySelectorTerm
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		if slices.Contains(keys, key) {
			term.MatchLabelExpressions = append(term.MatchLabelExpressions,
				corev1.TopologySelectorLabelRequirement{Key: key, Values: []string{node.Labels[key]}})
		}
	}
	if len(term.MatchLabelExpressions) == 0 {
		return nil
	}
	return []corev1.TopologySelectorTerm{term}
}

func provisionedName(claim *corev1.PersistentVolumeClaim) string {
	return "pvc-" + cmp.Or(string(claim.UID), claim.Namespace+"."+claim.Name)
}

func (s *Scheduler) provision(claim *corev1.PersistentVolumeClaim, topologies []corev1.TopologySelectorTerm) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: provisionedName(claim)},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes,
			StorageClassName: volume.GetPersistentVolumeClaimClass(claim), VolumeMode: claim.Spec.VolumeMode,
		},
	}
	// The driver decides whether it attaches, and how many a node takes.
	if class := s.storage.classes[pv.Spec.StorageClassName]; class != nil {
		pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: class.Provisioner, VolumeHandle: pv.Name}
	}
	var terms []corev1.NodeSelectorTerm
	for _, topology := range topologies {
		var term corev1.NodeSelectorTerm
		for _, label := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions,
				corev1.NodeSelectorRequirement{Key: label.Key, Operator: corev1.NodeSelectorOpIn, Values: label.Values})
		}
		terms = append(terms, term)
	}
	if len(terms) > 0 {
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
	}
	return pv
}

// AttachedElsewhere returns a ReadWriteOnce claim of a bound pod's, and a node
// other than the pod's to which its volume is attached. The scheduler overlooks
// this, and the pod then waits for the volume.
func (s *Scheduler) AttachedElsewhere(pod *corev1.Pod, running func(*corev1.Pod) bool) (claim string, holder *corev1.Pod) {
	for _, name := range ClaimNames(pod) {
		c := s.Claim(pod.Namespace, name)
		if c == nil || !s.storage.isExclusive(c.Spec.VolumeName) {
			continue
		}
		for _, n := range s.nodes.list {
			if n.full.Node().Name == pod.Spec.NodeName || n.full.PVCRefCounts[pod.Namespace+"/"+name] == 0 {
				continue
			}
			for _, r := range n.residents {
				if other := r.info.Pod; other.Namespace == pod.Namespace && slices.Contains(ClaimNames(other), name) && running(other) {
					return name, other
				}
			}
		}
	}
	return "", nil
}

// isExclusive reports whether a volume is known to attach to one node at a time.
func (st storage) isExclusive(name string) bool {
	pv := lookup[corev1.PersistentVolume](st.volumes, name)
	if pv == nil || slices.Contains(pv.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(pv.Spec.AccessModes, corev1.ReadOnlyMany) {
		return false
	}
	return st.attached.Has(name) || pv.Spec.CSI != nil && st.attaching.Has(pv.Spec.CSI.Driver)
}
