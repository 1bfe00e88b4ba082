package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/result"
)

func newRollbackCommand(a *app.App) *cobra.Command {
	var flags releaseFlags
	cmd := &cobra.Command{
		Use:   "rollback RELEASE [REVISION]",
		Short: "Go back to an earlier revision",
		Long: `Apply an earlier revision's manifests as a new revision, planned like any other.

The default is the last revision that was ready before the current one, and that
has other manifests. Straight after a rollback it is that same rollback, so the
command is safe to repeat.

A rollback never runs a Job, and is never refused on a forecast.`,
		Example: `  berth rollback shop
  berth rollback shop 4 --yes`,
		Args: app.Takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			revision := 0
			if len(args) == 2 {
				var err error
				if revision, err = strconv.Atoi(args[1]); err != nil || revision < 1 {
					return app.Usagef("%q is not a revision: 'berth history %s' lists them", args[1], args[0])
				}
			}
			return flags.change(cmd.Context(), a, args[0], func(r *release.Release, ctx context.Context) (*result.Outcome, error) {
				return r.Rollback(ctx, revision)
			})
		},
	}
	flags.addPlanning(cmd)
	flags.addAllowDisruption(cmd)
	app.AddAutoscaler(cmd, &flags.options.Forecast.Options)
	flags.addWriting(cmd)
	flags.addRevising(cmd)
	return cmd
}
