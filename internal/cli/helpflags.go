package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-k8s/berth/internal/report"
)

// The headings under which help lists a command's flags.
const (
	ownHeading    = "Flags"
	batchHeading  = "Batch flags"
	checkHeading  = "Check flags"
	sourceHeading = "Source flags"
	chartHeading  = "Helm chart flags"
)

const headingAnnotation = "berth_heading"

func init() { cobra.AddTemplateFunc("flagSections", flagSections) }

// underHeading files the flags that are added before done is called. Calls do not nest.
func underHeading(cmd *cobra.Command, heading string) (done func()) {
	file := func(heading string) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Annotations[headingAnnotation] == nil {
				// It fails only for a flag that does not exist.
				_ = cmd.Flags().SetAnnotation(flag.Name, headingAnnotation, []string{heading})
			}
		})
	}
	file(ownHeading)
	return func() { file(heading) }
}

// layOutFlags makes help list flags under their headings, within the terminal's width.
func layOutFlags(root *cobra.Command) {
	columns, _ := report.TerminalSize(root.OutOrStdout())
	root.SetUsageTemplate(strings.NewReplacer(
		"Flags:\n{{.LocalFlags.FlagUsages", fmt.Sprintf("{{flagSections .LocalFlags %d", columns),
		".InheritedFlags.FlagUsages", fmt.Sprintf(".InheritedFlags.FlagUsagesWrapped %d", columns),
	).Replace(root.UsageTemplate()))
}

// flagSections does not wrap if columns is zero.
func flagSections(flags *pflag.FlagSet, columns int) string {
	var sections []string
	for _, heading := range []string{ownHeading, batchHeading, checkHeading, sourceHeading, chartHeading} {
		section := pflag.NewFlagSet(heading, pflag.ContinueOnError)
		flags.VisitAll(func(flag *pflag.Flag) {
			if append(flag.Annotations[headingAnnotation], ownHeading)[0] == heading {
				section.AddFlag(flag)
			}
		})
		if section.HasAvailableFlags() {
			sections = append(sections, heading+":\n"+section.FlagUsagesWrapped(columns))
		}
	}
	return strings.Join(sections, "\n")
}
