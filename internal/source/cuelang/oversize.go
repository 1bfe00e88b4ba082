package cuelang

import (
	"strconv"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/build"
	cueliteral "cuelang.org/go/cue/literal"
	"cuelang.org/go/cue/token"
)

const (
	// maxRepeat mirrors adt.MaxRepeatCount, past which CUE refuses by itself.
	maxRepeat = 1_000_000
	// itemBytes is the size of a cue.Value.
	itemBytes = 24
)

// findOversize returns an expression that would build a value of over limit
// bytes in one step, or nil. The watchdog cannot stop such a step: Go ends the
// process when the system refuses the memory.
func findOversize(instance *build.Instance, limit uint64) ast.Expr {
	s := sizer{limit: float64(limit), fields: map[string][]ast.Expr{}, sizes: map[ast.Expr]size{}}
	var steps []ast.Expr
	for _, in := range append(instance.Dependencies(), instance) {
		for _, f := range in.Files {
			ast.Walk(f, func(n ast.Node) bool {
				switch n := n.(type) {
				case *ast.Field:
					s.fields[labelOf(n)] = append(s.fields[labelOf(n)], n.Value)
				case *ast.LetClause:
					s.fields[n.Ident.Name] = append(s.fields[n.Ident.Name], n.Expr)
				case *ast.CallExpr:
					steps = append(steps, n)
				case *ast.BinaryExpr:
					if n.Op == token.MUL {
						steps = append(steps, n)
					}
				}
				return true
			}, nil)
		}
	}
	for _, step := range steps {
		s.of(step)
	}
	return s.oversize
}

// size is the least that the syntax shows a value to be. Zero is unknown.
type size struct {
	number float64
	// bytes is a string's length, items a list's, and inner that of all the strings in a list.
	bytes, items, inner float64
}

type sizer struct {
	limit float64
	// fields are the expressions given to each name.
	fields   map[string][]ast.Expr
	sizes    map[ast.Expr]size
	oversize ast.Expr
}

func (s *sizer) of(expr ast.Expr) size {
	if known, ok := s.sizes[expr]; ok {
		return known
	}
	s.sizes[expr] = size{} // A reference may lead back here.
	found := s.measure(expr)
	if s.oversize == nil && found.bytes+found.items*itemBytes > s.limit {
		s.oversize = expr
	}
	s.sizes[expr] = found
	return found
}

func (s *sizer) measure(expr ast.Expr) (found size) {
	switch e := expr.(type) {
	case *ast.BasicLit:
		return sizeOfLiteral(e)
	case *ast.ParenExpr:
		return s.of(e.X)
	case *ast.Ident, *ast.SelectorExpr:
		// A name that is given twice may belong to two fields.
		if given := s.fields[lastName(e)]; len(given) == 1 {
			return s.of(given[0])
		}
	case *ast.Interpolation:
		for _, part := range e.Elts {
			found.bytes += s.of(part).bytes
		}
	case *ast.ListLit:
		for _, item := range e.Elts {
			found.items, found.inner = found.items+1, found.inner+s.of(item).bytes
		}
	case *ast.BinaryExpr:
		return combine(e.Op, s.of(e.X), s.of(e.Y))
	case *ast.CallExpr:
		if function, ok := e.Fun.(*ast.SelectorExpr); ok && len(e.Args) >= 2 {
			return call(lastName(function), s.of(e.Args[0]), s.of(e.Args[1]))
		}
	}
	return found
}

func sizeOfLiteral(lit *ast.BasicLit) size {
	if lit.Kind == token.STRING {
		text, _ := cueliteral.Unquote(lit.Value) // A piece of an interpolation counts as nothing.
		return size{bytes: float64(len(text))}
	}
	var info cueliteral.NumInfo
	if cueliteral.ParseNum(lit.Value, &info) != nil {
		return size{}
	}
	number, _ := strconv.ParseFloat(info.String(), 64)
	return size{number: number}
}

func combine(op token.Token, a, b size) size {
	switch op {
	case token.MUL:
		return size{number: a.number * b.number, bytes: repeat(a, b).bytes + repeat(b, a).bytes}
	case token.ADD:
		return size{number: max(a.number, b.number), bytes: a.bytes + b.bytes}
	case token.AND:
		return size{max(a.number, b.number), max(a.bytes, b.bytes), max(a.items, b.items), max(a.inner, b.inner)}
	}
	return size{}
}

// call covers the functions of the packages strings, list and math/bits that
// allocate their whole result at once.
func call(name string, a, b size) size {
	switch name {
	case "Repeat":
		return repeat(a, b)
	case "Join":
		return size{bytes: a.inner + max(a.items-1, 0)*b.bytes}
	case "Lsh", "Set":
		return size{bytes: b.number / 8}
	}
	return size{}
}

func repeat(value, count size) size {
	if count.number > maxRepeat {
		return size{}
	}
	return size{bytes: value.bytes * count.number, items: value.items * count.number, inner: value.inner * count.number}
}
