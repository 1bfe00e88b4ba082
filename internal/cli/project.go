package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/project"
	"github.com/berth-k8s/berth/internal/project/file"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/report"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// projectFailed ends a command on a project that has no result. A fault in its files is shown as findings are.
func projectFailed(a *app.App, output app.Output, err error) error {
	invalid, ok := errors.AsType[*file.Invalid](err)
	if !ok {
		return output.Failed(a, err)
	}
	a.Settle()
	findings := app.Masked(a, invalid.Findings)
	if report.Findings(a.Err, a.Style(a.Err), findings); output.Format == app.FormatJSON {
		return cmp.Or(report.JSON(a.Out, result.Failure{Error: "the project is not valid", Findings: findings}), error(app.ErrNo))
	}
	return app.ErrNo
}

// openProject makes the command for plan or apply, or with no input for a verb that reads no source.
func (f *releaseFlags) openProject(ctx context.Context, a *app.App, input *inputFlags, known *snapshot.Snapshot, mode app.Access) (c *project.Command, err error) {
	options := f.options
	if input == nil {
		c, err = f.project.open(ctx, a, nil, mode)
	} else if err = input.checks.validate(); err == nil {
		if c, err = f.project.open(ctx, a, &input.sources, mode); err == nil {
			options.Check, c.Inputs.Findings, err = input.checks.options(ctx, a, known)
		}
	}
	if err != nil {
		return nil, err
	}
	options.Progress = a.Progress()
	c.Options = options
	a.Busy("planning")
	return c, nil
}

// changeProject does one thing to a whole environment, and reports the outcome. adjust may be nil.
func (f *releaseFlags) changeProject(ctx context.Context, a *app.App, verb plan.Verb, input *inputFlags, adjust func(*project.Command)) error {
	if err := f.validateWaits(); err != nil {
		return err
	}
	c, err := f.openProject(ctx, a, input, &snapshot.Snapshot{}, app.ReadWrite)
	if err = cmp.Or(err, a.CanAsk(f.options.Yes)); err != nil {
		return projectFailed(a, f.output, err)
	}
	if adjust != nil {
		adjust(c)
	}
	c.Review = reviewer(ctx, a, f, report.ProjectPlan)
	outcome, err := c.Run(ctx, verb)
	if outcome == nil {
		return projectFailed(a, f.output, err)
	}
	a.Settle()
	refused := errors.Is(err, release.ErrRefused) && !outcome.Started()
	switch outcome = app.Masked(a, outcome); {
	case f.output.Format == app.FormatJSON:
		return errors.Join(err, report.JSON(a.Out, outcome))
	case refused:
		return app.ErrNo
	case outcome.Started():
		report.ProjectOutcome(a.Out, a.Style(a.Out), outcome)
	}
	return err
}

func (f *planFlags) planProject(ctx context.Context, a *app.App) error {
	summary, err := f.makeProjectPlan(ctx, a)
	if err != nil {
		return projectFailed(a, f.output, err)
	}
	if err := writePlan(a, f, summary, report.ProjectPlan, report.ProjectMarkdown, report.ProjectHTML); err != nil {
		return err
	}
	return f.finish(a, summary.Refused, summary.HasChanges)
}

func (f *planFlags) makeProjectPlan(ctx context.Context, a *app.App) (summary *result.ProjectPlan, err error) {
	known, err := knownFrom(ctx, a, f.snapshot)
	if err != nil {
		return nil, err
	}
	c, err := f.openProject(ctx, a, &f.input, known, app.ReadOnly)
	if err != nil {
		return nil, err
	}
	if f.snapshot != "" {
		return c.PlanOffline(ctx, known)
	}
	summary, f.toSave, err = c.Plan(ctx, f.save != "")
	return summary, err
}

