package cuelang

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/build"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/encoding/json"
	"cuelang.org/go/encoding/yaml"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/source/document"
)

// checkValues refuses a values file whose aliases expand too far, and places
// the syntax errors that CUE's YAML parser gives no position.
func checkValues(f file) []manifest.Finding {
	findings := document.CheckAliases(f.path, []byte(f.text))
	if len(findings) > 0 || strings.EqualFold(filepath.Ext(f.path), ".cue") {
		return findings
	}
	if _, err := parseValues(f.path, f.text); err != nil {
		if fault, ok := document.Fault(f.path, []byte(f.text)); ok {
			fault.Rule = Rule
			return []manifest.Finding{fault}
		}
	}
	return nil
}

// addValues makes each values file one more file of the package, so that it
// can set hidden fields and the package can refer to its fields.
func (e *evaluator) addValues(instance *build.Instance) error {
	for _, f := range e.values {
		syntax, err := parseValues(f.path, f.text)
		if err != nil {
			return err
		}
		syntax.Decls = slices.DeleteFunc(syntax.Decls, func(decl ast.Decl) bool {
			_, isPackage := decl.(*ast.Package)
			return isPackage
		})
		if instance.PkgName != "" {
			syntax.Decls = slices.Insert(syntax.Decls, 0, ast.Decl(&ast.Package{Name: ast.NewIdent(instance.PkgName)}))
		}
		if err := instance.AddSyntax(syntax); err != nil {
			return err
		}
	}
	return nil
}

func parseValues(path, text string) (*ast.File, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".cue":
		return parser.ParseFile(path, text)
	case ".json":
		expr, err := json.Extract(path, []byte(text))
		if err != nil {
			return nil, err
		}
		return &ast.File{Filename: path, Decls: declarations(expr)}, nil
	}
	syntax, documents := &ast.File{Filename: path}, yaml.NewDecoder(path, strings.NewReader(text))
	for {
		expr, err := documents.Extract()
		if errors.Is(err, io.EOF) {
			return syntax, nil
		} else if err != nil {
			return nil, err
		}
		syntax.Decls = append(syntax.Decls, declarations(expr)...)
	}
}

// declarations returns what one document adds to a file. An empty one adds nothing.
func declarations(expr ast.Expr) []ast.Decl {
	switch expr := expr.(type) {
	case *ast.StructLit:
		return expr.Elts
	case *ast.BasicLit:
		if expr.Value == "null" {
			return nil
		}
	}
	return []ast.Decl{&ast.EmbedDecl{Expr: expr}}
}
