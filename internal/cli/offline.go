package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/source"
	"github.com/berth-k8s/berth/internal/source/chart"
)

// addWhatIf registers the flags that plan on something other than the cluster as it is.
func (f *planFlags) addWhatIf(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.snapshot, "snapshot", "", "forecast on this snapshot or kubectl dump `file`, with no cluster and no diff")
	cmd.Flags().Var(app.Value{Kind: "selector", Parse: f.setWithoutNodes}, "without-nodes",
		"forecast as if the nodes with these labels were lost, with or without a SOURCE")
}

func (f *planFlags) setWithoutNodes(text string) error {
	selector, err := labels.Parse(text)
	switch {
	case err != nil:
		return err
	case selector.Empty():
		return errors.New("give a label selector, such as topology.kubernetes.io/zone=a")
	case f.options.Forecast.WithoutNodes != nil:
		return errors.New("give one selector, such as 'topology.kubernetes.io/zone in (a,b)'")
	}
	f.options.Forecast.WithoutNodes = selector
	return nil
}

// run plans against the cluster, unless there is no diff to show.
func (f *planFlags) run(ctx context.Context, a *app.App, args []string) (summary *result.Plan, err error) {
	sourceless := f.options.Forecast.WithoutNodes != nil && len(args)+len(f.input.sources.files) == 0
	if err := validateName(f.input.name); err != nil && f.input.name != "" {
		return nil, err
	}
	if err := f.input.validate(args); err != nil && !sourceless {
		return nil, err
	}
	if f.snapshot != "" || sourceless {
		summary, err = f.planOffline(ctx, a, args, sourceless)
	} else {
		summary, err = f.plan(ctx, a, args)
	}
	if _, noNodes := errors.AsType[*forecast.NoNodesError](err); noNodes {
		return nil, app.Usagef("--without-nodes: %w", err)
	}
	return summary, err
}

func (f *planFlags) planOffline(ctx context.Context, a *app.App, args []string, sourceless bool) (*result.Plan, error) {
	if f.snapshot == source.Stdin && slices.Contains(slices.Concat(args, f.input.sources.files), source.Stdin) {
		return nil, app.Usagef("standard input can be the snapshot or a source, not both")
	}
	snap, _, err := a.ClusterState(ctx, f.snapshot, app.ReadOnly, forecast.Kinds())
	if err != nil {
		return nil, err
	}
	options, input := f.options, plan.Input{}
	if options.Check, input.Findings, err = f.input.checks.options(ctx, a, snap); err != nil {
		return nil, err
	}
	if !sourceless {
		loaded, err := f.input.sources.load(ctx, a, args, chart.Target{
			Release: f.input.name, Namespace: cmp.Or(options.Check.Namespace, metav1.NamespaceDefault), KubeVersion: options.Check.KubeVersion,
		})
		if err != nil {
			return nil, err
		}
		input.Objects, input.Findings = loaded.Objects, append(input.Findings, loaded.Findings...)
	}
	options.Progress = a.Progress()
	a.Busy("checking")
	return release.PlanOffline(ctx, snap, f.input.name, input, options)
}
