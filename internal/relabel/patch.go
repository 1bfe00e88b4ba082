package relabel

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/nodelabel"
	"github.com/berth-k8s/berth/internal/result"
)

// patchStep is one operation of a JSON patch (RFC 6902).
type patchStep struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// patchFor writes the change's keys, on condition that the node is the same one
// and that every key the change rests on is as it was. A resourceVersion would
// also fail on each heartbeat and on each write of an unrelated key.
func patchFor(c nodelabel.Change) []byte {
	steps := []patchStep{{Op: "test", Path: "/metadata/uid", Value: jsonValue(new(string(c.Node.UID)))}}
	steps = append(steps, mapSteps("/metadata/labels", c.Node.Labels, c.Labels, c.Depends)...)
	steps = append(steps, mapSteps("/metadata/annotations", c.Node.Annotations, c.Annotations, nil)...)
	patch, _ := json.Marshal(steps) // every value is JSON already
	return patch
}

// mapSteps relies on the API server taking a test for null to mean absence.
func mapSteps(path string, current map[string]string, edits []result.LabelEdit, depends []string) []patchStep {
	guarded := slices.Clone(depends)
	for _, e := range edits {
		guarded = append(guarded, e.Key)
	}
	if len(guarded) == 0 {
		return nil
	}
	var steps []patchStep
	if len(current) == 0 {
		steps = []patchStep{{Op: "test", Path: path, Value: jsonValue(nil)}, {Op: "add", Path: path, Value: json.RawMessage("{}")}}
	}
	at := func(key string) string { return path + "/" + pointerEscaper.Replace(key) }
	slices.Sort(guarded)
	for _, key := range slices.Compact(guarded) {
		steps = append(steps, patchStep{Op: "test", Path: at(key), Value: jsonValue(nodelabel.Lookup(current, key))})
	}
	for _, e := range edits {
		if e.To == nil {
			steps = append(steps, patchStep{Op: "remove", Path: at(e.Key)})
		} else {
			steps = append(steps, patchStep{Op: "add", Path: at(e.Key), Value: jsonValue(e.To)})
		}
	}
	return steps
}

func jsonValue(value *string) json.RawMessage {
	data, _ := json.Marshal(value) // a string always encodes
	return data
}
