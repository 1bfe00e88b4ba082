package nodes

import (
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/nodelabel"
)

// labelFlags are those of label nodes.
type labelFlags struct {
	nodeFlags
	// typed holds the flags' operations by how many arguments came before them,
	// so that they run in the order typed among kubectl's k=v and k-.
	typed map[int][]nodelabel.Operation

	all, overwrite, allowDisruption bool
}

func (f *labelFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.typed = map[int][]nodelabel.Operation{}
	operation := func(verb nodelabel.Verb, usage string) {
		flags.Func(string(verb), usage, func(text string) error {
			op, err := nodelabel.Parse(verb, text)
			f.typed[flags.NArg()] = append(f.typed[flags.NArg()], op)
			return err
		})
	}
	operation(nodelabel.Add, "add `KEY=VALUE`; the key must not exist")
	operation(nodelabel.Update, "change to `KEY=VALUE`; the key must exist")
	operation(nodelabel.Set, "set `KEY=VALUE`, whether or not the key exists")
	operation(nodelabel.Delete, "remove `KEY`, which must exist")
	flags.BoolVar(&f.all, "all", false, "choose every node")
	flags.BoolVar(&f.overwrite, "overwrite", false, "let a KEY=VALUE argument replace another value")
	flags.BoolVar(&f.allowDisruption, "allow-disruption", false, "go ahead even if pods are deleted or a workload is stranded")
	f.nodeFlags.add(cmd, "show the impact, write nothing, and exit as the real run would")
	f.output.Add(cmd, app.FormatText, app.FormatJSON)
}

func (f *labelFlags) request(cmd *cobra.Command, args []string) (nodelabel.Request, error) {
	var request nodelabel.Request
	if cmd.Flags().Changed("snapshot") && f.snapshot == "" {
		return request, app.Usagef("--snapshot is empty")
	}
	for i, arg := range args {
		request.Operations = append(request.Operations, f.typed[i]...)
		if op, ok := nodelabel.ParseKubectl(arg, f.overwrite); ok {
			request.Operations = append(request.Operations, op)
		} else {
			// kubectl get -o name writes node/NAME.
			request.Target.Names = append(request.Target.Names, strings.TrimPrefix(arg, "node/"))
		}
	}
	if request.Operations = append(request.Operations, f.typed[len(args)]...); len(request.Operations) == 0 {
		return request, app.Usagef("say what to change: --add, --update, --set or --delete")
	}
	var err error
	request.Target.Selector, err = f.selector(len(request.Target.Names) > 0)
	return request, err
}

// selector is nil if the nodes are named.
func (f *labelFlags) selector(named bool) (labels.Selector, error) {
	selected := len(f.selectors) > 0
	switch {
	case named && selected, named && f.all, selected && f.all:
		return nil, app.Usagef("choose the nodes in one way only: by name, with -l, or with --all")
	case named:
		return nil, nil
	case f.all:
		return labels.Everything(), nil
	case !selected:
		return nil, app.Usagef("choose the nodes: by name, with -l, or with --all")
	}
	return f.parseSelectors("to choose every node, say --all")
}
