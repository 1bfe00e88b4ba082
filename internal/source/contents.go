package source

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/source/document"
)

// maxBlank is the size above which a file is not read just to see whether it is blank.
const maxBlank = 64

// notText is said of a file with a manifest's name that no YAML could have become by an edit.
const notText = "this is not YAML or JSON. It may be encrypted, as by git-crypt, or stand for a file that was not fetched, as with Git LFS"

// noteFile records what a YAML or JSON file gave.
func (l *loader) noteFile(path string, file document.File) {
	holds := manifest.HoldsObjects
	switch {
	case file.NotManifest == "" || file.CommentedOut:
	case file.HasData:
		holds = manifest.HoldsOther
	default:
		holds = manifest.HoldsNothing
	}
	l.note(path, holds)
}

func (l *loader) note(path string, holds manifest.Holds) {
	l.read.Files = append(l.read.Files, manifest.SourceFile{Path: displayName(path), Holds: holds, Name: l.inputs.nameOf(path)})
}

// noteBlanks records the empty files among the parts of charts, CUE packages and
// values. Their evaluators take each for one that says nothing.
func (l *loader) noteBlanks() {
	for _, folder := range l.inputs.emptyFolders {
		l.note(folder, manifest.HoldsNothing)
	}
	l.noteIfBlank(l.options.Values.Files...)
	for _, root := range slices.Concat(l.inputs.charts, l.inputs.cue) {
		root = withoutPattern(root)
		// What cannot be read, the evaluator has reported.
		_ = filepath.WalkDir(filepath.Clean(root), func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
			case entry.IsDir() && path != filepath.Clean(root) && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "cue.mod" || entry.Name() == "node_modules"):
				return fs.SkipDir
			case filepath.Ext(path) == ".cue", slices.Contains(l.inputs.charts, root) && isManifestName(path):
				l.noteIfBlank(path)
			}
			return nil
		})
	}
	slices.SortFunc(l.read.Files, func(a, b manifest.SourceFile) int { return strings.Compare(a.Path, b.Path) })
	l.read.Files = slices.Compact(l.read.Files)
}

func (l *loader) noteIfBlank(paths ...string) {
	for _, path := range paths {
		if info, err := os.Stat(path); path != Stdin && (err != nil || info.IsDir() || info.Size() > maxBlank) {
			continue
		}
		if data, err := l.options.Reader.Read(path); err == nil && len(bytes.Trim(data, " \t\r\n-\ufeff")) == 0 {
			l.note(path, manifest.HoldsNothing)
		}
	}
}

func isManifestName(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(path)))
}

// nameOf returns a path within the named folder that holds it, or else its last element.
func (in *inputs) nameOf(path string) string {
	for _, root := range in.roots {
		if relative, err := filepath.Rel(root, path); err == nil && relative != "." && filepath.IsLocal(relative) {
			return filepath.ToSlash(relative)
		}
	}
	return filepath.Base(path)
}

// withoutPattern drops CUE's /... and :package from a path, and keeps a Windows drive's colon.
func withoutPattern(path string) string {
	volume := filepath.VolumeName(path)
	rest, _, _ := strings.Cut(strings.TrimSuffix(path[len(volume):], "..."), ":")
	return volume + rest
}
