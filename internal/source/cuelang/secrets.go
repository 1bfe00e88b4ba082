package cuelang

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/token"

	"github.com/berth-k8s/berth/internal/manifest"
)

var literal = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)"""\n.*"""|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'|\b\d[\d._]*\b`)
})

// secrets says which literals of a package may end up in a Secret. A package
// that fails has no values to go by, so it follows names through the syntax:
// whatever a Secret's data refers to is secret, and so on. It errs towards hiding.
type secrets struct {
	// present is set if the package mentions a Secret at all.
	present bool
	// unparsed is set if some of the syntax may be missing.
	unparsed bool

	names map[string]bool
	// hiddenFrom is the column from which each line is hidden.
	hiddenFrom map[fileLine]int
}

type fileLine struct {
	file string
	line int
}

func mentionsSecret(text string) bool {
	return strings.Contains(text, `Secret"`) || strings.Contains(text, "#Secret") || strings.Contains(text, "stringData")
}

// tracer finds the secrets.
type tracer struct {
	secrets
	// fields are the expressions given to each name, and loops what each
	// comprehension's variable ranges over.
	fields map[string][]ast.Expr
	loops  map[ast.Node]ast.Expr
}

func findSecrets(files []*ast.File, mentioned bool) secrets {
	t := tracer{
		secrets: secrets{present: mentioned, names: map[string]bool{}, hiddenFrom: map[fileLine]int{}},
		fields:  map[string][]ast.Expr{}, loops: map[ast.Node]ast.Expr{},
	}
	public := map[ast.Decl]bool{}
	for _, f := range files {
		ast.Walk(f, func(n ast.Node) bool { t.index(n, public); return true }, nil)
	}
	for name := range t.fields {
		if t.present && (strings.EqualFold(name, "data") || strings.EqualFold(name, "stringData")) {
			t.follow(name)
		}
	}
	return t.secrets
}

// index notes one node. The public fields are those of a ConfigMap.
func (t *tracer) index(n ast.Node, public map[ast.Decl]bool) {
	switch n := n.(type) {
	case *ast.BasicLit:
		t.present = t.present || n.Value == `"Secret"`
	case *ast.Ident:
		t.present = t.present || n.Name == "#Secret" || n.Name == "stringData"
	case *ast.StructLit:
		if slices.ContainsFunc(n.Elts, declaresConfigMap) {
			for _, decl := range n.Elts {
				public[decl] = true
			}
		}
	case *ast.Field:
		if name := labelOf(n); name != "data" || !public[n] {
			t.fields[name] = append(t.fields[name], n.Value)
		}
		if alias, ok := n.Label.(*ast.Alias); ok {
			t.fields[alias.Ident.Name] = append(t.fields[alias.Ident.Name], n.Value)
		}
	case *ast.LetClause:
		t.fields[n.Ident.Name] = append(t.fields[n.Ident.Name], n.Expr)
	case *ast.ForClause:
		t.loops[n.Value] = n.Source
	}
}

func declaresConfigMap(decl ast.Decl) bool {
	field, ok := decl.(*ast.Field)
	if !ok || labelOf(field) != "kind" {
		return false
	}
	kind, ok := field.Value.(*ast.BasicLit)
	return ok && kind.Value == `"ConfigMap"`
}

func (t *tracer) follow(name string) {
	if t.names[name] {
		return
	}
	t.names[name] = true
	for _, expr := range t.fields[name] {
		t.hide(expr)
	}
}

// hide marks the literals that give root its value, leaving labels and conditions.
func (t *tracer) hide(root ast.Node) {
	ast.Walk(root, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.BasicLit:
			t.hideLiteral(n)
		case *ast.Ident:
			if source, ok := t.loops[n.Node]; ok {
				delete(t.loops, n.Node)
				t.hide(source)
			} else {
				t.follow(n.Name)
			}
		case *ast.SelectorExpr:
			t.follow(lastName(n))
		case *ast.IndexExpr:
			t.hide(n.X)
		case *ast.Field:
			t.hide(n.Value)
		case *ast.Comprehension:
			t.hide(n.Value)
		default:
			return true
		}
		return false
	}, nil)
}

func (t *tracer) hideLiteral(n *ast.BasicLit) {
	start := n.Pos().Position()
	for i := range strings.Count(n.Value, "\n") + 1 {
		at, column := fileLine{start.Filename, start.Line + i}, start.Column
		if i > 0 {
			column = 1
		}
		if earlier, ok := t.hiddenFrom[at]; !ok || column < earlier {
			t.hiddenFrom[at] = column
		}
	}
}

// maskLine returns as much of a line as is safe to show.
func (s *secrets) maskLine(file string, line int, text string) string {
	if s.unparsed && (s.present || mentionsSecret(text)) {
		return ""
	}
	if column, ok := s.hiddenFrom[fileLine{file, line}]; ok {
		return text[:min(max(column-1, 0), len(text))] + manifest.Hidden
	}
	return text
}

// maskMessage hides the literals in an error about a secret value, or in one
// that prints a whole struct, which may hold one.
func (s *secrets) maskMessage(message string, path []string, positions []token.Pos) string {
	isSecret := slices.ContainsFunc(path, func(label string) bool { return s.names[strings.Trim(label, `"`)] }) ||
		slices.ContainsFunc(positions, func(pos token.Pos) bool {
			column, ok := s.hiddenFrom[fileLine{pos.Filename(), pos.Line()}]
			return ok && pos.Column() >= column
		})
	switch {
	case !s.present:
	case isSecret || strings.Contains(message, "{") && !s.unparsed:
		return literal().ReplaceAllString(message, manifest.Hidden)
	case s.unparsed:
		// The parser ends with the token that it found.
		if before, _, found := strings.Cut(message, ", found "); found {
			return before
		}
	}
	return message
}
