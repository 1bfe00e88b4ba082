// Package record is how a release is stored: its inventory and state in a
// ConfigMap, and each revision's manifests in Secrets. It touches no other
// object, and decides nothing about a change.
package record

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/nodelabel"
	"github.com/berth-k8s/berth/internal/result"
)

// Record is a release's inventory and state. It is a stored format: a field may
// be added, but none may change its meaning. Anyone who can read ConfigMaps can
// read it, so nothing in it may come from a Secret's value.
type Record struct {
	// Revisions are oldest first. Each has its manifests stored in Secrets.
	Revisions []result.Revision `json:"revisions"`
	// Inventory lists every object that berth may have made and not yet deleted.
	Inventory []Item `json:"inventory"`
	// NodeLabels names the objects of that kind whose labels may be on nodes. Each
	// node has its own record of them.
	NodeLabels []string `json:"nodeLabels,omitempty"`
	// RestoredLabels holds the earlier values that it has put back on nodes.
	RestoredLabels nodelabel.Restored `json:"restoredLabels,omitempty"`
	// Deleting is set once a delete has begun.
	Deleting bool  `json:"deleting,omitempty"`
	Hooks    Hooks `json:"hooks,omitzero"`
	// TestsDue is set from an apply --test until the tests have passed.
	TestsDue bool `json:"testsDue,omitempty"`
	// Rollout is set while the current revision has batches and is not ready.
	Rollout *Rollout `json:"rollout,omitempty"`
	// Gates are how those of the newest rollout stand. Their queries are in its manifests.
	Gates []result.Gate `json:"gates,omitempty"`
	// Stuck holds the workloads that the current revision found already stuck, each
	// with the state of the revision under which that happened.
	Stuck map[string]result.State `json:"stuck,omitempty"`
	// Sources is what each file of the last input held.
	Sources map[string]manifest.Holds `json:"sources,omitempty"`
	// Helm is set if the release was taken over from Helm.
	Helm *Takeover `json:"helm,omitempty"`

	// head is the ConfigMap as last read or written, and nil if there is none.
	head *corev1.ConfigMap
}

// Item is one object of the inventory.
type Item struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// UID is empty from just before the object is created until the record is next saved.
	UID types.UID `json:"uid,omitempty"`
	// Fields is cluster.FieldsDigest of the object after the newest revision was applied to it.
	Fields string `json:"fields,omitempty"`
	// Kept marks what has left the manifests and was spared, and Key a Secret that may be the only key to data.
	Kept bool `json:"kept,omitempty"`
	Key  bool `json:"key,omitempty"`
	Provenance
	// FromHelm marks an imported object that berth has not yet written.
	FromHelm bool `json:"fromHelm,omitempty"`
}

// ItemOf names an object.
func ItemOf(u *unstructured.Unstructured) Item {
	return Item{APIVersion: u.GetAPIVersion(), Kind: u.GetKind(), Namespace: u.GetNamespace(), Name: u.GetName(), UID: u.GetUID()}
}

// AppliedItem names an object that the newest revision has been applied to.
func AppliedItem(u *unstructured.Unstructured) Item {
	applied := ItemOf(u)
	applied.Fields = cluster.FieldsDigest(u)
	return applied
}

// GroupVersionKind returns the object's kind.
func (i Item) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(i.APIVersion, i.Kind)
}

// ID returns the object's identity.
func (i Item) ID() manifest.ID {
	return manifest.ID{Group: i.GroupVersionKind().Group, Kind: i.Kind, Namespace: i.Namespace, Name: i.Name}
}

// Stub returns an object that has the item's identity, and nothing else.
func (i Item) Stub() *unstructured.Unstructured {
	stub := &unstructured.Unstructured{}
	stub.SetGroupVersionKind(i.GroupVersionKind())
	stub.SetNamespace(i.Namespace)
	stub.SetName(i.Name)
	stub.SetUID(i.UID)
	return stub
}

// Exists reports whether the record is stored.
func (r *Record) Exists() bool { return r.head != nil }

// Version changes whenever the record does.
func (r *Record) Version() string {
	if r.head == nil {
		return ""
	}
	return r.head.ResourceVersion
}

