// Package project runs a command over all the releases of an environment. It plans
// every one on every cluster before it changes any, and then hands each to package
// release. It writes nothing to a cluster itself, but the mark of membership on a record.
package project

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/project/file"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/saved"
	"github.com/berth-k8s/berth/internal/source/generated"
)

// DefaultConcurrency is how many releases of a cluster are worked on at once.
const DefaultConcurrency = 10

// Command is one command on one environment.
type Command struct {
	Environment *file.Environment
	// Only, if not nil, is the one release to work on.
	Only *file.Release
	// Contexts are the clusters, in order. The empty name leaves the choice to Connect.
	Contexts []file.Located
	// Connect returns a client, and the flags that lead another command to its cluster.
	Connect func(ctx context.Context, kubeContext string) (*cluster.Client, string, error)
	Inputs  *Inputs

	// Options come from the flags. What the file sets takes the place of those that were not given.
	Options      plan.Options
	TimeoutGiven bool
	Promotion    plan.Promotion
	Concurrency  int
	// PruneReleases deletes those that have left the file, or are disabled.
	PruneReleases bool
	// Saved, if not nil, is the only plan that may be carried out.
	Saved *saved.File
	// Review is shown each plan before anything is done about it, never two at once.
	// It stops that work by returning an error. ask is false if there is nothing to agree to.
	Review func(summary *result.ProjectPlan, ask bool) error
}

// UsageError is a command that does not fit the project, or a cluster that cannot be used.
type UsageError struct{ error }

func (e *UsageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return &UsageError{fmt.Errorf(format, args...)} }

// site is one cluster's part of a command.
type site struct {
	client *cluster.Client
	flags  string
	// units are in the order of the work.
	units []*unit
	notes []string
}

func (s *site) name() string { return cmp.Or(s.client.Context, s.client.Config.Host) }

// unit is one release on one cluster.
type unit struct {
	record.Target
	// release is nil for one that has left the file.
	release *file.Release
	absence result.Absence
	verb    plan.Verb
	// needs are those whose plans its own counts on, and after all that it waits for.
	needs, after []*unit
	// left says why nothing is planned for it, if so.
	left string

	plan *plan.Plan
	// summary is the plan's, with what only the project can see.
	summary *result.Plan
	// inherited is what its needs had newly generated when the plan was made.
	inherited []generated.Field
	// ceded names the release that takes over each object which this one gives up.
	ceded map[manifest.ID]string

	// aged is set if a question has come between its plan and its turn.
	aged bool

	// outcome is nil until it has been worked on.
	outcome  *result.Outcome
	progress result.Progress
	err      error
}

func (u *unit) String() string {
	if u.release != nil {
		return u.release.Key
	}
	return u.Name
}

// connect reaches every cluster, so that none is changed while another is down.
func (c *Command) connect(ctx context.Context) ([]*site, error) {
	var sites []*site
	for _, kubeContext := range c.Contexts {
		client, flags, err := c.Connect(ctx, kubeContext.Text)
		if err != nil && kubeContext.Text != "" && ctx.Err() == nil {
			err = usagef("%s: context %s: %w", kubeContext.At.Position(), kubeContext.Text, err)
		}
		if err != nil {
			return nil, err
		}
		sites = append(sites, &site{client: client, flags: flags})
	}
	return sites, nil
}

// releases are those that the command is for.
func (c *Command) releases() []*file.Release {
	if c.Only != nil {
		return []*file.Release{c.Only}
	}
	return c.Environment.Releases
}

func (s *site) target(r *file.Release) record.Target {
	return record.Target{Client: s.client, Namespace: cmp.Or(r.Namespace, s.client.Namespace), Name: r.Name, ClusterFlags: s.flags}
}

// optionsFor lays the file's settings under the flags.
func (c *Command) optionsFor(r *file.Release, verb plan.Verb) plan.Options {
	options := c.Options
	if r == nil {
		return options
	}
	options.Charts.AmongOthers = c.Only == nil
	if r.Timeout != nil && !c.TimeoutGiven {
		options.Timeout = *r.Timeout
	}
	options.Check.Ignore = slices.Concat(r.Ignore, options.Check.Ignore)
	if verb == plan.Apply {
		options.CreateNamespace, options.Batches.Steps = true, cmp.Or(options.Batches.Steps, r.Steps)
		options.RollbackOnFailure = options.RollbackOnFailure || r.RollbackOnFailure && !options.Batches.NoAbort && !options.NoWait
	}
	return options
}

func heading[T any](e *file.Environment) result.Project[T] {
	return result.Project[T]{Project: e.Project.Name, Environment: e.Name, Targets: []T{}}
}

// each calls do for every item, a few at a time, and returns the first error.
func each[T any](ctx context.Context, items []T, do func(context.Context, int, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(DefaultConcurrency)
	for i, item := range items {
		group.Go(func() error { return do(ctx, i, item) })
	}
	return group.Wait()
}
