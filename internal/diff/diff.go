// Package diff finds the fields in which two versions of an object differ.
// Nothing that it returns holds a Secret's value or a hash of one. It uses no
// network, and never changes the objects that it is given.
package diff

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/result"
)

// Objects returns the differences in a stable order. Either object may be nil.
// Identity, status and the metadata that the server sets are left out.
func Objects(before, after *unstructured.Unstructured) []result.Field {
	old, updated := content(before), content(after)
	hide(old, updated)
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

func compare(path string, before, after any) []result.Field {
	switch {
	case equal(before, after):
		return nil
	case before == nil:
		return []result.Field{{Path: path, Op: result.OpAdd, After: after}}
	case after == nil:
		return []result.Field{{Path: path, Op: result.OpRemove, Before: before}}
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
			return []result.Field{{Path: path, Op: result.OpChange, Lines: compareText(old, updated)}}
		}
	}
	return []result.Field{{Path: path, Op: result.OpChange, Before: before, After: after}}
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

func compareMaps(path string, before, after map[string]any) []result.Field {
	var fields []result.Field
	for _, key := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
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
