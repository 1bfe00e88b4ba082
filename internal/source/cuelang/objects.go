package cuelang

import (
	"maps"
	"slices"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/source/document"
)

// collect adds the objects in content, at any depth. It does not look inside
// an object, except a List; list is the one that content is an item of.
func (e *evaluator) collect(content any, at origin, list map[string]any) {
	switch v := content.(type) {
	case []any:
		for i, element := range v {
			e.collect(element, at.child(at.path.Index(i)), list)
		}
	case map[string]any:
		document.InheritType(v, list)
		if items, ok := document.Items(v); ok {
			e.collect(items, at.child(at.path.Key("items")), v)
		} else if list != nil || isObject(v) {
			e.add(v, at)
		} else {
			for _, key := range slices.Sorted(maps.Keys(v)) {
				e.collect(v[key], at.child(at.path.Key(key)), nil)
			}
		}
	}
}

// isObject tells an object, even a broken one, from the data round it. A
// reference such as an HPA's target has a type too, but its name is at the top.
func isObject(content map[string]any) bool {
	_, hasVersion := content["apiVersion"].(string)
	_, hasKind := content["kind"].(string)
	if _, hasMetadata := content["metadata"].(map[string]any); hasMetadata {
		return hasVersion || hasKind || document.FoldedKey(content, "apiVersion") != "" && document.FoldedKey(content, "kind") != ""
	}
	return hasVersion && hasKind && len(content) > 2 && (content["name"] == nil || content["spec"] != nil || content["data"] != nil)
}

func (e *evaluator) add(content map[string]any, at origin) {
	if key, message := document.Unidentified(content); message != "" {
		e.report([]manifest.Finding{{
			Severity: manifest.Error, Rule: document.RuleNotAnObject,
			Location: at.Locate(manifest.PathOf(key)), Field: at.path.String(), Message: message,
		}})
		return
	}
	at.isSecret = content["kind"] == manifest.Secret.Kind
	e.result.Objects = append(e.result.Objects, manifest.New(content, at))
}