// Items indexes the inventory.
func (r *Record) Items() map[manifest.ID]Item {
	items := make(map[manifest.ID]Item, len(r.Inventory))
	for _, i := range r.Inventory {
		items[i.ID()] = i
	}
	return items
}

// Current returns the newest revision, or nil if there is none.
func (r *Record) Current() *result.Revision {
	if len(r.Revisions) == 0 {
		return nil
	}
	return &r.Revisions[len(r.Revisions)-1]
}

// Revision returns nil if the record does not keep that one.
func (r *Record) Revision(number int) *result.Revision {
	return r.Newest(func(v result.Revision) bool { return v.Number == number })
}

// LastReady returns nil if no revision was ever ready.
func (r *Record) LastReady() *result.Revision {
	return r.Newest(func(v result.Revision) bool { return v.State == result.Ready })
}

// Newest returns the last revision that matches, or nil.
func (r *Record) Newest(matches func(result.Revision) bool) *result.Revision {
	for i, v := range slices.Backward(r.Revisions) {
		if matches(v) {
			return &r.Revisions[i]
		}
	}
	return nil
}

// NextNumber returns the number that a new revision gets.
func (r *Record) NextNumber() int {
	if current := r.Current(); current != nil {
		return current.Number + 1
	}
	return 1
}

// validate catches a record that decodes but cannot be what berth wrote.
func (r *Record) validate() error {
	if len(r.Revisions) == 0 && !r.Deleting {
		return errors.New("it lists no revision")
	}
	for i, v := range r.Revisions {
		if v.Number < 1 || i > 0 && v.Number <= r.Revisions[i-1].Number {
			return errors.New("its revisions are out of order")
		}
	}
	for _, i := range r.Inventory {
		if i.APIVersion == "" || i.Kind == "" || i.Name == "" {
			return errors.New("its inventory has an incomplete entry")
		}
	}
	return r.Rollout.validate(r)
}

// Clone returns a copy that shares no memory that a run changes.
func (r *Record) Clone() *Record {
	clone, rest := &Record{head: r.head}, *r
	rest.Inventory = nil
	// By way of the stored form, so that no field can be forgotten. It has no value that fails.
	text, err := json.Marshal(&rest)
	utilruntime.Must(errors.Join(err, kjson.Unmarshal(text, clone)))
	// The items are most of a record, and hold plain values.
	clone.Inventory = slices.Clone(r.Inventory)
	return clone
}

// ReadyBefore returns the last ready revision below number. One that was
// applied and never waited for will do if none is known to have been ready.
func (r *Record) ReadyBefore(number int) *result.Revision {
	last := func(state result.State) *result.Revision {
		return r.Newest(func(v result.Revision) bool { return v.Number < number && v.State == state && v.Applied })
	}
	return cmp.Or(last(result.Ready), last(result.Superseded))
}

// Summary says how the release stands, without naming it.
func (r *Record) Summary() result.Summary {
	var summary result.Summary
	if v := r.Current(); v != nil {
		summary = result.Summary{Revision: v.Number, State: v.State, Updated: v.Time, Objects: v.Objects, Message: v.Message, Origin: v.Origin}
	}
	if r.Deleting {
		summary.State, summary.Message = result.Progressing, "being deleted"
	}
	return summary
}

// Hooks is how far the hooks of the current revision, or of a delete,
// have got. It is part of the record, and is saved before each hook is created.
type Hooks struct {
	// Pending are the events still to finish, in order.
	Pending []string `json:"pending,omitempty"`
	// Started names the first event's hooks so far. All but the last have succeeded.
	Started []string `json:"started,omitempty"`
	// Succeeded is set once the last has too, and only their deletion is left.
	Succeeded bool `json:"succeeded,omitempty"`
}

// Owes reports whether the event has hooks that have yet to finish.
func (p Hooks) Owes(event string) bool { return slices.Contains(p.Pending, event) }

// Takeover says in the record that the release was Helm's. A takeover writes
// the record, then retires Helm's, and only then touches an object. So whenever
// it is cut off, one of the two records lists every object.
type Takeover struct {
	// Newest is the UID of Helm's newest record at the import.
	Newest types.UID `json:"newest"`
	// Revision is the highest number that Helm used.
	Revision int `json:"revision,omitempty"`
	// Retired is set once Helm can see none of its records.
	Retired bool `json:"retired,omitempty"`
}
