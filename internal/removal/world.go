package removal

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/manifest"
)

type object = *unstructured.Unstructured

// world is a request with its indexes, and the verdicts so far.
type world struct {
	Request
	verdicts []Verdict

	// all holds each live object once.
	all      []object
	byID     map[manifest.ID]object
	byUID    map[types.UID]object
	children map[types.UID][]object
	// candidate gives a candidate's index, and written a staying object's write.
	candidate map[manifest.ID]int
	written   map[manifest.ID]Write
	hooks     map[manifest.ID]bool
	// takenBy gives the candidates whose deletion would take an object with them.
	takenBy map[types.UID][]int
	// claims are those of each namespace.
	claims map[string][]object
	// keys are the written Secrets whose workload goes and leaves its data.
	keys map[manifest.ID]bool
	// mounted holds the claims that something which stays uses, once that has been asked.
	mounted map[object]bool
}

func newWorld(request Request) *world {
	w := &world{
		Request: request, verdicts: make([]Verdict, len(request.Candidates)),
		byID: map[manifest.ID]object{}, byUID: map[types.UID]object{}, children: map[types.UID][]object{},
		candidate: map[manifest.ID]int{}, written: map[manifest.ID]Write{}, hooks: map[manifest.ID]bool{},
		takenBy: map[types.UID][]int{}, claims: map[string][]object{}, keys: map[manifest.ID]bool{},
	}
	for i, c := range w.Candidates {
		w.candidate[manifest.IDOf(c.Live)] = i
		w.add(c.Live)
	}
	for _, write := range w.Writes {
		w.written[manifest.IDOf(write.After)] = write
		w.add(write.Live)
	}
	for _, hook := range w.Hooks {
		w.hooks[hook.ID()] = true
	}
	for _, o := range w.Objects {
		if !w.Gone[o.GetUID()] {
			w.add(o)
		}
	}
	for i, c := range w.Candidates {
		dependents, _ := w.dependents(c.Live)
		for _, o := range slices.Concat([]object{c.Live}, dependents, w.contents(c.Live)) {
			w.takenBy[o.GetUID()] = append(w.takenBy[o.GetUID()], i)
		}
	}
	return w
}

func (w *world) add(o object) {
	if o == nil || w.byUID[o.GetUID()] != nil {
		return
	}
	w.all, w.byID[manifest.IDOf(o)], w.byUID[o.GetUID()] = append(w.all, o), o, o
	for _, owner := range o.GetOwnerReferences() {
		w.children[owner.UID] = append(w.children[owner.UID], o)
	}
	if kindOf(o) == manifest.PersistentVolumeClaim {
		w.claims[o.GetNamespace()] = append(w.claims[o.GetNamespace()], o)
	}
}

// inRelease reports whether the object has a write or a verdict of its own.
func (w *world) inRelease(o object) bool {
	_, written := w.written[manifest.IDOf(o)]
	_, judged := w.candidate[manifest.IDOf(o)]
	return written || judged
}

// dependents returns what the garbage collector would delete after the object.
// The release's own objects are returned apart, since each has its own fate.
func (w *world) dependents(root object) (taken []object, own []Detachment) {
	seen := map[types.UID]bool{root.GetUID(): true}
	for queue := []object{root}; len(queue) > 0; queue = queue[1:] {
		for _, child := range w.children[queue[0].GetUID()] {
			switch {
			case w.inRelease(child):
				own = append(own, Detachment{Object: child, Owner: queue[0]})
			case !seen[child.GetUID()]:
				seen[child.GetUID()] = true
				taken, queue = append(taken, child), append(queue, child)
			}
		}
	}
	return taken, own
}

// contents returns what a Namespace or a CRD holds besides the release's own objects.
func (w *world) contents(container object) []object {
	holds := holdsFunc(container)
	if holds == nil {
		return nil
	}
	return filter(w.all, func(o object) bool { return holds(manifest.IDOf(o)) && !w.inRelease(o) })
}

// holdsFunc is nil unless the object is a Namespace or a CRD.
func holdsFunc(container object) func(manifest.ID) bool {
	if kind, isCRD := manifest.New(container.Object, nil).DefinedKind(); isCRD {
		return func(id manifest.ID) bool { return id.GroupKind() == kind }
	}
	if kindOf(container) == manifest.Namespace {
		return func(id manifest.ID) bool { return id.Namespace == container.GetName() }
	}
	return nil
}

// goes reports whether a live object will be gone, as the verdicts stand.
func (w *world) goes(o object) bool {
	return slices.ContainsFunc(w.takenBy[o.GetUID()], func(i int) bool { return w.verdicts[i].Action == Delete }) ||
		o.GetDeletionTimestamp() != nil || !w.inRelease(o) && w.top(o) == nil
}

// top follows controllers upwards as far as they are known. It is nil if one has
// gone, so that the object only waits for the garbage collector.
func (w *world) top(o object) object {
	const maxDepth = 8
	for range maxDepth {
		ref := metav1.GetControllerOfNoCopy(o)
		if ref == nil {
			break
		}
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
		switch owner := w.byUID[ref.UID]; {
		case owner != nil:
			o = owner
		case slices.Contains(workloadKinds, kind) && !slices.Contains(w.Unread, kind) && slices.Contains(workloadKinds, kindOf(o)):
			return nil
		default:
			return o
		}
	}
	return o
}

func kindOf(o object) schema.GroupKind { return o.GroupVersionKind().GroupKind() }

func nameOf(o object) string { return manifest.IDOf(o).String() }

func text(o object, keys ...string) string {
	value, _, _ := unstructured.NestedString(o.Object, keys...)
	return value
}

// entries returns the maps in a list, without copying them.
func entries(content map[string]any, keys ...string) []object {
	value, _, _ := unstructured.NestedFieldNoCopy(content, keys...)
	list, _ := value.([]any)
	var found []object
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			found = append(found, &unstructured.Unstructured{Object: entry})
		}
	}
	return found
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func namesOf(objects []object) []string {
	names := make([]string, len(objects))
	for i, o := range objects {
		names[i] = nameOf(o)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
