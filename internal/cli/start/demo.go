package start

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/demo"
)

// Demo is berth demo.
func Demo(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Show berth at work in a throwaway cluster",
		Long: `Deploy an example shop to a throwaway sandbox, and show a wedge and a harmful
label change being refused, a canary, a broken image going back, and two
releases that fit only apart.

Each scene runs the real commands and checks their outcome. Neither your
clusters nor your own sandbox are touched, and nothing is left behind.`,
		Example: "  berth demo",
		Args:    app.Takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := os.Executable()
			if err != nil {
				return app.CannotRun(err)
			}
			// Cleaning up takes a moment, and a second Ctrl-C may not cut it short.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			err = demo.Run(ctx, a, self)
			if errors.Is(err, demo.ErrNoSandbox) {
				return app.CannotRun(err)
			}
			return err
		},
	}
}
