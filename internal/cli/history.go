package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/report"
)

func newHistoryCommand(a *app) *cobra.Command {
	var output outputFlag
	cmd := &cobra.Command{
		Use:     "history RELEASE",
		Short:   "List a release's revisions",
		Example: `  berth history shop`,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := a.openRelease(cmd.Context(), args[0], readOnly)
			if err != nil {
				return err
			}
			history, err := r.History(cmd.Context())
			if err != nil {
				return output.failed(a, err)
			}
			return show(a, output, history, report.History)
		},
	}
	output.add(cmd, formatText, formatJSON)
	return cmd
}
