package nodelabel

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/result"
)

// Lookup returns a key's value, or nil if it is absent.
func Lookup(m map[string]string, key string) *string {
	if value, ok := m[key]; ok {
		return &value
	}
	return nil
}

func put(m map[string]string, key string, value *string) {
	if value == nil {
		delete(m, key)
	} else {
		m[key] = *value
	}
}

// Diff returns the edits that lead from before to after, sorted by key.
func Diff(before, after map[string]string) []result.LabelEdit {
	var edits []result.LabelEdit
	for _, key := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
		if from, to := Lookup(before, key), Lookup(after, key); !ptr.Equal(from, to) {
			edits = append(edits, result.LabelEdit{Key: key, From: from, To: to})
		}
	}
	return edits
}

func edited(m map[string]string, edits []result.LabelEdit) map[string]string {
	after := make(map[string]string, len(m)+len(edits))
	maps.Copy(after, m)
	for _, e := range edits {
		put(after, e.Key, e.To)
	}
	return after
}

// Change is what to write to one node.
type Change struct {
	// Node is the node as it was when the change was decided.
	Node   *corev1.Node
	Labels []result.LabelEdit
	// Annotations hold the record of which releases want which labels.
	Annotations []result.LabelEdit
	// Depends names other labels that the decision rests on. A write must fail
	// if one of them has changed, as it must for an edited key.
	Depends []string
}

// Empty reports whether there is nothing to write.
func (c Change) Empty() bool { return len(c.Labels)+len(c.Annotations) == 0 }

// After returns a copy of the node as the change leaves it.
func (c Change) After() *corev1.Node {
	after := *c.Node
	after.Labels, after.Annotations = edited(c.Node.Labels, c.Labels), edited(c.Node.Annotations, c.Annotations)
	return &after
}

// ShowsOn reports whether a node has every value that the change writes.
func (c Change) ShowsOn(node *corev1.Node) bool {
	shows := func(m map[string]string, edits []result.LabelEdit) bool {
		return !slices.ContainsFunc(edits, func(e result.LabelEdit) bool { return !ptr.Equal(Lookup(m, e.Key), e.To) })
	}
	return node.UID == c.Node.UID && shows(node.Labels, c.Labels) && shows(node.Annotations, c.Annotations)
}

// Revert returns what puts the change back on the node as it is now, and the
// labels that it leaves because someone else has changed them since.
func (c Change) Revert(node *corev1.Node) (back Change, overtaken []result.LabelEdit) {
	back.Node = node
	back.Labels, overtaken = revert(node.Labels, c.Labels)
	back.Annotations, _ = revert(node.Annotations, c.Annotations)
	return back, overtaken
}

func revert(now map[string]string, edits []result.LabelEdit) (back, overtaken []result.LabelEdit) {
	for _, e := range edits {
		switch value := Lookup(now, e.Key); {
		case ptr.Equal(value, e.To):
			back = append(back, result.LabelEdit{Key: e.Key, From: e.To, To: e.From})
		case !ptr.Equal(value, e.From):
			overtaken = append(overtaken, result.LabelEdit{Key: e.Key, From: e.From, To: value})
		}
	}
	return back, overtaken
}

// LabelsAfter maps each of the nodes whose labels change to its whole new label
// set. They may be a later reading than the changes were decided on: what others
// have written in between must not count as part of the changes.
func LabelsAfter(nodes []*corev1.Node, changes []Change) map[string]map[string]string {
	edits := make(map[string][]result.LabelEdit, len(changes))
	for _, c := range changes {
		edits[c.Node.Name] = append(edits[c.Node.Name], c.Labels...)
	}
	after := map[string]map[string]string{}
	for _, node := range nodes {
		if len(edits[node.Name]) > 0 {
			after[node.Name] = edited(node.Labels, edits[node.Name])
		}
	}
	return after
}

// Summarise returns the label edits of each change. It is never nil.
func Summarise(changes []Change) []result.NodeEdits {
	nodes := make([]result.NodeEdits, len(changes))
	for i, c := range changes {
		nodes[i] = result.NodeEdits{Name: c.Node.Name, Changed: []string{}, Edits: c.Labels}
		for _, e := range c.Labels {
			nodes[i].Changed = append(nodes[i].Changed, e.Key)
		}
	}
	return nodes
}
