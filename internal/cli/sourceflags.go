package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/source"
	"github.com/berth-k8s/berth/internal/source/chart"
	"github.com/berth-k8s/berth/internal/source/remote"
	"github.com/berth-k8s/berth/internal/source/watchdog"
)

// sourceFlags say what to read, and how to evaluate it.
type sourceFlags struct {
	files []string
	// given is completed by options.
	given    source.Options
	memory   resource.QuantityValue
	registry remote.Options
}

func (f *sourceFlags) add(cmd *cobra.Command) {
	f.addChart(cmd)
	defer app.UnderHeading(cmd, app.SourceHeading)()
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "another way to give a `SOURCE`")
	flags.StringArrayVar(&f.given.Values.Files, "values", nil, "values `file` for a chart, or to unify with CUE")
	flags.StringArrayVarP(&f.given.Tags, "inject", "t", nil, "CUE tag, as `name=value` or name")
	flags.StringArrayVarP(&f.given.Expressions, "expression", "e", nil, "take only the objects in this CUE `expression`")
	flags.DurationVar(&f.given.Limits.Time, "eval-timeout", watchdog.DefaultTime, "longest that CUE, a kustomization or a chart may evaluate")
	f.memory.Quantity = *resource.NewQuantity(watchdog.DefaultMemory, resource.BinarySI)
	flags.Var(&f.memory, "eval-memory", "most memory that reading the sources may use")
	// Habit from kubectl types it, and it asks for what happens anyway.
	flags.BoolP("recursive", "R", true, "folders are always read recursively")
	flags.Lookup("recursive").Hidden = true
}

// load reads the sources, and renders their charts with no cluster. What is wrong with them is in the result's findings.
func (f *sourceFlags) load(ctx context.Context, a *app.App, args []string, target chart.Target) (source.Result, error) {
	sources, err := f.open(ctx, a, args, target)
	if err != nil {
		return source.Result{}, err
	}
	a.Busy("rendering")
	return sources.Render(ctx, target)
}

// open reads the sources that args and -f name, once.
func (f *sourceFlags) open(ctx context.Context, a *app.App, args []string, target chart.Target) (*source.Sources, error) {
	paths := slices.Concat(args, f.files)
	if len(paths) == 0 {
		return nil, errNoSource
	}
	options, err := f.options(a)
	if err != nil {
		return nil, err
	}
	a.Busy(readingSources)
	target.APIVersions = options.Target.APIVersions
	options.Target = target
	sources, err := source.Open(ctx, paths, options)
	if err == nil {
		sayPassedOver(a, sources.Skipped())
	}
	return sources, err
}

const readingSources = "reading the sources"

var errNoSource = app.Usagef("no source given: name a file, a folder, or - for standard input, or work in a folder that has a berth.yaml")

func (f *sourceFlags) options(a *app.App) (source.Options, error) {
	if f.given.Limits.Time < 0 || f.memory.Sign() < 0 {
		return source.Options{}, app.Usagef("--eval-timeout and --eval-memory cannot be negative")
	}
	// There is one client, so that a range means one version for the whole run.
	if f.given.Remote.Client == nil {
		f.registry.Progress = a.Progress()
		f.given.Remote.Client = remote.New(f.registry)
	}
	options := f.given
	options.Reader, options.Limits.Memory = source.NewReader(a.Stdin(readingSources)), uint64(f.memory.Value())
	return options, nil
}

func sayPassedOver(a *app.App, skipped []source.Skipped) {
	style := a.Style(a.Err)
	for _, s := range skipped {
		a.Settle()
		fmt.Fprintln(a.Err, style.Dim(fmt.Sprintf("skipped %s: %s", s.Path, s.Reason)))
	}
}
