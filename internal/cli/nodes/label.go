package nodes

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/forecast/impact"
	"github.com/berth-k8s/berth/internal/nodelabel"
	"github.com/berth-k8s/berth/internal/relabel"
	"github.com/berth-k8s/berth/internal/report"
	"github.com/berth-k8s/berth/internal/result"
)

// Label is berth label.
func Label(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "label",
		Short:   "Change node labels, all or nothing, after showing the impact",
		Example: "  berth label nodes worker-1 --add example.com/pool=cache",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return app.Usagef("say what to label: berth label nodes")
		},
	}
	cmd.AddCommand(newLabelNodesCommand(a))
	return cmd
}

func newLabelNodesCommand(a *app.App) *cobra.Command {
	var flags labelFlags
	cmd := &cobra.Command{
		Use:     "nodes (NAME... | -l SELECTOR | --all) OPERATION...",
		Aliases: []string{"node", "no"},
		Short:   "Change node labels, all or nothing, after showing the impact",
		Long: `Change node labels, all or nothing, after showing what depends on them.

Operations run in the order typed, and each is checked on every node before the
first write. kubectl's KEY=VALUE, KEY- and --overwrite work too. If a write
fails, or on Ctrl-C, the nodes already changed are put back.

A change that deletes DaemonSet pods or strands a workload is refused, with exit
code 1, unless --allow-disruption is given.`,
		Example: `  berth label nodes worker-1 worker-2 --add example.com/pool=cache
  berth label nodes -l example.com/pool=cache --update example.com/pool=web --dry-run
  berth label nodes --all --delete disk --snapshot prod.snapshot
  berth label nodes worker-1 disk=ssd --overwrite --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			request, err := flags.request(cmd, args)
			if err != nil {
				return err
			}
			return labelNodes(cmd.Context(), a, request, &flags)
		},
	}
	flags.add(cmd)
	return cmd
}

func labelNodes(ctx context.Context, a *app.App, request nodelabel.Request, flags *labelFlags) error {
	preview := flags.previews()
	if invalid := relabel.Invalid(request); invalid != nil {
		return showLabels(a, invalid, flags, report.LabelPlan)
	}
	snap, client, err := a.ClusterState(ctx, flags.snapshot, app.Access(preview), impact.Kinds)
	if err != nil {
		return labelsFailed(a, err, flags)
	}
	planned, err := relabel.Plan(ctx, snap, request, flags.allowDisruption, a.Progress())
	if err != nil {
		return labelsFailed(a, err, flags)
	}
	labelled := planned.Relabel
	labelled.DryRun = preview
	if client != nil {
		labelled.Context = client.Context
	}
	if preview || labelled.Refused || !labelled.HasChanges() {
		return showLabels(a, labelled, flags, report.LabelPlan)
	}

	show := func(w io.Writer, style report.Style) { report.LabelPlan(w, style, labelled) }
	if err = a.Confirm(ctx, flags.output, flags.yes, "Change these labels?", show); err == nil {
		a.Busy("changing the labels")
		planned.Apply(ctx, client, undoFlags(a, client.Context, flags.yes), a.Progress())
	} else if !errors.Is(err, app.ErrDeclined) || flags.output.Format == app.FormatText {
		return err
	}
	return errors.Join(err, showLabels(a, labelled, flags, report.LabelOutcome))
}

// labelsFailed ends a run that has no plan. Exit code 1 still comes with its JSON document.
func labelsFailed(a *app.App, err error, flags *labelFlags) error {
	if flags.output.Format == app.FormatText || app.ExitCode(err) != app.ExitNo {
		return err
	}
	a.Settle()
	labelled := &result.Relabel{Nodes: []result.NodeEdits{}, Impact: []result.Impact{}, Error: app.ErrorText(err)}
	return errors.Join(err, report.JSON(a.Out, labelled))
}

// showLabels ends a run, with an error if it was refused or has failed.
func showLabels(a *app.App, labelled *result.Relabel, flags *labelFlags, text func(io.Writer, report.Style, *result.Relabel)) error {
	if err := app.Show(a, flags.output, labelled, text); err != nil || labelled.Error == "" {
		return err
	}
	return errors.New(labelled.Error)
}

// undoFlags send the undo command to the same cluster, even if the current
// context has changed by then.
func undoFlags(a *app.App, kubeContext string, yes bool) []string {
	words := a.Cluster.Words(kubeContext)
	if yes {
		words = append(words, "--yes")
	}
	return words
}
