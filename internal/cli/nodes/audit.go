package nodes

import (
	"context"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/audit"
	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/forecast"
	nodereport "github.com/berth-k8s/berth/internal/report/nodes"
	"github.com/berth-k8s/berth/internal/result"
)

type auditCommand struct {
	all      bool
	snapshot string
	options  forecast.Options
	output   app.Output
}

// Audit is berth audit.
func Audit(a *app.App) *cobra.Command {
	var c auditCommand
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Find what would not survive a rollout, a drain or a lost zone",
		Long: `Simulate each workload's next rollout and restart, each node's drain and each
zone's loss, and report what would stick or go down, with remedies. It needs no
release and writes nothing. The exit code is 1 if a finding is an error.

It covers every namespace, unless -n names one, or your context names one other
than default.`,
		Example: `  berth audit
  berth audit -n shop -o json
  berth audit --snapshot prod.snapshot -o html > audit.html`,
		Args: app.Takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case c.all && a.Cluster.Namespace() != "":
				return app.Usagef("give -n or -A, not both")
			case cmd.Flags().Changed("snapshot") && c.snapshot == "":
				return app.Usagef("--snapshot is empty")
			}
			found, err := c.audit(cmd.Context(), a)
			if err != nil {
				return c.output.Failed(a, err)
			}
			if err := showListing(a, c.output, found, nodereport.Audit(found)); err != nil || !found.HasErrors() {
				return err
			}
			return app.ErrNo
		},
	}
	cmd.Flags().BoolVarP(&c.all, "all-namespaces", "A", false, "cover every namespace, whatever the context names")
	cmd.Flags().StringVar(&c.snapshot, "snapshot", "", "audit this snapshot `file` or kubectl dump, with no cluster")
	app.AddAutoscaler(cmd, &c.options)
	c.output.Add(cmd, app.FormatText, app.FormatJSON, app.FormatMarkdown, app.FormatHTML)
	return cmd
}

func (c *auditCommand) audit(ctx context.Context, a *app.App) (*result.Audit, error) {
	app.FavourSpeed()
	snap, client, err := a.ReadState(ctx, c.snapshot, app.ReadOnly, nil)
	if err != nil {
		return nil, err
	}
	namespace := a.Cluster.Namespace()
	if client != nil && !c.all && client.Namespace != metav1.NamespaceDefault {
		namespace = client.Namespace
	}
	a.Busy("simulating")
	return audit.Run(ctx, client, snap, namespace, c.options)
}
