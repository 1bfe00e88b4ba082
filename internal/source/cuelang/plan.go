package cuelang

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cuelang.org/go/cue/load"
	"cuelang.org/go/cue/parser"

	"github.com/berth-k8s/berth/internal/source/document"
)

// unit is one call of CUE's loader. The packages of one module share a unit,
// so that what they import is read once.
type unit struct {
	// name is the user's path for the unit's first part.
	name string
	// root is the absolute folder that args are relative to.
	root string
	args []string
	// overlay holds the files that have been read already, as UTF-8.
	overlay map[string]load.Source
	// folders are those that came from reading a folder, not from a pattern.
	folders map[string]bool
	// loose is set for a file that was found in a folder and has no package.
	loose bool
	// mentionsSecret is for errors that come before there is any syntax to go by.
	mentionsSecret bool
}

// file is a CUE file with its package's name, which may be empty.
type file struct {
	path, text, pkg string
}

type planner struct {
	*evaluator
	units   []*unit
	modules map[string]*unit
}

func (e *evaluator) plan(paths []string) []*unit {
	p := planner{evaluator: e, modules: map[string]*unit{}}
	var named []file
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			p.addPattern(path)
		case info.IsDir():
			p.addFolder(path, "", true)
		default:
			named = append(named, p.open(path)...)
		}
	}
	p.addFiles(named)
	return p.units
}

// open returns the file, or none after reporting why.
func (e *evaluator) open(path string) []file {
	text, err := e.files.text(path)
	if err != nil {
		e.fail(path, document.Unreadable(err))
		return nil
	}
	f := file{path: path, text: text}
	// The loader reports a syntax error, so here it only means no package.
	if syntax, _ := parser.ParseFile(path, text, parser.PackageClauseOnly); syntax != nil && syntax.PackageName() != "_" {
		f.pkg = syntax.PackageName()
	}
	return []file{f}
}

// addFiles unifies the files of each package. Those with none join the first.
func (p *planner) addFiles(named []file) {
	first := ""
	for _, f := range named {
		first = cmp.Or(first, f.pkg)
	}
	byPackage := map[string]*unit{}
	for _, f := range named {
		pkg := cmp.Or(f.pkg, first)
		if byPackage[pkg] == nil {
			byPackage[pkg] = p.newUnit(f.path, rootOf(filepath.Dir(f.path)))
		}
		byPackage[pkg].add(absolute(f.path), f)
	}
}

// addPattern adds such as ./apps/..., ./apps:web or ./...:web.
func (p *planner) addPattern(pattern string) {
	folder, pkg, _ := strings.Cut(pattern, ":")
	found := false
	if filepath.Base(folder) != "..." {
		found = p.addFolder(folder, pkg, false)
	} else if err := walkPackages(filepath.Dir(folder), func(folder string) { found = p.addFolder(folder, pkg, false) || found }); err != nil {
		p.fail(pattern, document.Unreadable(err))
		return
	}
	if !found {
		p.fail(pattern, "matches no CUE package; a file belongs to one only if it has a package clause")
	}
}

// walkPackages visits the folders that "..." stands for in cue export.
func walkPackages(base string, visit func(folder string)) error {
	// The separator makes the walk follow a base that is a link.
	top := base + string(filepath.Separator)
	return filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if name := entry.Name(); path != top && (isIgnored(name) || name == "cue.mod" || name == "testdata" || isModule(path)) {
			return fs.SkipDir
		}
		visit(filepath.Clean(path))
		return nil
	})
}

func isIgnored(name string) bool {
	return name[0] == '.' || name[0] == '_' || strings.HasSuffix(name, "_test.cue") || strings.HasSuffix(name, "_tool.cue")
}

// addFolder adds a folder's packages, or only the one named, and reports
// whether it has any. With loose set, each file in no package stands alone.
func (p *planner) addFolder(folder, only string, loose bool) (found bool) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		p.fail(folder, document.Unreadable(err))
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		isValues := slices.ContainsFunc(p.options.Values, func(values string) bool { return absolute(values) == absolute(path) })
		if entry.IsDir() || filepath.Ext(path) != ".cue" || entry.Name()[0] == '.' || isValues {
			continue
		}
		if isIgnored(entry.Name()) {
			if loose {
				p.result.Skipped[path] = "cue export leaves out a file of this name"
			}
			continue
		}
		for _, f := range p.open(path) {
			switch {
			case f.pkg == "" && loose:
				u := p.newUnit(path, rootOf(folder))
				u.add(absolute(path), f)
				u.loose = true
			case f.pkg != "" && (only == "" || only == f.pkg):
				p.addPackage(folder, f).folders[absolute(folder)] = loose
				found = true
			}
		}
	}
	return found
}

func (p *planner) addPackage(folder string, f file) *unit {
	root := rootOf(folder)
	if p.modules[root] == nil {
		p.modules[root] = p.newUnit(folder, root)
	}
	arg := "."
	if relative, err := filepath.Rel(root, absolute(folder)); err == nil && relative != "." {
		arg = "./" + filepath.ToSlash(relative)
	}
	p.modules[root].add(arg+":"+f.pkg, f)
	return p.modules[root]
}

func (p *planner) newUnit(name, root string) *unit {
	u := &unit{name: name, root: root, overlay: map[string]load.Source{}, folders: map[string]bool{}}
	p.units = append(p.units, u)
	return u
}

func (u *unit) add(arg string, f file) {
	if !slices.Contains(u.args, arg) {
		u.args = append(u.args, arg)
	}
	u.overlay[absolute(f.path)] = load.FromString(f.text)
	u.mentionsSecret = u.mentionsSecret || mentionsSecret(f.text)
}

// rootOf returns the module that a folder is in, or else the folder itself.
func rootOf(folder string) string {
	folder = absolute(folder)
	for parent := folder; ; parent = filepath.Dir(parent) {
		if isModule(parent) {
			return parent
		}
		if parent == filepath.Dir(parent) {
			return folder
		}
	}
}

func isModule(folder string) bool {
	info, err := os.Stat(filepath.Join(folder, "cue.mod"))
	return err == nil && info.IsDir()
}

// display names a file as the user would: relative if they named its unit so.
func (u *unit) display(path string) string {
	if !filepath.IsAbs(u.name) && filepath.IsAbs(path) && (within(path, u.root) || within(path, absolute("."))) {
		if relative, err := filepath.Rel(absolute("."), path); err == nil {
			return relative
		}
	}
	return path
}
