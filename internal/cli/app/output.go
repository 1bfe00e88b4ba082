package app

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/mask"
	"github.com/berth-k8s/berth/internal/report"
	"github.com/berth-k8s/berth/internal/result"
)

// The formats that several commands write.
const (
	FormatText     = "text"
	FormatJSON     = "json"
	FormatYAML     = "yaml"
	FormatMarkdown = "markdown"
	FormatHTML     = "html"
)

// Output is -o, limited to the formats that a command can write.
type Output struct{ Format string }

// Add registers the flag. The first format is the default.
func (o *Output) Add(cmd *cobra.Command, formats ...string) {
	o.Format = formats[0]
	cmd.Flags().VarP(Value{Kind: "format", Default: o.Format, Parse: func(format string) error {
		if !slices.Contains(formats, format) {
			return fmt.Errorf("choose from %s", strings.Join(formats, ", "))
		}
		o.Format = format
		return nil
	}}, "output", "o", "output format: "+strings.Join(formats, ", "))
	Suggest(cmd, "output", formats...)
}

// Failed returns err. Under -o json it first prints the document that exit code 1 promises.
func (o *Output) Failed(a *App, err error) error {
	if o.Format != FormatJSON || ExitCode(err) != ExitNo {
		return err
	}
	a.Settle()
	return errors.Join(err, report.JSON(a.Out, Masked(a, result.Failure{Error: ErrorText(err)})))
}

// Masked returns a result as it may be printed: a copy without any secret value.
func Masked[R any](a *App, result R) R { return mask.Apply(a.Hidden, result) }

// Show prints a result as JSON, or else with text.
func Show[R any](a *App, output Output, result R, text func(io.Writer, report.Style, R)) error {
	a.Settle()
	if result = Masked(a, result); output.Format == FormatJSON {
		return report.JSON(a.Out, result)
	}
	text(a.Out, a.Style(a.Out), result)
	return nil
}