func (c *checkCommand) checkProject(ctx context.Context, a *app.App) error {
	checked, path, err := c.checkReleases(ctx, a)
	if invalid, ok := errors.AsType[*file.Invalid](err); ok && c.output.Format != app.FormatJSON {
		return cmp.Or(c.print(a, path, 0, invalid.Findings), error(app.ErrNo))
	} else if err = cmp.Or(err, ctx.Err()); err != nil {
		return projectFailed(a, c.output, err)
	}
	a.Settle()
	checked = app.Masked(a, checked)
	objects, findings := project.Distinct(checked.Targets)
	if c.output.Format == app.FormatJSON {
		err = report.JSON(a.Out, result.ProjectCheck{Project: *checked, Check: result.Check{Objects: objects, Findings: findings}})
	} else {
		err = c.print(a, path, objects, findings)
	}
	if err == nil && manifest.HasErrors(findings) {
		return app.ErrNo
	}
	return err
}

func (c *checkCommand) checkReleases(ctx context.Context, a *app.App) (_ *result.Project[result.TargetCheck], path string, err error) {
	defer a.Settle()
	command, err := c.project.open(ctx, a, &c.sources, app.ReadOnly)
	if err != nil {
		return nil, file.YAMLName, err
	}
	path = command.Environment.Project.Path
	known, err := knownFrom(ctx, a, c.snapshot)
	if err != nil {
		return nil, path, err
	}
	if command.Options.Check, command.Inputs.Findings, err = c.checks.options(ctx, a, known); err != nil {
		return nil, path, err
	}
	a.Busy("checking")
	checked, err := command.Check(ctx, c.snapshot == "" && a.Cluster.NamesCluster())
	return checked, path, err
}

func (f *renderFlags) renderProject(ctx context.Context, a *app.App) error {
	c, err := f.project.open(ctx, a, &f.sources, app.ReadOnly)
	if err != nil {
		return projectFailed(a, f.output, err)
	}
	c.Options.Check = check.Options{Namespace: a.Cluster.Namespace(), KubeVersion: f.target.KubeVersion}
	rendered, err := c.Render(ctx)
	if err != nil {
		return projectFailed(a, f.output, err)
	}
	var all []manifest.Finding
	for _, r := range rendered {
		var findings []manifest.Finding
		r.Objects, findings = inOrder(r.Objects, r.Findings, r.Namespace)
		all = append(all, findings...)
	}
	a.Settle()
	all = app.Masked(a, all)
	if report.Findings(a.Err, a.Style(a.Err), all); manifest.HasErrors(all) {
		return f.refuse(a, all)
	}
	if f.output.Format == app.FormatJSON {
		return cmp.Or(report.JSON(a.Out, c.Lists(rendered)), ctx.Err())
	}
	for i, r := range slices.DeleteFunc(rendered, func(r *project.Rendered) bool { return len(r.Objects) == 0 }) {
		if i > 0 {
			fmt.Fprintln(a.Out, "---")
		}
		fmt.Fprintf(a.Out, "# Release %s, in namespace %s\n", r.Name, r.Namespace)
		if err := report.ObjectsYAML(a.Out, r.Objects); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (f *statusFlags) showProject(ctx context.Context, a *app.App) error {
	if f.output.Format == app.FormatHTML {
		return app.Usagef("-o html is for one release: berth status RELEASE -n NAMESPACE")
	}
	c, err := f.project.open(ctx, a, nil, app.ReadOnly)
	if err != nil {
		return projectFailed(a, f.output, err)
	}
	ctx, cancel := f.bounded(ctx)
	defer cancel()
	all, err := c.Status(ctx, f.watch)
	if all == nil {
		return projectFailed(a, f.output, err)
	}
	if err == nil && f.watch && slices.ContainsFunc(all.Targets, func(t result.TargetStatus) bool { return t.State == result.Failed && t.Absence == "" }) {
		err = app.ErrNo
	}
	return cmp.Or(app.Show(a, f.output, all, report.ProjectStatus), err)
}
