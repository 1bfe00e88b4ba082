package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/release/helm"
	"github.com/berth-k8s/berth/internal/source/generated"
	"github.com/berth-k8s/berth/internal/source/remote"
)

// addChart registers the flags of helm template, under the same names.
func (f *sourceFlags) addChart(cmd *cobra.Command) {
	defer app.UnderHeading(cmd, app.ChartHeading)()
	flags, values := cmd.Flags(), &f.given.Values
	flags.StringVar(&f.given.Remote.Repo, "repo", "", "`URL` of the repository that has the chart which SOURCE names")
	flags.StringVar(&f.given.Remote.Version, "version", "", "remote chart's `version`, range, tag or digest (default: the newest stable one)")
	addRegistryFlags(cmd, &f.registry)
	flags.StringArrayVar(&values.Set, "set", nil, "chart value, as `key=value`; a comma separates several")
	flags.StringArrayVar(&values.SetString, "set-string", nil, "chart value that is always a string, as `key=value`")
	flags.StringArrayVar(&values.SetFile, "set-file", nil, "chart value read from a file, as `key=path`")
	flags.StringArrayVar(&values.SetJSON, "set-json", nil, "chart value, as `key=JSON` or a JSON object")
	flags.StringArrayVar(&values.SetLiteral, "set-literal", nil, "chart value taken exactly as written, as `key=text`")
	flags.BoolVar(&values.SkipSchema, "skip-schema-validation", false, "ignore a chart's values.schema.json")
	flags.StringSliceVar(&f.given.Target.APIVersions, "api-versions", nil, "`group/version` or group/version/Kind to add to a chart's capabilities")
}

func addRegistryFlags(cmd *cobra.Command, options *remote.Options) {
	flags := cmd.Flags()
	flags.StringVar(&options.CAFile, "ca-file", "", "`file` of authorities to trust for registries and repositories")
	flags.BoolVar(&options.PlainHTTP, "plain-http", false, "speak to registries without TLS")
}

// addChartOptions registers what decides how plan and apply render a chart.
func addChartOptions(cmd *cobra.Command, options *helm.Options) {
	defer app.UnderHeading(cmd, app.ChartHeading)()
	flags := cmd.Flags()
	rotation := app.Value{Kind: "names", Parse: func(text string) error { return addRotation(&options.Rotate, text) }}
	flags.VarPF(rotation, "rotate-secrets", "", "replace what a chart generates: all, or only =SECRET or =SECRET/KEY").NoOptDefVal = "true"
	flags.BoolVar(&options.UpgradeCRDs, "upgrade-crds", false, "update all that is in a chart's crds/, whoever made it")
	flags.BoolVar(&options.ReuseValues, "reuse-values", false, "start from the current revision's chart values")
	flags.BoolVar(&options.ResetValues, "reset-values", false, "drop the chart values that were imported from Helm")
	cmd.MarkFlagsMutuallyExclusive("reuse-values", "reset-values")
}

// addRotation reads --rotate-secrets, which takes a value only after an equals sign.
func addRotation(rotation *generated.Rotation, text string) error {
	for name := range strings.SplitSeq(text, ",") {
		switch name {
		case "":
			// An unset shell variable must not stand for every password.
			return errors.New("name a Secret as NAME, or one of its keys as NAME/KEY")
		case "true", "false":
			rotation.All = name == "true"
		default:
			rotation.Names = append(rotation.Names, name)
		}
	}
	return nil
}
