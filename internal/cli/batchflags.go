package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-k8s/berth/internal/batch"
	"github.com/berth-k8s/berth/internal/cli/app"
)

// addSteps registers what plan and apply share.
func (f *releaseFlags) addSteps(cmd *cobra.Command) {
	f.addGates(cmd)
	defer app.UnderHeading(cmd, app.BatchHeading)()
	cmd.Flags().Var(app.Value{Kind: "steps", Parse: func(text string) error {
		f.options.Batches.Steps = text
		_, err := batch.Parse(text)
		return err
	}}, "steps", `roll every changed workload out in these batches, as in "1, pause, 50%, wait 10m"`)
}

func (f *releaseFlags) addRolloutID(cmd *cobra.Command) {
	defer app.UnderHeading(cmd, app.BatchHeading)()
	cmd.Flags().Var(app.Value{Kind: "id", Parse: func(id string) error {
		if id == "" || len(validation.IsValidLabelValue(id)) > 0 {
			return errors.New("it becomes a label: use 1 to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end")
		}
		f.options.Batches.RolloutID = id
		return nil
	}}, "rollout-id", "label the new pods of a batched rollout with this id, in place of a generated one")
}

// addStepping registers what the commands that run batches have.
func (f *releaseFlags) addStepping(cmd *cobra.Command) {
	defer app.UnderHeading(cmd, app.BatchHeading)()
	options, flags := &f.options.Batches, cmd.Flags()
	flags.Var(app.Value{Kind: "command", Parse: func(command string) error {
		// An unset variable in a pipeline must not turn the check off.
		if strings.TrimSpace(command) == "" {
			return errors.New("the command is empty")
		}
		options.Verify = command
		return nil
	}}, "verify", "run this shell command after each batch, and abort if it fails")
	flags.BoolVar(&options.SkipVerify, "skip-verify", false, "go on unverified with a rollout that began with --verify")
	cmd.MarkFlagsMutuallyExclusive("verify", "skip-verify")
	flags.BoolVar(&options.NoAbort, "no-abort", false, "leave a failed batch in place, for inspection")
	flags.BoolVar(&options.SkipWaits, "skip-waits", false, "end each wait step at once")
}
