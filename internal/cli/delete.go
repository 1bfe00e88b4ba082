package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
)

func newDeleteCommand(a *app.App) *cobra.Command {
	var flags releaseFlags
	cmd := &cobra.Command{
		Use:   "delete [RELEASE]",
		Short: "Delete a release and its objects",
		Long: `Delete a release's objects in reverse order, and then its record.

Data, and a Secret that may be its only key, is kept unless --delete-data is
given. What is annotated berth.dev/keep, has passed to another owner, or is
needed by something that stays, is always kept. What berth adopted, and no ready
revision had, is put back as it was found.`,
		Example: `  berth delete shop
  berth delete shop --delete-data --yes
  berth delete --env prod`,
		Args: flags.project.takesRelease,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return flags.changeProject(cmd.Context(), a, plan.Uninstall, nil, nil)
			}
			return flags.change(cmd.Context(), a, args[0], (*release.Release).Delete)
		},
	}
	flags.addDeleteData(cmd)
	flags.addNoHooks(cmd)
	flags.addWriting(cmd)
	flags.project.add(cmd)
	flags.project.addConcurrency()
	flags.project.addPruning()
	return cmd
}
