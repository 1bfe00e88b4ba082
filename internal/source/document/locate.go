package document

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/internal/manifest"
)

const (
	// keepAbove is the size from which a document keeps its tree after the
	// first finding, so that a long List is not parsed again for each item.
	keepAbove = 16 << 10
	// maxExcerpt leaves out lines such as minified JSON, which nobody can read.
	maxExcerpt = 1000
)

// Locate implements manifest.Origin.
func (d *Document) Locate(path manifest.Path) manifest.Location {
	t := d.tree()
	if t == nil {
		return manifest.Location{Position: d.position(1, 1)}
	}
	return t.location(find(t.root, path))
}

// tree returns nil for a document that is empty, or does not parse.
func (d *Document) tree() *tree {
	if len(d.text) <= keepAbove {
		return d.newTree()
	}
	d.once.Do(func() { d.kept = d.newTree() })
	return d.kept
}

func (d *Document) newTree() *tree {
	root, err := d.parse()
	if err != nil || root == nil {
		return nil
	}
	return newTree(d, root)
}

// placeAfter returns the line and column of the character that follows the text.
func placeAfter(text string) (line, column int) {
	return strings.Count(text, "\n") + 1, utf8.RuneCountInString(text[strings.LastIndexByte(text, '\n')+1:]) + 1
}

// position turns a place in the document into a place in its file.
func (d *Document) position(line, column int) manifest.Position {
	if line == 1 {
		column += d.column
	}
	return manifest.Position{File: d.file, Line: d.line + line, Column: column}
}

// tree is a parsed document with what it takes to quote its lines.
type tree struct {
	document *Document
	root     *yaml.Node
	lines    []string
	secrets  *secrets
}

func newTree(d *Document, root *yaml.Node) *tree {
	t := &tree{document: d, root: root, secrets: findSecrets(root)}
	// The parser counts these as line ends, so its lines would not be ours.
	if !strings.ContainsAny(d.text, "\u0085\u2028\u2029") {
		t.lines = strings.Split(d.text, "\n")
	}
	return t
}

func (t *tree) location(n *yaml.Node) manifest.Location {
	location := manifest.Location{Position: t.document.position(n.Line, n.Column)}
	startsMidLine := n.Line == 1 && t.document.column > 0
	if n.Line <= len(t.lines) && !startsMidLine && len(t.lines[n.Line-1]) <= maxExcerpt {
		location.Excerpt = Excerpt(location.Line, t.secrets.mask(n.Line, t.lines[n.Line-1]))
	}
	return location
}

// Excerpt returns one line as an excerpt, or none if it is empty or too long.
func Excerpt(number int, text string) []manifest.Line {
	if text == "" || len(text) > maxExcerpt {
		return nil
	}
	return []manifest.Line{{Number: number, Text: strings.Clone(text)}}
}

// find returns the node to point at for path or its nearest ancestor: a scalar
// itself, and otherwise its key, since a block starts on the line after that.
func find(root *yaml.Node, path manifest.Path) *yaml.Node {
	key, value, _ := descend(root, path)
	if key == nil || value.Kind == yaml.ScalarNode && value.Line == key.Line && (value.Value != "" || value.Style != 0) {
		return value
	}
	return key
}

// descend returns the node at path or else its nearest ancestor, with its key if it has one.
func descend(root *yaml.Node, path manifest.Path) (key, value *yaml.Node, found bool) {
	value = root
	for _, step := range path {
		var nextKey, next *yaml.Node
		if parent := target(value); !step.IsIndex {
			nextKey, next = field(parent, step.Key, map[*yaml.Node]bool{})
		} else if parent.Kind == yaml.SequenceNode && step.Index >= 0 && step.Index < len(parent.Content) {
			next = parent.Content[step.Index]
		}
		if next == nil {
			return key, value, false
		}
		key, value = nextKey, next
	}
	return key, value, true
}

// field returns the pair that gives a map's key its value: the last, merges
// included. Maps in seen are not searched again.
func field(n *yaml.Node, name string, seen map[*yaml.Node]bool) (key, value *yaml.Node) {
	if n.Kind != yaml.MappingNode || seen[n] {
		return nil, nil
	}
	seen[n] = true
	for _, pair := range slices.Backward(slices.Collect(slices.Chunk(n.Content, 2))) {
		if !isMerge(pair[0]) {
			if key, err := keyOf(pair[0]); err == nil && key == name {
				return pair[0], pair[1]
			}
			continue
		}
		for _, from := range merged(pair[1]) {
			if key, value := field(target(from), name, seen); key != nil {
				return key, value
			}
		}
	}
	return nil, nil
}
