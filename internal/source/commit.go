package source

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// gitTimeout bounds all the questions to git, whose answer is only a label.
const gitTimeout = 10 * time.Second

// Commit returns the git commit that the sources and values files come from,
// with "-dirty" after it if one of them is untracked or any tracked file has changed. It is empty
// without git, or if git tracks none of them.
func (s *Sources) Commit(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	var folders []string
	named := map[string][]string{}
	for _, path := range slices.Concat(s.paths, s.options.Values.Files) {
		path = withoutPattern(path)
		info, err := os.Stat(path)
		if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
			continue
		}
		folder, name := realPath(path), "."
		if !info.IsDir() {
			folder, name = filepath.Split(folder)
		}
		if named[folder] = append(named[folder], name); len(named[folder]) == 1 {
			folders = append(folders, folder)
		}
	}
	var commit, dirty string
	for _, folder := range folders {
		// An overlay's base and a package's imports may be anywhere in the repository.
		status := git(ctx, folder, "status", "--porcelain=v2", "--branch", "--untracked-files=no")
		head, isRepository := strings.CutPrefix(status, "# branch.oid ")
		if !isRepository {
			continue
		}
		list := func(flags ...string) bool {
			return git(ctx, folder, slices.Concat([]string{"ls-files"}, flags, []string{"--"}, named[folder])...) != ""
		}
		if commit == "" && list() && !strings.HasPrefix(head, "(initial)") {
			commit, _, _ = strings.Cut(head, "\n")
		}
		if strings.Count(status, "\n") > strings.Count(status, "\n#")+1 || list("--others", "--exclude-standard") {
			dirty = "-dirty"
		}
	}
	if commit == "" {
		return ""
	}
	return commit + dirty
}

// git returns what the command prints, or nothing if it fails. It writes no
// index, and starts no monitor that the repository's settings name.
func git(ctx context.Context, folder string, args ...string) string {
	cmd := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false", "-C", folder}, args...)...)
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return string(out)
}
