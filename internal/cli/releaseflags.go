package cli

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/report"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/shell"
)

// releaseFlags are shared by the commands that plan or change a release.
type releaseFlags struct {
	options plan.Options
	output  app.Output
	full    bool
	project projectFlags
}

// addPlanning registers what decides a plan for manifests.
func (f *releaseFlags) addPlanning(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.options.TakeOwnership, "take-ownership", false, "take objects that another release, Helm, Argo CD or Flux tracks")
	flags.BoolVar(&f.options.ForceConflicts, "force-conflicts", false, "take fields that another manager has set")
	flags.BoolVar(&f.options.Replace, "replace", false, "delete and recreate objects whose immutable fields change")
	flags.BoolVar(&f.options.FailOpen, "fail-open", false, "let the release's own dead webhook fail open while its backend is mended")
	flags.BoolVar(&f.full, "full", false, "show every field of new objects and of long diffs")
	f.addDeleteData(cmd)
	f.addNoHooks(cmd)
}

// addForecast registers the flags of a command that a wedge refuses.
func (f *releaseFlags) addForecast(cmd *cobra.Command) {
	app.AddAutoscaler(cmd, &f.options.Forecast.Options)
	cmd.Flags().BoolVar(&f.options.Forecast.Ignore, "ignore-forecast", false, "go ahead even if a workload would wedge")
}

func (f *releaseFlags) addNoHooks(cmd *cobra.Command) {
	defer app.UnderHeading(cmd, app.ChartHeading)()
	cmd.Flags().BoolVar(&f.options.Charts.NoHooks, "no-hooks", false, "run no Helm hooks")
}

func (f *releaseFlags) addDeleteData(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.options.DeleteData, "delete-data", false, "allow losing data: Namespaces, volumes, claims, CRDs, their keys, and fields that a CRD drops")
}

func (f *releaseFlags) addAllowDisruption(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.options.AllowDisruption, "allow-disruption", false, "let node labels delete pods or strand a workload, and a way back override a disruption budget")
}

func (f *releaseFlags) addForcePrune(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.options.ForcePrune, "force-prune", false, "prune even if a source is empty, or the input has left a whole namespace")
}

func (f *releaseFlags) addCreateNamespace(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.options.CreateNamespace, "create-namespace", false, "create the release's namespace if it is missing")
}

// addProofs registers the checks of plan and apply that are made only when asked for.
func (f *releaseFlags) addProofs(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.options.CheckImages, "check-images", false, "ask the registries whether each image exists, for the nodes' platforms")
	defer app.UnderHeading(cmd, app.ChartHeading)()
	cmd.Flags().BoolVar(&f.options.Test, "test", false, "end the apply with the chart's tests, and fail it if one fails")
}

// addWriting registers what every command that takes the lock has.
func (f *releaseFlags) addWriting(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVarP(&f.options.Yes, "yes", "y", false, "go ahead without asking")
	flags.DurationVar(&f.options.Timeout, "timeout", release.DefaultTimeout, "longest that each wait may take; 0 for no limit")
	flags.BoolVar(&f.options.Patient, "no-fail-early", false, "leave to --timeout what may yet mend, such as a crash or a failed pull")
	flags.DurationVar(&f.options.LockTimeout, "lock-timeout", release.DefaultLockTimeout, "longest to wait for another run of the release")
	f.output.Add(cmd, app.FormatText, app.FormatJSON)
}

// addRevising registers what the commands that make a revision have.
func (f *releaseFlags) addRevising(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.options.NoWait, "no-wait", false, "do not wait for readiness, which puts pruning off")
	flags.IntVar(&f.options.HistoryMax, "history-max", release.DefaultHistoryMax, "how many revisions to keep; 0 keeps all")
}

func (f *releaseFlags) validateWaits() error {
	if f.options.Timeout < 0 || f.options.LockTimeout < 0 || f.options.HistoryMax < 0 {
		return app.Usagef("--timeout, --lock-timeout and --history-max cannot be negative")
	}
	return nil
}

// reviewer returns what shows a plan of a release or a project, and asks if there is anything to agree to.
func reviewer[P any](ctx context.Context, a *app.App, f *releaseFlags, text func(io.Writer, report.Style, P, report.Detail)) func(P, bool) error {
	return func(summary P, ask bool) error {
		defer a.Busy("waiting for the cluster")
		return a.Confirm(ctx, f.output, f.options.Yes || !ask, "Go ahead?", func(w io.Writer, style report.Style) {
			text(w, style, app.Masked(a, summary), report.Detail(f.full))
		})
	}
}

// change connects, does one thing to the release, and reports the outcome.
func (f *releaseFlags) change(ctx context.Context, a *app.App, name string, do func(*release.Release, context.Context) (*result.Outcome, error)) error {
	// Wrong usage is found before anything is read or dialled.
	if err := cmp.Or(f.validateWaits(), validateName(name), a.CanAsk(f.options.Yes)); err != nil {
		return err
	}
	r, err := connectRelease(ctx, a, name, app.ReadWrite)
	if err != nil {
		return err
	}
	r.Options = f.options
	r.Progress, r.Review = a.Progress(), reviewer(ctx, a, f, report.Plan)
	a.Busy("planning")
	outcome, err := do(r, ctx)
	return f.conclude(a, outcome, err)
}

// conclude reports how a command ended. The outcome may be nil.
func (f *releaseFlags) conclude(a *app.App, outcome *result.Outcome, err error) error {
	a.Settle()
	asJSON := f.output.Format == app.FormatJSON
	if outcome == nil && asJSON && app.ExitCode(err) == app.ExitNo {
		outcome = result.Unplanned(err)
	}
	switch outcome = app.Masked(a, outcome); {
	case outcome == nil:
		return err
	case asJSON:
		return errors.Join(err, report.JSON(a.Out, outcome))
	}
	report.Outcome(a.Out, a.Style(a.Out), outcome)
	if outcome.Refused && errors.Is(err, release.ErrRefused) {
		return app.ErrNo
	}
	return err
}

func validateName(name string) error { return app.CannotRun(record.ValidateName(name)) }

// openRelease connects, and names a release in the client's namespace.
func openRelease(ctx context.Context, a *app.App, name string, mode app.Access) (*release.Release, error) {
	if err := validateName(name); err != nil {
		return nil, err
	}
	return connectRelease(ctx, a, name, mode)
}

// connectRelease is openRelease for a name that may be empty.
func connectRelease(ctx context.Context, a *app.App, name string, mode app.Access) (*release.Release, error) {
	client, err := a.Connect(ctx, mode)
	if err != nil {
		return nil, err
	}
	flags := a.Cluster.Words(a.Cluster.Overrides.CurrentContext)
	return &release.Release{Target: record.Target{Client: client, Namespace: client.Namespace, Name: name, ClusterFlags: shell.Join(flags...)}}, nil
}
