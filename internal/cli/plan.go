package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/report"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/saved"
)

type planFlags struct {
	releaseFlags
	input    inputFlags
	snapshot string
	exitCode bool
	save     string
	// toSave is set once there is a plan to save.
	toSave *saved.File
}

func newPlanCommand(a *app.App) *cobra.Command {
	var flags planFlags
	cmd := &cobra.Command{
		Use:   "plan [-r RELEASE] [SOURCE...]",
		Short: "Show the diff and the forecast, and write nothing",
		Long: `Show what apply would do: what is created, updated and deleted, what has
drifted, and whether each workload will roll out.

The connection refuses anything but reads and dry runs. Without -r, deletions
are not shown. With no SOURCE, plan the project in berth.yaml.`,
		Example: `  berth plan -r shop ./deploy
  berth plan -r shop ./deploy -o markdown > comment.md
  berth plan -r shop ./deploy --exit-code
  berth plan --env prod --save reviewed.json
  berth plan ./deploy --snapshot prod.snapshot
  berth plan --without-nodes topology.kubernetes.io/zone=a`,
		RunE: func(cmd *cobra.Command, args []string) error {
			whole, err := flags.choose(args)
			if err != nil {
				return err
			}
			if whole {
				return flags.planProject(cmd.Context(), a)
			}
			plan, err := flags.run(cmd.Context(), a, args)
			if err != nil {
				return flags.conclude(a, nil, err)
			}
			if err := writePlan(a, &flags, plan, report.Plan, report.PlanMarkdown, report.PlanHTML); err != nil {
				return err
			}
			return flags.finish(a, plan.Refused, plan.HasChanges)
		},
	}
	flags.input.add(cmd)
	flags.addPlanning(cmd)
	flags.addForecast(cmd)
	flags.addWhatIf(cmd)
	flags.addForcePrune(cmd)
	flags.addAllowDisruption(cmd)
	flags.addCreateNamespace(cmd)
	flags.addSteps(cmd)
	addChartOptions(cmd, &flags.options.Charts)
	flags.addProofs(cmd)
	cmd.MarkFlagsMutuallyExclusive("check-images", "snapshot")
	flags.output.Add(cmd, app.FormatText, app.FormatJSON, app.FormatMarkdown, app.FormatHTML)
	cmd.Flags().BoolVar(&flags.exitCode, "exit-code", false, "exit with 3 if there are changes")
	cmd.Flags().StringVar(&flags.save, "save", "", "save the plan in this `file`, for apply --plan")
	flags.project.add(cmd)
	flags.project.addPruning()
	cmd.MarkFlagsMutuallyExclusive("save", "snapshot")
	cmd.MarkFlagsMutuallyExclusive("save", "without-nodes")
	return cmd
}

// choose reports whether the plan is for a project, and finds wrong usage of --save.
func (f *planFlags) choose(args []string) (whole bool, err error) {
	// With no source, --without-nodes asks about the cluster as it is.
	if f.options.Forecast.WithoutNodes == nil || f.project.given("project", "env") != "" {
		whole, err = f.project.chosen(args)
	}
	switch {
	case err != nil || f.project.given("save") == "":
		return whole, err
	case f.save == "" || f.save == "-":
		return false, app.Usagef("--save needs a file's name")
	case !whole && f.input.name == "":
		return false, app.Usagef("--save needs the release that the plan is for: name it with -r")
	}
	return whole, app.CannotRun(saved.CanWrite(f.save))
}

// finish saves a plan that has been shown, and gives the exit code.
func (f *planFlags) finish(a *app.App, refused, hasChanges bool) error {
	a.Settle()
	if f.toSave != nil {
		if err := f.toSave.Write(f.save); err != nil {
			return app.CannotRun(err)
		}
		fmt.Fprintf(a.Err, "Saved the plan in %s.\n", f.save)
	} else if f.save != "" {
		fmt.Fprintln(a.Err, "A plan that is refused is not saved.")
	}
	switch {
	case refused:
		return app.ErrNo
	case hasChanges && f.exitCode:
		return app.ErrChanges
	}
	return nil
}

func (f *planFlags) plan(ctx context.Context, a *app.App, args []string) (*result.Plan, error) {
	r, err := connectRelease(ctx, a, f.input.name, app.ReadOnly)
	if err != nil {
		return nil, err
	}
	r.Options = f.options
	r.Progress = a.Progress()
	loaded, err := f.input.load(ctx, a, args, r)
	if err != nil {
		return nil, err
	}
	if f.save == "" {
		return r.Plan(ctx, loaded)
	}
	summary, toSave, err := saved.Plan(ctx, r, loaded)
	f.toSave = toSave
	return summary, err
}

// writePlan prints the plan of a release or a project, in the format asked for.
func writePlan[P any](a *app.App, f *planFlags, plan P, text func(io.Writer, report.Style, P, report.Detail), markdown, html func(io.Writer, P) error) error {
	a.BeginOutput()
	switch plan = app.Masked(a, plan); f.output.Format {
	case app.FormatJSON:
		return report.JSON(a.Out, plan)
	case app.FormatMarkdown:
		return markdown(a.Out, plan)
	case app.FormatHTML:
		return html(a.Out, plan)
	}
	text(a.Out, a.Style(a.Out), plan, report.Detail(f.full))
	return nil
}
