package overlay

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/injection"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Doubts say what admission that berth cannot run may do to a change's objects.
type Doubts []objectDoubts

type objectDoubts struct {
	id manifest.ID
	injection.Doubts
}

// Of returns those of what pods refer to, and of their namespace with its quotas and limit ranges.
func (all Doubts) Of(namespace string, spec *corev1.PodSpec) (doubts injection.Doubts) {
	refs := manifest.PodReferences(namespace, spec, nil)
	for _, d := range all {
		if d.id == manifest.NamespaceID(namespace) || d.id.Namespace == namespace && Restricts(d.id.GroupKind()) ||
			slices.ContainsFunc(refs, func(ref manifest.Reference) bool { return ref.Target == d.id }) {
			doubts.Add(d.Doubts)
		}
	}
	return doubts
}

// admit has the policies alter an object that is written over the live one, which may be nil.
// A manifest with a UID is what the server made of it in a dry run.
func (a *Applied) admit(o *manifest.Object, fresh, live metav1.Object) {
	kind := o.GroupKind()
	if o.GetUID() != "" || !injection.HasAdmission(a.Snapshot) ||
		!slices.Contains([]string{corev1.GroupName, nodev1.GroupName, schedulingv1.GroupName, storagev1.GroupName}, kind.Group) {
		return
	}
	switch fresh := fresh.(type) {
	case *corev1.PersistentVolume:
		if live != nil {
			return
		}
	case *corev1.PersistentVolumeClaim:
		if live != nil {
			return
		}
		// The default class is given first.
		defaulted, _ := admission.Claim(a.Snapshot, fresh)
		*fresh = *defaulted
	}
	if doubts := injection.StoreObject(a.ctx, a.Snapshot, kind, fresh, live); doubts != (injection.Doubts{}) {
		a.Doubts = append(a.Doubts, objectDoubts{o.ID(), doubts})
	}
}

// NewNamespaces returns those of a change that a cluster lacks. Where admission may alter
// it, that includes the one that apply makes for objects whose namespace has no manifest.
func NewNamespaces(cluster *snapshot.Snapshot, objects []*manifest.Object) (found []*manifest.Object) {
	seen := map[string]bool{"": true}
	for _, n := range cluster.Namespaces {
		seen[n.Name] = true
	}
	for _, o := range objects {
		if o.GroupKind() == manifest.Namespace && !seen[o.GetName()] {
			seen[o.GetName()], found = true, append(found, o)
		}
	}
	if !cluster.Known(snapshot.Namespace) || !injection.HasAdmission(cluster) {
		return found
	}
	for _, o := range objects {
		if name := o.GetNamespace(); !seen[name] {
			bare := map[string]any{"apiVersion": "v1", "kind": manifest.Namespace.Kind, "metadata": map[string]any{"name": name}}
			seen[name], found = true, append(found, manifest.New(bare, nil))
		}
	}
	return found
}
