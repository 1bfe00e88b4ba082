package snapshot

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	admissiondefaults "k8s.io/kubernetes/pkg/apis/admissionregistration/v1"
	appsdefaults "k8s.io/kubernetes/pkg/apis/apps/v1"
	batchdefaults "k8s.io/kubernetes/pkg/apis/batch/v1"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	schedulingdefaults "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	storagedefaults "k8s.io/kubernetes/pkg/apis/storage/v1"
	"k8s.io/utils/lru"
)

const saltBytes = 32

var defaults = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	register := runtime.NewSchemeBuilder(
		coredefaults.RegisterDefaults, appsdefaults.RegisterDefaults, batchdefaults.RegisterDefaults,
		schedulingdefaults.RegisterDefaults, storagedefaults.RegisterDefaults, admissiondefaults.RegisterDefaults,
	)
	utilruntime.Must(register.AddToScheme(scheme))
	return scheme
})

// Default gives an object the API server's defaults, as a snapshot's objects have.
func Default(o runtime.Object) { defaults().Default(o) }

// Builder makes a snapshot from objects as they arrive. It cuts each down at
// once, so that a large cluster is never in memory whole. It is safe for
// concurrent use.
type Builder struct {
	// stored is set when the objects come from a snapshot file. Their templates
	// are cut down already, so the digests that they carry must stand.
	stored bool
	shared sharedParts
	// commons holds, by its JSON, what the latest workloads' pods have in common.
	commons *lru.Cache

	mu       sync.Mutex
	snapshot *Snapshot
}

// NewBuilder starts an empty snapshot with a fresh salt.
func NewBuilder() *Builder {
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // documented never to fail
	return &Builder{commons: lru.New(recentCommons), snapshot: &Snapshot{Salt: salt, Gaps: map[Kind]Gap{}}}
}

// FromObjects makes a snapshot, with no gaps, of a cluster that holds just
// these typed or unstructured objects. It leaves them as they are.
func FromObjects(objects ...runtime.Object) (*Snapshot, error) {
	b := NewBuilder()
	for _, o := range objects {
		if err := b.Add(o.DeepCopyObject()); err != nil {
			return nil, err
		}
	}
	return b.Finish(), nil
}

// Add takes over a typed or unstructured object, which the caller may no longer
// use. Kinds that a snapshot does not hold are passed over.
func (b *Builder) Add(o runtime.Object) error {
	switch o := o.(type) {
	case runtime.Unstructured:
		u := unstructured.Unstructured{Object: o.UnstructuredContent()}
		data, err := json.Marshal(u.Object)
		if err != nil {
			return fmt.Errorf("%s/%s: %w", u.GetKind(), u.GetName(), err)
		}
		return b.addJSON(u.GroupVersionKind(), data)
	case *corev1.ConfigMap:
		b.noteAutoscalerStatus(o)
		return b.add(shelfByKind[ConfigMap], &metav1.PartialObjectMetadata{ObjectMeta: o.ObjectMeta})
	case *corev1.Secret:
		return b.add(shelfByKind[Secret], &metav1.PartialObjectMetadata{ObjectMeta: o.ObjectMeta})
	case *metav1.PartialObjectMetadata:
		if kind := Kind(o.Kind); kind == ConfigMap || kind == Secret {
			return b.add(shelfByKind[kind], o)
		}
	case Object:
		if sh := shelfByType[reflect.TypeOf(o)]; sh != nil {
			return b.add(sh, o)
		}
	}
	return nil
}

func (b *Builder) addJSON(gvk schema.GroupVersionKind, data []byte) error {
	if b.stored && gvk.Kind == podSetKind {
		return b.addPodSet(data)
	}
	sh := shelfFor(gvk)
	if sh == nil {
		return nil
	}
	if sh.Kind == Pod && !b.stored {
		if pod := b.decodeReplica(data); pod != nil {
			b.shelve(sh, pod)
			return nil
		}
	}
	o := sh.empty()
	if err := utiljson.Unmarshal(data, o); err != nil {
		// Decoding may have stopped short of the name.
		var named struct{ Metadata struct{ Name string } }
		_ = json.Unmarshal(data, &named)
		return fmt.Errorf("%s/%s: %w", sh.Kind, named.Metadata.Name, err)
	}
	if sh.Kind == ConfigMap && o.GetName() == AutoscalerStatusName {
		var status corev1.ConfigMap
		if utiljson.Unmarshal(data, &status) == nil {
			b.noteAutoscalerStatus(&status)
		}
	}
	return b.add(sh, o)
}

func (b *Builder) add(sh *shelf, o Object) error {
	if o.GetName() == "" {
		return fmt.Errorf("a %s has no name", sh.Kind)
	}
	o = b.prepare(sh, o)
	if pod, ok := o.(*corev1.Pod); ok {
		ensureUID(pod)
	}
	b.shelve(sh, o)
	return nil
}

// ensureUID makes up for exports that strip it, since the scheduler tells pods apart by UID.
func ensureUID(pod *corev1.Pod) {
	if pod.UID == "" {
		pod.UID = types.UID(pod.Namespace + "." + pod.Name)
	}
}

// prepare returns the object as a snapshot holds it.
func (b *Builder) prepare(sh *shelf, o Object) Object {
	if sh.Namespaced && o.GetNamespace() == "" {
		o.SetNamespace(metav1.NamespaceDefault)
	}
	if typed, ok := o.(runtime.Object); ok {
		Default(typed)
	}
	digest, managers := o.GetAnnotations()[DigestAnnotation], o.GetAnnotations()[managersAnnotation]
	whole := o
	o = sh.cut(whole)
	if !b.stored {
		digest, managers = b.snapshot.digest(TemplateOf(whole)), encodeManagers(watchedFields(o, whole.GetManagedFields()), whole.GetManagedFields())
		b.noteAdditions(whole)
	}
	o.GetObjectKind().SetGroupVersionKind(sh.GroupVersion().WithKind(string(sh.Kind)))
	if digest != "" {
		o.SetAnnotations(withEntry(o.GetAnnotations(), DigestAnnotation, digest))
	}
	if managers != "" {
		o.SetAnnotations(withEntry(o.GetAnnotations(), managersAnnotation, managers))
	}
	if pod, ok := o.(*corev1.Pod); ok {
		b.shared.share(pod)
	}
	return o
}

func (b *Builder) shelve(sh *shelf, o Object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	sh.add(b.snapshot, o)
}

// SetGap records that a kind's objects are not all known.
func (b *Builder) SetGap(kind Kind, gap Gap) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.snapshot.Gaps[kind] = gap
}

// Finish returns the snapshot. The builder may not be used afterwards.
func (b *Builder) Finish() *Snapshot {
	for _, sh := range shelves {
		sh.sort(b.snapshot)
	}
	return b.snapshot
}

func withEntry(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}
