package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/report"
	"github.com/berth-k8s/berth/internal/snapshot"
	"github.com/berth-k8s/berth/internal/source"
	"github.com/berth-k8s/berth/internal/source/chart"
)

const (
	formatSARIF  = "sarif"
	formatGitHub = "github"
)

type checkCommand struct {
	sources  sourceFlags
	checks   checkFlags
	output   app.Output
	release  string
	snapshot string
	project  projectFlags
}

func newCheckCommand(a *app.App) *cobra.Command {
	c := checkCommand{sources: sourceFlags{given: source.Options{WithoutKeys: true}}}
	cmd := &cobra.Command{
		Use:   "check [SOURCE...]",
		Short: "Give the API server's verdict offline, with source positions",
		Long: `Check the objects with the API server's own validation, and warn of what it
accepts but is surely a mistake. Each finding ends with the name of its rule.
Silence a warning with --ignore, or on one object with the annotation
berth.dev/ignore.

It dials nothing, unless --kubeconfig, --context, --server or --sandbox names a
cluster. Then that server's dry run has the last word.`,
		Example: `  berth check ./deploy
  berth check ./deploy --kube-version 1.35 --crds ./crds --strict
  berth check ./deploy --snapshot prod.json.gz -o sarif
  helm template ./chart | berth check -`,
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), a, args) },
	}
	c.sources.add(cmd)
	c.checks.add(cmd)
	c.output.Add(cmd, app.FormatText, app.FormatJSON, formatSARIF, formatGitHub)
	cmd.Flags().StringVarP(&c.release, "release", "r", "", "release `name` that charts are rendered for")
	cmd.Flags().StringVar(&c.snapshot, "snapshot", "", "take the version and the CRDs from this snapshot `file`")
	c.project.add(cmd)
	return cmd
}

func (c *checkCommand) run(ctx context.Context, a *app.App, args []string) error {
	if err := c.checks.validate(); err != nil {
		return err
	}
	if whole, err := c.project.chosen(args); err != nil {
		return err
	} else if whole {
		return c.checkProject(ctx, a)
	}
	client, known, err := c.target(ctx, a)
	if err != nil {
		return err
	}
	options, crdFindings, err := c.checks.options(ctx, a, known)
	if err != nil {
		return err
	}
	if client != nil {
		options.Namespace = client.Namespace
	}
	loaded, err := c.sources.load(ctx, a, args, chart.Target{Release: c.release, Namespace: options.Namespace, KubeVersion: options.KubeVersion})
	if err != nil {
		return err
	}
	input := plan.Input{Objects: loaded.Objects, Findings: slices.Concat(crdFindings, loaded.Findings)}
	a.Busy("checking")
	findings, err := release.CheckInput(ctx, client, input, options)
	findings = loaded.Earned(findings, check.NeedsWholeInput)
	a.Settle()
	// Checking does not stop half-way, but after Ctrl-C a script must not go on.
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if err := c.print(a, firstFile(loaded.Objects, slices.Concat(args, c.sources.files)), len(loaded.Objects), app.Masked(a, findings)); err != nil || !manifest.HasErrors(findings) {
		return err
	}
	return app.ErrNo
}

// target returns the cluster that a flag names, or nil, and what is known of
// the cluster. KUBECONFIG alone names none, so that a check is the same everywhere.
func (c *checkCommand) target(ctx context.Context, a *app.App) (*cluster.Client, *snapshot.Snapshot, error) {
	if c.snapshot != "" || !a.Cluster.NamesCluster() {
		known, err := knownFrom(ctx, a, c.snapshot)
		return nil, known, err
	}
	client, err := a.Connect(ctx, app.ReadOnly)
	if err != nil {
		return nil, nil, err
	}
	return client, &snapshot.Snapshot{ServerVersion: client.Version}, nil
}

// knownFrom reads --snapshot. With no file, nothing is known.
func knownFrom(ctx context.Context, a *app.App, file string) (*snapshot.Snapshot, error) {
	if file == "" {
		return &snapshot.Snapshot{}, nil
	}
	return a.LoadSnapshot(ctx, file)
}

// firstFile is where to put a finding about the input as a whole.
func firstFile(objects []*manifest.Object, paths []string) string {
	if len(objects) == 0 {
		return paths[0]
	}
	return cmp.Or(objects[0].Locate(nil).File, paths[0])
}

func (c *checkCommand) print(a *app.App, source string, objects int, findings []manifest.Finding) error {
	style := a.Style(a.Out)
	switch c.output.Format {
	case app.FormatJSON:
		return report.CheckJSON(a.Out, objects, findings)
	case formatSARIF:
		return report.FindingsSARIF(a.Out, builtVersions().Berth, source, findings)
	case formatGitHub:
		report.FindingsGitHub(a.Out, findings)
		fmt.Fprintln(a.Err, report.CheckSummary(a.Style(a.Err), objects, findings))
		return nil
	}
	report.Findings(a.Out, style, findings)
	_, err := fmt.Fprintln(a.Out, report.CheckSummary(style, objects, findings))
	return err
}
