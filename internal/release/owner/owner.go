// Package owner says whose an object is: this release's, another's, another
// tool's or nobody's. It marks objects, and finds them by their marks. It only
// reads the cluster, and knows nothing of plans.
package owner

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release/record"
)

// The labels that mark each object with its release. They are never put in a
// selector or a pod template.
const (
	NameLabel      = "berth.dev/release"
	NamespaceLabel = "berth.dev/release-namespace"
)

// Labels are those two.
var Labels = []string{NameLabel, NamespaceLabel}

func selector(t record.Target) string {
	return NameLabel + "=" + t.Name + "," + NamespaceLabel + "=" + t.Namespace
}

// Marked reports whether the object carries this release's labels.
func Marked(t record.Target, live metav1.Object) bool {
	labels := live.GetLabels()
	return t.Name != "" && labels[NameLabel] == t.Name && labels[NamespaceLabel] == t.Namespace
}

// Neighbours reads other releases' inventories, each once.
type Neighbours struct {
	Client *cluster.Client

	mutex       sync.Mutex
	inventories map[record.Store]map[manifest.ID]record.Item
}

// Tracking names the release that the object's labels point to, unless its
// record shows that it has let go. A record that cannot be read shows nothing.
func (n *Neighbours) Tracking(ctx context.Context, live *unstructured.Unstructured) (release string, found bool) {
	labels := live.GetLabels()
	other := record.Target{Client: n.Client, Namespace: labels[NamespaceLabel], Name: labels[NameLabel]}
	if other.Name == "" || other.Namespace == "" {
		return "", false
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.inventories == nil {
		n.inventories = map[record.Store]map[manifest.ID]record.Item{}
	}
	if _, read := n.inventories[other.Store()]; !read {
		n.inventories[other.Store()] = nil
		if r, err := other.Store().Load(ctx); err == nil {
			n.inventories[other.Store()] = r.Items()
		}
	}
	items := n.inventories[other.Store()]
	i, listed := items[manifest.IDOf(live)]
	if items != nil && (!listed || i.Kept) {
		return "", false
	}
	return "berth release " + other.Namespace + "/" + other.Name, true
}

// Disowned says why an object in the inventory is no longer this release's to
// delete, or nothing if it still is.
func Disowned(t record.Target, i record.Item, live *unstructured.Unstructured) string {
	if Inherits(t, i, live) {
		return ""
	}
	if i.UID != live.GetUID() && (i.UID != "" || cluster.FieldsDigest(live) == "") {
		return "it is not the object that berth made, but another of the same name"
	}
	if c, claimed := ToolClaim(live); claimed {
		return c.Owner + " tracks it now"
	}
	switch labels := live.GetLabels(); {
	case Marked(t, live):
		return ""
	case labels[NameLabel] != "":
		return "berth release " + labels[NamespaceLabel] + "/" + labels[NameLabel] + " tracks it now"
	}
	return "it does not carry this release's labels"
}

// Inherits reports whether the object was imported from Helm, and is as Helm left it.
func Inherits(t record.Target, i record.Item, live *unstructured.Unstructured) bool {
	return i.FromHelm && i.UID == live.GetUID() && BearsHelmsMarks(t, live) && (live.GetLabels()[NameLabel] == "" || Marked(t, live))
}
