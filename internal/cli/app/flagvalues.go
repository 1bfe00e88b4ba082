package app

import (
	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/forecast"
)

// Value is the value of a flag that refuses bad text as it is parsed.
type Value struct {
	// Kind and Default are for help.
	Kind, Default string
	Parse         func(text string) error
}

func (v Value) String() string { return v.Default }

// Type names the value in help.
func (v Value) Type() string { return v.Kind }

// Set is called each time that the flag is given.
func (v Value) Set(text string) error { return v.Parse(text) }

// Suggest has a shell complete a flag from the choices.
func Suggest(cmd *cobra.Command, flag string, choices ...string) {
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// AddAutoscaler registers --autoscaler.
func AddAutoscaler(cmd *cobra.Command, options *forecast.Options) {
	options.Autoscaler = forecast.AutoscalerDetect
	cmd.Flags().Var(Value{Kind: "setting", Default: string(options.Autoscaler), Parse: func(text string) (err error) {
		options.Autoscaler, err = forecast.ParseAutoscaler(text)
		return err
	}}, "autoscaler", "whether the cluster adds nodes by itself: auto, on or off")
	Suggest(cmd, "autoscaler", string(forecast.AutoscalerDetect), string(forecast.AutoscalerOn), string(forecast.AutoscalerOff))
}
