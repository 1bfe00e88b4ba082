package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
)

func newAbortCommand(a *app.App) *cobra.Command {
	var flags releaseFlags
	cmd := &cobra.Command{
		Use:   "abort [RELEASE]",
		Short: "End a rollout, and go back to the stable revision",
		Long: `Return the whole release, ConfigMaps too, to the revision that was stable when
its rollout in batches began.

It needs no sources, and works from any machine. Another berth that is running
the rollout is stopped first. An abort never runs a Job, and is never refused on
a forecast. If no rollout is in progress, it writes nothing and says so.`,
		Example: `  berth abort shop
  berth abort shop --yes
  berth abort --env prod`,
		Args: flags.project.takesRelease,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return flags.changeProject(cmd.Context(), a, plan.Abort, nil, nil)
			}
			return flags.change(cmd.Context(), a, args[0], (*release.Release).Abort)
		},
	}
	flags.addPlanning(cmd)
	flags.addAllowDisruption(cmd)
	flags.addWriting(cmd)
	flags.project.add(cmd)
	flags.project.addConcurrency()
	return cmd
}
