package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/project"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/saved"
)

func newApplyCommand(a *app.App) *cobra.Command {
	var (
		input     inputFlags
		flags     releaseFlags
		savedPath string
	)
	cmd := &cobra.Command{
		Use:   "apply [-r RELEASE] [SOURCE...]",
		Short: "Check, plan, ask, apply and wait",
		Long: `Apply the sources as a new revision of a release.

berth shows the plan and asks, applies in dependency order, waits until
everything is ready, and then deletes what has left the sources. A change that
the server would refuse, or that would wedge, is refused before the first write.
If a run is cut off, the same command finishes the job.

With no SOURCE, apply the project in berth.yaml: every release, on every cluster
of the environment, after one plan for them all.`,
		Example: `  berth apply -r shop ./deploy
  berth apply -r shop ./deploy -n shop --create-namespace --yes
  berth apply -r shop ./deploy --yes --rollback-on-failure
  berth apply --env prod --plan reviewed.json --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if flags.options.NoWait && flags.options.RollbackOnFailure {
				return app.Usagef("--rollback-on-failure needs the wait that --no-wait skips")
			}
			var reviewed *saved.File
			whole, err := flags.project.chosen(args)
			if err == nil && cmd.Flags().Changed("plan") {
				reviewed, err = saved.Read(savedPath)
			}
			if err != nil {
				return app.CannotRun(err)
			}
			if whole {
				return flags.changeProject(cmd.Context(), a, plan.Apply, &input, func(c *project.Command) { c.Saved = reviewed })
			}
			if input.name == "" {
				return app.Usagef("name the release with -r: it has no default, since two folders of one name would prune each other")
			}
			if err := input.validate(args); err != nil {
				return err
			}
			return flags.change(cmd.Context(), a, input.name, func(r *release.Release, ctx context.Context) (*result.Outcome, error) {
				loaded, err := input.load(ctx, a, args, r)
				if err != nil {
					return nil, err
				}
				if reviewed != nil {
					return reviewed.Apply(ctx, r, loaded)
				}
				return r.Apply(ctx, loaded)
			})
		},
	}
	input.add(cmd)
	flags.addPlanning(cmd)
	flags.addForecast(cmd)
	flags.addForcePrune(cmd)
	flags.addAllowDisruption(cmd)
	flags.addCreateNamespace(cmd)
	addChartOptions(cmd, &flags.options.Charts)
	flags.addProofs(cmd)
	flags.addWriting(cmd)
	flags.addRevising(cmd)
	flags.addSteps(cmd)
	flags.addRolloutID(cmd)
	flags.addStepping(cmd)
	cmd.Flags().BoolVar(&flags.options.RollbackOnFailure, "rollback-on-failure", false, "return to the last ready revision if this one fails")
	cmd.MarkFlagsMutuallyExclusive("rollback-on-failure", "no-abort")
	cmd.MarkFlagsMutuallyExclusive("test", "no-wait")
	cmd.Flags().StringVar(&savedPath, "plan", "", "write nothing unless the plan is the one saved in this `file`")
	flags.project.add(cmd)
	flags.project.addConcurrency()
	flags.project.addPruning()
	return cmd
}
