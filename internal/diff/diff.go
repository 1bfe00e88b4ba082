// Package diff finds the fields in which two versions of an object differ.
// Nothing that it returns holds a Secret's value or a hash of one. It uses no
// network, and never changes the objects that it is given.
package diff

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/manifest"
)

// Op is what happens to a field.
type Op string

// The operations.
const (
	Add    Op = "add"
	Remove Op = "remove"
	Change Op = "change"
	// Reorder moves a list's items. Before and After list their keys.
	Reorder Op = "reorder"
)

// Field is one difference. Its JSON form is part of the command line's contract.
type Field struct {
	// Path names list items by their keys where they have any, as in
	// spec.containers[name=web].image, and otherwise by index.
	Path string `json:"path"`
	Op   Op     `json:"op"`
	// Before and After hold JSON values, with Hidden in place of what is secret.
	Before any `json:"before,omitempty"`
	After  any `json:"after,omitempty"`
	// Lines stands in for Before and After when a text of several lines, or a
	// long list of plain values, changes.
	Lines []Line `json:"lines,omitempty"`
}

// Objects returns the differences in a stable order. Either object may be nil.
// Identity, status and the metadata that the server sets are left out.
func Objects(before, after *unstructured.Unstructured) []Field {
	old, updated := content(before), content(after)
	mask(old, updated)
	for _, object := range []map[string]any{old, updated} {
		delete(object, "apiVersion")
		delete(object, "kind")
	}
	return compareMaps("", old, updated)
}

var ignoredMetadata = append([]string{"name", "namespace"}, manifest.ServerMetadata...)

// content returns a copy of the part of an object that people write.
func content(u *unstructured.Unstructured) map[string]any {
	if u == nil || u.Object == nil {
		return map[string]any{"metadata": map[string]any{}}
	}
	object := u.DeepCopy().Object
	delete(object, "status")
	metadata := child(object, "metadata")
	if metadata == nil {
		metadata = map[string]any{}
		object["metadata"] = metadata
	}
	for _, key := range ignoredMetadata {
		delete(metadata, key)
	}
	for _, key := range manifest.ControllerAnnotations {
		delete(child(metadata, "annotations"), key)
	}
	for _, key := range []string{"labels", "annotations"} {
		if len(child(metadata, key)) == 0 {
			delete(metadata, key)
		}
	}
	return object
}

func child(parent map[string]any, key string) map[string]any {
	m, _ := parent[key].(map[string]any)
	return m
}

func compare(path string, before, after any) []Field {
	switch {
	case equal(before, after):
		return nil
	case before == nil:
		return []Field{{Path: path, Op: Add, After: after}}
	case after == nil:
		return []Field{{Path: path, Op: Remove, Before: before}}
	}
	switch old := before.(type) {
	case map[string]any:
		if updated, ok := after.(map[string]any); ok {
			return compareMaps(path, old, updated)
		}
	case []any:
		if updated, ok := after.([]any); ok {
			return compareLists(path, old, updated)
		}
	case string:
		if updated, ok := after.(string); ok && (multiline(old) || multiline(updated)) {
			return []Field{{Path: path, Op: Change, Lines: compareText(old, updated)}}
		}
	}
	return []Field{{Path: path, Op: Change, Before: before, After: after}}
}

// equal takes 1 and 1.0 for the same number, as JSON does.
func equal(a, b any) bool {
	if whole, ok := a.(int64); ok {
		if fraction, ok := b.(float64); ok {
			return float64(whole) == fraction
		}
	}
	if _, ok := a.(float64); ok {
		if _, ok := b.(int64); ok {
			return equal(b, a)
		}
	}
	return reflect.DeepEqual(a, b)
}

func compareMaps(path string, before, after map[string]any) []Field {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	var fields []Field
	for _, key := range slices.Compact(keys) {
		fields = append(fields, compare(join(path, key), before[key], after[key])...)
	}
	return fields
}

// join writes a key as manifest.Path does.
func join(path, key string) string {
	switch {
	case key == "" || strings.ContainsAny(key, "./[] "):
		return path + "[" + key + "]"
	case path == "":
		return key
	}
	return path + "." + key
}
