package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/demo"
)

func newDemoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Show berth at work in a throwaway cluster",
		Long: `Deploy an example shop to a throwaway sandbox, and show a wedge and a harmful
label change being refused, a canary, and a broken image going back.

Each scene runs the real commands and checks their outcome. Neither your
clusters nor your own sandbox are touched, and nothing is left behind.`,
		Example: "  berth demo",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := os.Executable()
			if err != nil {
				return cannotRun(err)
			}
			// Cleaning up takes a moment, and a second Ctrl-C may not cut it short.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			err = demo.Run(ctx, demo.Options{Berth: self, Out: a.Out, Err: a.Err, Style: a.style(a.Out), Progress: a.openDisplay(), NoColor: a.noColor})
			if errors.Is(err, demo.ErrNoSandbox) {
				return cannotRun(err)
			}
			return err
		},
	}
}
