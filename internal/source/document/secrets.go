package document

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/internal/manifest"
)

var (
	kindText   = pattern(`\bkind["']?\s*:`)
	secretText = pattern(`(?i)\bkind\W+secret|stringData|secretGenerator`)
)

// secrets says where a document's secret values are. It is nil if it has none.
type secrets struct {
	// first is the column of each line's first node, and hidden that of its
	// first secret one.
	first, hidden map[int]int
	seen          map[*yaml.Node]bool
}

func findSecrets(root *yaml.Node) *secrets {
	s := &secrets{first: map[int]int{}, hidden: map[int]int{}, seen: map[*yaml.Node]bool{}}
	s.search(root)
	if len(s.hidden) == 0 {
		return nil
	}
	s.index(root)
	return s
}

// search errs towards hiding, because the Secret that gets a finding is the
// one with a misspelt kind or field.
func (s *secrets) search(n *yaml.Node) {
	if n.Kind == yaml.MappingNode {
		kind := strings.ToLower(scalarField(n, "kind"))
		isSecret := kind == "secret" && scalarField(n, "name") == "" || kind == "secretlist"
		for pair := range slices.Chunk(n.Content, 2) {
			switch key := pair[0].Value; {
			case key == "stringData" || key == "secretGenerator", key == "data" && kind != "configmap":
				s.hide(pair[1])
			case !isSecret || slices.Contains([]string{"apiVersion", "kind", "type", "immutable"}, key):
			case key == "metadata":
				s.hideMetadata(target(pair[1]))
			default:
				s.hide(pair[1])
			}
		}
	}
	for _, child := range n.Content {
		s.search(child)
	}
}

// hideMetadata leaves only what names a Secret. kubectl keeps a copy of the
// whole of it in an annotation, and a value can slip in by its indentation.
func (s *secrets) hideMetadata(n *yaml.Node) {
	if n.Kind != yaml.MappingNode {
		s.hide(n)
		return
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if !slices.Contains([]string{"name", "generateName", "namespace", "labels"}, pair[0].Value) {
			s.hide(pair[1])
		}
	}
}

func scalarField(n *yaml.Node, name string) string {
	if _, value := field(n, name, map[*yaml.Node]bool{}); value != nil {
		return target(value).Value
	}
	return ""
}

// hide marks every value under n, wherever its anchor is. Keys stay, except
// in flow style, where a missing space makes a value part of one, and
// braces round a value make all of it one.
func (s *secrets) hide(n *yaml.Node) {
	if s.seen[n] {
		return
	}
	s.seen[n] = true
	if n.Kind == yaml.AliasNode {
		s.hide(n.Alias)
	}
	if n.Kind == yaml.ScalarNode && n.Value != "" {
		earliest(s.hidden, n)
	}
	for i, child := range n.Content {
		if n.Kind != yaml.MappingNode || i%2 == 1 || child.Kind != yaml.ScalarNode || n.Style&yaml.FlowStyle != 0 && child.Style == 0 {
			s.hide(child)
		}
	}
}

func (s *secrets) index(n *yaml.Node) {
	earliest(s.first, n)
	for _, child := range n.Content {
		s.index(child)
	}
}

func earliest(columns map[int]int, n *yaml.Node) {
	if column, ok := columns[n.Line]; !ok || n.Column < column {
		columns[n.Line] = n.Column
	}
}

// mask returns as much of a line as is safe to show.
func (s *secrets) mask(number int, text string) string {
	if s == nil {
		return text
	}
	runes := []rune(text)
	upTo := func(column int) string { return string(runes[:min(max(column-1, 0), len(runes))]) }
	// Text before the line's first node is the end of a value that began earlier.
	if first, ok := s.first[number]; !ok || strings.Trim(upTo(first), " \t-") != "" {
		return ""
	}
	if column, ok := s.hidden[number]; ok {
		return upTo(column) + manifest.Hidden
	}
	// A comment often gives the value before it was encoded.
	text, _, _ = strings.Cut(text, " #")
	return text
}
