package nodelabel

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/manifest"
)

// Release is what one release wants of the nodes. It is carried out in two
// phases: Claim before its workloads are applied, and Withdraw once they have
// moved. Both decide from a node's state alone, so they can be run again.
type Release struct {
	// Name is namespace/name.
	Name    string
	Objects []Object
	// Restoring is set for a rollback or an abort. These leave a label that
	// someone else has changed, which an apply takes back.
	Restoring bool
	// Restored tells the values that it left behind from those set since.
	Restored Restored
	// Unnamed is set for a plan that names no release. It may be about any of
	// those that hold a label, so it conflicts with none.
	Unnamed bool
}

// ConflictError is a label that two objects, or two releases, want to differ.
type ConflictError struct {
	Finding manifest.Finding
}

func (e *ConflictError) Error() string { return e.Finding.Object + " " + e.Finding.Message }

// nodeState is a node's labels and claims while a phase edits them.
type nodeState struct {
	node   *corev1.Node
	labels map[string]string
	claims map[string]claim
	// wanted maps each key that the release wants here to the object that asks.
	wanted map[string]Object
}

func (r Release) stateOf(node *corev1.Node) (*nodeState, error) {
	claims, err := claimsOf(node)
	if err != nil {
		return nil, err
	}
	s := &nodeState{node: node, labels: edited(node.Labels, nil), claims: claims, wanted: map[string]Object{}}
	base := r.baseLabels(node, claims)
	for _, o := range r.Objects {
		if !o.Target.Matches(node.Name, base) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(o.Labels)) {
			if other, ok := s.wanted[key]; ok && other.Labels[key] != o.Labels[key] {
				return nil, &ConflictError{o.conflict(other, key, node.Name)}
			}
			s.wanted[key] = o
		}
	}
	return s, nil
}

// baseLabels are a node's labels as if the release had set none. Selectors go by
// them, or an object that changes a key it selects on would flip at each apply.
func (r Release) baseLabels(node *corev1.Node, claims map[string]claim) map[string]string {
	base := edited(node.Labels, nil)
	for key, c := range claims {
		if slices.Contains(c.Releases, r.Name) && ptr.Equal(Lookup(base, key), &c.Value) {
			put(base, key, c.Previous)
		}
	}
	return base
}

func (r Release) changeTo(s *nodeState) Change {
	change := Change{Node: s.node, Labels: Diff(s.node.Labels, s.labels), Annotations: claimsEdits(s.node, s.claims)}
	change.Depends = slices.Sorted(maps.Keys(s.wanted))
	for _, o := range r.Objects {
		change.Depends = append(change.Depends, o.Target.keys()...)
	}
	return change
}

// Claim sets the labels that the release wants on a node.
func (r Release) Claim(node *corev1.Node) (Change, error) {
	s, err := r.stateOf(node)
	if err != nil {
		return Change{}, err
	}
	for _, key := range slices.Sorted(maps.Keys(s.wanted)) {
		value, current := s.wanted[key].Labels[key], Lookup(s.labels, key)
		c, claimed := s.claims[key]
		others := c.without(r.Name)
		if len(others) > 0 && c.Value != value && !r.Unnamed {
			return Change{}, &ConflictError{s.wanted[key].Source.Errorf(RuleConflict, labelPath(key),
				"wants %s=%s on %s, where release %s wants %s=%s: give both the same value, or take the label out of one",
				key, value, node.Name, strings.Join(others, " and "), key, c.Value)}
		}
		overtaken := claimed && !ptr.Equal(current, &c.Value)
		if !claimed && current != nil {
			overtaken = !r.Restored.has(node.Name, key, *current)
		}
		if !claimed || overtaken {
			c.Previous = current
		}
		if !overtaken || !r.Restoring {
			s.labels[key] = value
		}
		c.Value, c.Releases = value, slices.Sorted(slices.Values(append(others, r.Name)))
		s.claims[key] = c
	}
	return r.changeTo(s), nil
}

// Withdraw restores the labels that the release no longer wants on a node. One
// that another release wants, or that someone has changed, stays.
func (r Release) Withdraw(node *corev1.Node) (Change, error) {
	s, err := r.stateOf(node)
	if err != nil {
		return Change{}, err
	}
	for key, c := range s.claims {
		if _, wanted := s.wanted[key]; wanted || !slices.Contains(c.Releases, r.Name) {
			continue
		}
		if c.Releases = c.without(r.Name); len(c.Releases) > 0 {
			s.claims[key] = c
			continue
		}
		delete(s.claims, key)
		if ptr.Equal(Lookup(s.labels, key), &c.Value) {
			put(s.labels, key, c.Previous)
		}
	}
	return r.changeTo(s), nil
}

// Forget takes the release out of a node's record, and leaves the labels.
func (r Release) Forget(node *corev1.Node) (Change, error) {
	change, err := Release{Name: r.Name}.Withdraw(node)
	change.Labels = nil
	return change, err
}

// Overtaken returns the keys that the release set on a node and that someone
// else has changed since.
func (r Release) Overtaken(node *corev1.Node) []string {
	claims, _ := claimsOf(node) // Claim reports a record that cannot be read
	var keys []string
	for key, c := range claims {
		if slices.Contains(c.Releases, r.Name) && !ptr.Equal(Lookup(node.Labels, key), &c.Value) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// CheckTargets returns an error for each object that names a node which is not
// there, or whose selector matches none.
func (r Release) CheckTargets(nodes []*corev1.Node) []manifest.Finding {
	bases := make([]*corev1.Node, len(nodes))
	for i, node := range nodes {
		claims, _ := claimsOf(node) // Claim reports a record that cannot be read
		bases[i] = &corev1.Node{}
		bases[i].Name, bases[i].Labels = node.Name, r.baseLabels(node, claims)
	}
	var findings []manifest.Finding
	for _, o := range r.Objects {
		_, failures := o.Target.Choose(bases)
		for _, f := range failures {
			path, message := manifest.PathOf("spec", "selector"), f.Message
			if f.Node != "" {
				path = manifest.PathOf("spec", "nodes").Index(slices.Index(o.Target.Names, f.Node))
				message = fmt.Sprintf("there is no node %s", f.Node)
			}
			findings = append(findings, o.Source.Errorf(RuleNoNode, path, "%s", message))
		}
	}
	return findings
}
