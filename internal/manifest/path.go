package manifest

import (
	"slices"
	"strconv"
	"strings"
)

// Path leads from an object's root to one of its values. The empty path is the
// object itself.
type Path []Step

// Step is a list index if IsIndex, and otherwise a field name or map key.
type Step struct {
	Key     string
	Index   int
	IsIndex bool
}

// PathOf returns the path through the given keys.
func PathOf(keys ...string) Path { return Path(nil).Key(keys...) }

// AnnotationPath returns the path of one of the object's own annotations.
func AnnotationPath(key string) Path { return PathOf("metadata", "annotations", key) }

// Key returns a longer path, and leaves p as it is.
func (p Path) Key(keys ...string) Path {
	longer := append(make(Path, 0, len(p)+len(keys)), p...)
	for _, key := range keys {
		longer = append(longer, Step{Key: key})
	}
	return longer
}

// Index returns a longer path, and leaves p as it is.
func (p Path) Index(i int) Path {
	return append(append(make(Path, 0, len(p)+1), p...), Step{Index: i, IsIndex: true})
}

// String writes the path as the API server does: spec.ports[0].name, with
// brackets round a key that holds punctuation.
func (p Path) String() string {
	var b strings.Builder
	for i, step := range p {
		switch {
		case step.IsIndex:
			b.WriteString("[" + strconv.Itoa(step.Index) + "]")
		case step.Key == "" || strings.ContainsAny(step.Key, "./[] "):
			b.WriteString("[" + step.Key + "]")
		case i > 0:
			b.WriteString("." + step.Key)
		default:
			b.WriteString(step.Key)
		}
	}
	return b.String()
}

// Overlaps reports whether one path leads to or through the other.
func (p Path) Overlaps(other Path) bool {
	n := min(len(p), len(other))
	return slices.Equal(p[:n], other[:n])
}

// In returns what unstructured content has at the path, or nil.
func (p Path) In(content any) any {
	for _, step := range p {
		table, _ := content.(map[string]any)
		if list, _ := content.([]any); step.IsIndex && step.Index < len(list) {
			content = list[step.Index]
		} else {
			content = table[step.Key]
		}
	}
	return content
}

// Set puts a value at the path, if the map or the list item that is to hold it exists.
func (p Path) Set(content, value any) {
	switch last := p[len(p)-1]; parent := p[:len(p)-1].In(content).(type) {
	case map[string]any:
		parent[last.Key] = value
	case []any:
		if last.IsIndex && last.Index < len(parent) {
			parent[last.Index] = value
		}
	}
}
