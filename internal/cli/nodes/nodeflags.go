package nodes

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/cli/app"
)

// nodeFlags are shared by the commands that change nodes.
type nodeFlags struct {
	selectors   []string
	snapshot    string
	dryRun, yes bool
	output      app.Output
}

func (f *nodeFlags) add(cmd *cobra.Command, dryRunUsage string) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.selectors, "selector", "l", nil, "choose the nodes by this label `selector`")
	flags.VarPF(app.Value{Kind: "bool", Default: "false", Parse: f.setDryRun}, "dry-run", "", dryRunUsage).NoOptDefVal = "true"
	flags.StringVar(&f.snapshot, "snapshot", "", "make a dry run on this snapshot `file` or kubectl dump, with no cluster")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask before writing")
}

// setDryRun also takes kubectl's values.
func (f *nodeFlags) setDryRun(text string) error {
	switch text {
	case "true", "client", "server":
		f.dryRun = true
	case "false", "none":
		f.dryRun = false
	default:
		return errors.New("it needs no value")
	}
	return nil
}

func (f *nodeFlags) previews() bool { return f.dryRun || f.snapshot != "" }

// parseSelectors refuses an empty one: an unset shell variable must not choose the whole cluster.
func (f *nodeFlags) parseSelectors(advice string) (labels.Selector, error) {
	selector, err := labels.Parse(strings.Join(f.selectors, ","))
	if err != nil {
		return nil, app.Usagef("-l: %w", err)
	}
	if selector.Empty() {
		return nil, app.Usagef("-l is empty: %s", advice)
	}
	return selector, nil
}
