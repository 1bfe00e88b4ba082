package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/project"
	"github.com/berth-k8s/berth/internal/project/file"
	"github.com/berth-k8s/berth/internal/shell"
	"github.com/berth-k8s/berth/internal/source"
)

const projectUsage = "project's `file` (default: berth.yaml or berth.cue in this folder)"

// projectFlags choose a project, and what of it to work on.
type projectFlags struct {
	cmd         *cobra.Command
	path, env   string
	only        string
	concurrency int
	prune       bool
}

func (f *projectFlags) add(cmd *cobra.Command) {
	defer app.UnderHeading(cmd, app.ProjectHeading)()
	f.cmd, f.concurrency = cmd, project.DefaultConcurrency
	cmd.Flags().StringVar(&f.path, "project", "", projectUsage)
	cmd.Flags().StringVar(&f.env, "env", "", "`name` of the project's environment")
	if cmd.Flags().Lookup("release") == nil {
		cmd.Flags().StringVarP(&f.only, "release", "r", "", "`name` of the one release of the project to work on")
	}
}

func (f *projectFlags) addConcurrency() {
	defer app.UnderHeading(f.cmd, app.ProjectHeading)()
	f.cmd.Flags().IntVar(&f.concurrency, "concurrency", project.DefaultConcurrency, "how many of a cluster's releases to work on at once")
}

func (f *projectFlags) addPruning() {
	defer app.UnderHeading(f.cmd, app.ProjectHeading)()
	f.cmd.Flags().BoolVar(&f.prune, "prune-releases", false, "delete the releases that have left the project, or are disabled")
}

// given returns the first of the flags that was typed, or "".
func (f *projectFlags) given(names ...string) string {
	if i := slices.IndexFunc(names, f.cmd.Flags().Changed); i >= 0 {
		return "--" + names[i]
	}
	return ""
}

// chosen reports whether the command is for a project, as it is if it names no
// source or release and there is one. It refuses a mix of the two ways.
func (f *projectFlags) chosen(args []string) (bool, error) {
	own := f.given("project", "env", "concurrency", "prune-releases")
	if own == "" && f.only != "" {
		own = "-r"
	}
	if len(args) > 0 || f.given("filename") != "" {
		if own != "" {
			return false, app.Usagef("%s is for a project, which names its own sources and releases: leave out %s", own, append(args, "-f")[0])
		}
		return false, nil
	}
	_, err := file.Find(".")
	return own != "" || !errors.Is(err, file.ErrNone), nil
}

// takesRelease accepts a release's name, or nothing where there is a project.
func (f *projectFlags) takesRelease(cmd *cobra.Command, args []string) error {
	if whole, err := f.chosen(args); err != nil {
		return fmt.Errorf("%w, or give it with -r", err)
	} else if whole {
		return nil
	}
	return app.Takes(1, 1)(cmd, args)
}

// read reads the project. It takes the tags if it is CUE.
func (f *projectFlags) read(ctx context.Context, a *app.App, sources *source.Options) (*file.Project, error) {
	// An unset variable must not choose what happens to be at hand.
	for _, name := range []string{"project", "env", "release", "context"} {
		if f.given(name) != "" && f.cmd.Flag(name).Value.String() == "" {
			return nil, app.Usagef("--%s is empty", name)
		}
	}
	path, err := file.Find(cmp.Or(f.path, "."))
	if errors.Is(err, file.ErrNone) {
		err = fmt.Errorf("%w in %s", err, cmp.Or(f.path, "this folder"))
	}
	if err != nil {
		return nil, app.CannotRun(err)
	}
	var tags []string
	if file.IsCUE(path) {
		tags, sources.Tags = sources.Tags, nil
	}
	a.Busy("reading the project")
	return file.Read(ctx, path, tags, sources.Limits)
}

// open makes the command for the chosen environment. sources is nil for a verb that reads none.
func (f *projectFlags) open(ctx context.Context, a *app.App, sources *sourceFlags, mode app.Access) (*project.Command, error) {
	if flag := f.given("repo", "version", "expression"); flag != "" {
		return nil, app.Usagef("%s is for a SOURCE on the command line: a project's file says that for each release", flag)
	}
	if f.concurrency < 1 {
		return nil, app.Usagef("--concurrency must be at least 1")
	}
	inputs := &project.Inputs{Skipped: func(skipped []source.Skipped) { sayPassedOver(a, skipped) }}
	if sources != nil {
		var err error
		if inputs.Flags, err = sources.options(a); err != nil {
			return nil, err
		}
		inputs.Remote = sources.registry
	}
	p, err := f.read(ctx, a, &inputs.Flags)
	if err != nil {
		return nil, err
	}
	c := &project.Command{Inputs: inputs, Concurrency: f.concurrency, PruneReleases: f.prune, TimeoutGiven: f.given("timeout") != ""}
	if c.Environment, err = p.Environment(f.env); err != nil {
		return nil, app.CannotRun(err)
	}
	if only := f.cmd.Flag("release").Value.String(); only != "" && f.prune {
		return nil, app.Usagef("--prune-releases is for the whole environment, so it cannot go with -r")
	} else if only != "" {
		if c.Only, err = c.Environment.Pick(only); err != nil {
			return nil, app.CannotRun(err)
		}
	}
	c.Connect = func(ctx context.Context, kubeContext string) (*cluster.Client, string, error) {
		kubeContext = cmp.Or(kubeContext, a.Cluster.Overrides.CurrentContext)
		client, err := a.ConnectTo(ctx, kubeContext, mode)
		return client, shell.Join(a.Cluster.Words(kubeContext)...), err
	}
	c.Options.Check.Namespace = a.Cluster.Namespace()
	return c, c.Aim(project.Aim{
		Context: a.Cluster.Overrides.CurrentContext, Namespace: a.Cluster.Namespace(), Sandbox: a.Cluster.Sandbox, Other: f.given("server", "cluster"),
	})
}
