package nodes

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/drain"
	"github.com/berth-k8s/berth/internal/report"
	nodereport "github.com/berth-k8s/berth/internal/report/nodes"
)

// maxSurge is far more than any cloud adds.
const maxSurge = 1000

type drainCommand struct {
	nodeFlags
	request drain.Request
}

// Drain is berth drain.
func Drain(a *app.App) *cobra.Command {
	var c drainCommand
	cmd := &cobra.Command{
		Use:   "drain (NODE... | -l SELECTOR)",
		Short: "Empty nodes, after showing whether that finishes and at what cost",
		Long: `Forecast a drain and ask. Then cordon the nodes, evict their pods as budgets
allow, and wait until the new pods are ready. A Deployment of one pod stays up.

A drain that would block, strand or lose something is refused with exit code 1,
and cordons nothing. After a kill or a timeout, the same command goes on.

--rolling is a pool's upgrade: each node in turn is emptied, given to --exec,
and uncordoned once it is Ready.`,
		Example: `  berth drain worker-1 --dry-run
  berth drain -l example.com/pool=web --rolling --surge 1 --snapshot prod.snapshot
  berth drain worker-1 worker-2 --yes
  berth drain -l example.com/pool=web --rolling --exec ./upgrade-node.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.parse(cmd, args); err != nil {
				return err
			}
			return c.run(cmd.Context(), a)
		},
	}
	c.add(cmd, "show the forecast, write nothing, and exit 1 if it is refused")
	flags, r := cmd.Flags(), &c.request
	flags.BoolVar(&r.Rolling, "rolling", false, "take one node at a time, and uncordon it afterwards")
	flags.IntVar(&r.Surge, "surge", 0, "in a rolling dry run, count on `N` extra nodes meanwhile")
	flags.StringVar(&r.Exec, "exec", "", "with --rolling, run this shell `command` for each emptied node, which BERTH_NODE names")
	flags.DurationVar(&r.Timeout, "timeout", drain.DefaultTimeout, "longest that each wait may take; 0 for no limit")
	flags.BoolVar(&r.Force, "force", false, "evict pods that no controller will make again")
	flags.BoolVar(&r.DeleteEmptyDirData, "delete-emptydir-data", false, "evict pods that have an emptyDir")
	flags.BoolVar(&r.IgnoreForecast, "ignore-forecast", false, "go ahead even if a workload blocks or is stranded")
	// kubectl's habit does no harm: DaemonSet pods always stay.
	flags.Bool("ignore-daemonsets", true, "")
	flags.Lookup("ignore-daemonsets").Hidden = true
	app.AddAutoscaler(cmd, &r.Forecast)
	c.output.Add(cmd, app.FormatText, app.FormatJSON, app.FormatMarkdown, app.FormatHTML)
	return cmd
}

func (c *drainCommand) parse(cmd *cobra.Command, args []string) (err error) {
	r, given := &c.request, cmd.Flags().Changed
	switch {
	case len(args) > 0 == (len(c.selectors) > 0):
		return app.Usagef("choose the nodes in one way: by name, or with -l")
	case given("snapshot") && c.snapshot == "", given("exec") && strings.TrimSpace(r.Exec) == "":
		return app.Usagef("--snapshot and --exec cannot be empty")
	case r.Timeout < 0 || r.Surge < 0 || r.Surge > maxSurge:
		return app.Usagef("--timeout cannot be negative, and --surge is from 0 to %d", maxSurge)
	case !r.Rolling && (r.Exec != "" || r.Surge > 0):
		return app.Usagef("--exec and --surge need --rolling")
	case r.Surge > 0 && !c.previews():
		return app.Usagef("--surge is for a dry run, since berth adds no nodes: add them yourself, and leave it out")
	case !c.previews() && (c.output.Format == app.FormatMarkdown || c.output.Format == app.FormatHTML):
		return app.Usagef("-o %s is for a dry run", c.output.Format)
	case len(args) == 0:
		r.Target.Selector, err = c.parseSelectors("give a label that the nodes have")
	}
	for _, arg := range args {
		// kubectl get -o name writes node/NAME.
		r.Target.Names = append(r.Target.Names, strings.TrimPrefix(arg, "node/"))
	}
	return err
}

func (c *drainCommand) run(ctx context.Context, a *app.App) error {
	app.FavourSpeed()
	snap, client, err := a.ClusterState(ctx, c.snapshot, app.Access(c.previews()), nil)
	if err != nil {
		return c.output.Failed(a, err)
	}
	a.Busy("simulating")
	plan, err := drain.Prepare(ctx, client, snap, c.request)
	if err != nil {
		return c.output.Failed(a, err)
	}
	if plan.DryRun = c.previews(); client != nil {
		plan.Context = client.Context
	}
	forecast := nodereport.Drain(plan.Drain, c.output.Format != app.FormatHTML)
	if plan.DryRun || plan.Refused {
		if err := showListing(a, c.output, plan.Drain, forecast); err != nil || !plan.Refused {
			return err
		}
		return errors.New("the drain is refused: nothing was changed")
	}
	if err := plan.CheckRights(ctx, client); err != nil {
		return c.output.Failed(a, err)
	}

	if err := a.Confirm(ctx, c.output, c.yes, "Drain these nodes?", forecast.Text); err != nil {
		return c.output.Failed(a, err)
	}
	a.Busy("draining")
	err = plan.Run(ctx, client, a.Progress())
	plan.Error = app.ErrorText(err)
	return errors.Join(err, showListing(a, c.output, plan.Drain, nodereport.Outcome(plan.Drain)))
}

// showListing prints a result as JSON, or its listing in any other format.
func showListing[R any](a *app.App, output app.Output, result R, listing report.Listing) error {
	switch a.Settle(); output.Format {
	case app.FormatMarkdown:
		return listing.Markdown(a.Out)
	case app.FormatHTML:
		return listing.HTML(a.Out)
	}
	return app.Show(a, output, result, func(w io.Writer, style report.Style, _ R) { listing.Text(w, style) })
}
