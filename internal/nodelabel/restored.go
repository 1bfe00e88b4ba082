package nodelabel

import (
	"slices"
	"strings"
)

const (
	// anyNode stands for a list of more than maxListed nodes, which would crowd a
	// release's record.
	anyNode   = "*"
	maxListed = 100
)

// Restored holds, by key=value, the nodes on which a release put that earlier
// value back when it let the key go. A rollback may set the key again over such
// a value, and over no other. It is a stored format.
type Restored map[string][]string

func (r Restored) has(node, key, value string) bool {
	nodes := r[key+"="+value]
	return slices.Contains(nodes, node) || slices.Contains(nodes, anyNode)
}

// With returns a copy that takes in some withdrawals.
func (r Restored) With(withdrawals []Change) Restored {
	next, withdrawn := Restored{}, map[[2]string]bool{}
	for _, c := range withdrawals {
		for _, e := range c.Labels {
			if withdrawn[[2]string{c.Node.Name, e.Key}] = true; e.To != nil {
				next[e.Key+"="+*e.To] = append(next[e.Key+"="+*e.To], c.Node.Name)
			}
		}
	}
	for label, nodes := range r {
		key, _, _ := strings.Cut(label, "=")
		for _, node := range nodes {
			if !withdrawn[[2]string{node, key}] {
				next[label] = append(next[label], node)
			}
		}
	}
	for label, nodes := range next {
		if slices.Sort(nodes); len(nodes) > maxListed || nodes[0] == anyNode {
			next[label] = []string{anyNode}
		}
	}
	return next
}
