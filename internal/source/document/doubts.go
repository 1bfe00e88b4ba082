package document

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/internal/manifest"
)

// RuleSwallowed is for a Secret's value that YAML takes for syntax of its own.
const RuleSwallowed = "swallowed-value"

// Doubt is an unquoted value that YAML reads otherwise than it may be meant.
type Doubt struct {
	Position manifest.Position
	Path     manifest.Path

	// Swallowed is a message if YAML takes it for a tag, an anchor or a comment. Left is what remains.
	Swallowed, Left string

	// Otherwise it is a number that does not print as it was typed.
	Typed  string
	Number float64
}

// Doubts returns those of a values file.
func Doubts(name string, data []byte) (doubts []Doubt) {
	documents, _ := Split(name, data)
	for _, d := range documents {
		value, _ := d.Value()
		t := d.newTree()
		if value == nil || t == nil {
			continue
		}
		Walk(value, nil, func(path manifest.Path, value any) {
			doubt := Doubt{Path: path}
			switch value := value.(type) {
			case int64:
				doubt.Number = float64(value)
			case float64:
				doubt.Number = value
			case nil, string:
			default:
				return
			}
			key, n := t.entry(path)
			if n == nil {
				return
			}
			doubt.Position, doubt.Swallowed, doubt.Left = d.position(n.Line, n.Column), t.swallowed(key, n), n.Value
			if _, isText := value.(string); value != nil && !isText {
				doubt.Typed = n.Value
			}
			if doubt.Swallowed != "" || doubt.Typed != "" && doubt.Typed != fmt.Sprint(doubt.Number) {
				doubts = append(doubts, doubt)
			}
		})
	}
	return doubts
}

// entry returns the node at path, and its key if it has one.
func (t *tree) entry(path manifest.Path) (key, value *yaml.Node) {
	if key, value, found := descend(t.root, path); found {
		return key, target(value)
	}
	return nil, nil
}

var commentAfterKey = pattern(`^("[^"]*"|'[^']*'|[^#]*?):[ \t]+#\S`)

// swallowed says why a value is not what stands after its key, or returns "".
// The messages quote nothing, since the value may be a password.
func (t *tree) swallowed(key, n *yaml.Node) string {
	from := func(n *yaml.Node) string {
		if n == nil || n.Line > len(t.lines) {
			return ""
		}
		runes := []rune(t.lines[n.Line-1])
		return string(runes[min(n.Column-1, len(runes)):])
	}
	isEmpty := n.Value == "" && n.Style&^yaml.TaggedStyle == 0
	what := ""
	switch {
	case n.Kind != yaml.ScalarNode:
	case n.Style&yaml.TaggedStyle != 0 && !isCoreTag(n.Tag), isEmpty && strings.TrimSpace(from(n)) == "!":
		what = "!, for a tag"
	case isEmpty && n.Anchor != "":
		what = "&, for an anchor"
	case isEmpty && commentAfterKey().MatchString(from(key)):
		what = "#, for a comment"
	}
	if what == "" {
		return ""
	}
	return "YAML takes this value, which starts with " + what + ", so the Secret would not get it: put it in quotes"
}

func isCoreTag(tag string) bool {
	return strings.Contains(" !!str !!binary !!bool !!int !!float !!null !!timestamp ", " "+tag+" ")
}

var maySwallow = pattern(`:\s+[!&#]`)

// swallowedFindings reports the values of a Secret that YAML has swallowed.
func (d *Document) swallowedFindings(o *manifest.Object) (findings []manifest.Finding) {
	if o.Object["kind"] != manifest.Secret.Kind || d.isJSON || !maySwallow().MatchString(d.text) {
		return nil
	}
	t := d.tree()
	in, _ := o.Origin.(item) // The root object has the empty path.
	for _, section := range []string{"data", "stringData"} {
		Walk(o.Object[section], manifest.PathOf(section), func(path manifest.Path, _ any) {
			if len(path) != 2 || t == nil {
				return
			}
			if key, n := t.entry(in.path.Key(section, path[1].Key)); n != nil && t.swallowed(key, n) != "" {
				finding := manifest.ErrorAt(RuleSwallowed, d.position(key.Line, key.Column), t.swallowed(key, n))
				finding.Object, finding.Field = o.String(), path.String()
				findings = append(findings, finding)
			}
		})
	}
	return findings
}

// CheckSwallowed reports what Read would under RuleSwallowed. It is for text on its way to another parser.
func CheckSwallowed(name string, data []byte) []manifest.Finding {
	if !secretText().Match(data) || !maySwallow().Match(data) {
		return nil
	}
	return slices.DeleteFunc(Read(name, data).Findings, func(f manifest.Finding) bool { return f.Rule != RuleSwallowed })
}
