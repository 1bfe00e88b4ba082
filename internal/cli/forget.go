package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/release"
)

func newForgetCommand(a *app.App) *cobra.Command {
	var flags releaseFlags
	cmd := &cobra.Command{
		Use:   "forget RELEASE",
		Short: "Let go of a release, and leave its objects running",
		Long: `Delete a release's record and history, and take berth's labels off its objects.
Nothing restarts. The objects then belong to nobody, and any release can adopt
them. berth's fields pass to Helm if the release had a chart, else to kubectl.`,
		Example: `  berth forget shop`,
		Args:    app.Takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if heir := flags.options.Heir; heir != "" && heir != cluster.HeirHelm && heir != cluster.HeirKubectl {
				return app.Usagef("--to takes helm or kubectl, not %q", heir)
			}
			return flags.change(cmd.Context(), a, args[0], (*release.Release).Forget)
		},
	}
	cmd.Flags().StringVar(&flags.options.Heir, "to", "", "the `tool` that manages the objects next: helm or kubectl")
	flags.addWriting(cmd)
	return cmd
}
