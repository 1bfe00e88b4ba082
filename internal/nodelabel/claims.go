package nodelabel

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/result"
)

// ClaimsAnnotation records on a node which releases want which of its labels,
// and what those were before. It is written in the same patch as the labels, so
// no crash can leave a label without its record, and releases in any namespace
// see each other's wishes.
const ClaimsAnnotation = "berth.dev/node-labels"

const claimsVersion = 1

// claims is the annotation's content. It is a stored format.
type claims struct {
	Version int              `json:"version"`
	Labels  map[string]claim `json:"labels"`
}

type claim struct {
	Value string `json:"value"`
	// Previous is what to restore when the last release lets go. Nil is no label.
	Previous *string `json:"previous,omitempty"`
	// Releases are named namespace/name.
	Releases []string `json:"releases"`
}

func (c claim) without(release string) []string {
	return slices.DeleteFunc(slices.Clone(c.Releases), func(r string) bool { return r == release })
}

func claimsOf(node *corev1.Node) (map[string]claim, error) {
	text, ok := node.Annotations[ClaimsAnnotation]
	if !ok {
		return map[string]claim{}, nil
	}
	stored := claims{Labels: map[string]claim{}}
	err := json.Unmarshal([]byte(text), &stored)
	if stored.Version > claimsVersion {
		return nil, fmt.Errorf("a newer berth wrote its annotation %s: upgrade berth", ClaimsAnnotation)
	}
	if err != nil || stored.Version < 1 || stored.Labels == nil {
		return nil, fmt.Errorf("its annotation %s is damaged: remove it, and apply again each release that labels this node", ClaimsAnnotation)
	}
	return stored.Labels, nil
}

// claimsEdits returns what makes the node's annotation hold these claims.
func claimsEdits(node *corev1.Node, labels map[string]claim) []result.LabelEdit {
	edit := result.LabelEdit{Key: ClaimsAnnotation, From: Lookup(node.Annotations, ClaimsAnnotation)}
	if len(labels) > 0 {
		data, _ := json.Marshal(claims{Version: claimsVersion, Labels: labels}) // strings always encode
		edit.To = new(string(data))
	}
	if ptr.Equal(edit.From, edit.To) {
		return nil
	}
	return []result.LabelEdit{edit}
}
