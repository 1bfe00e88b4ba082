package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/project"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/result"
)

func newPromoteCommand(a *app.App) *cobra.Command {
	var (
		flags     releaseFlags
		promotion plan.Promotion
	)
	cmd := &cobra.Command{
		Use:   "promote [RELEASE]",
		Short: "Take a paused rollout to its next pause",
		Long: `Take a rollout in batches past its pause, and on to the next one or the end.

It needs no sources, and works from any machine. A rollout that was cut off goes
on to the pause that it was heading for, and serves what is left of a wait.
A batch that fails aborts the rollout, unless --no-abort.`,
		Example: `  berth promote shop
  berth promote shop --workload web --verify ./smoke-test.sh
  berth promote shop --all --yes
  berth promote --env prod`,
		Args: flags.project.takesRelease,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && len(promotion.Workloads) > 0 && flags.project.only == "" {
				return app.Usagef("--workload needs its release: name that with -r")
			}
			if len(args) == 0 {
				return flags.changeProject(cmd.Context(), a, plan.Promote, nil, func(c *project.Command) { c.Promotion = promotion })
			}
			return flags.change(cmd.Context(), a, args[0], func(r *release.Release, ctx context.Context) (*result.Outcome, error) {
				return r.Promote(ctx, promotion)
			})
		},
	}
	cmd.Flags().BoolVar(&promotion.All, "all", false, "pass every pause, and go on to the end")
	cmd.Flags().StringArrayVar(&promotion.Workloads, "workload", nil, "promote only this `workload`: NAME, KIND/NAME or KIND/NAMESPACE/NAME (repeatable)")
	flags.addStepping(cmd)
	flags.addGates(cmd)
	flags.addPlanning(cmd)
	flags.addAllowDisruption(cmd)
	flags.addWriting(cmd)
	flags.project.add(cmd)
	flags.project.addConcurrency()
	return cmd
}
