package project

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/project/file"
	"github.com/berth-k8s/berth/internal/source"
	"github.com/berth-k8s/berth/internal/source/remote"
)

// ruleLock is what a chart that is not as berth.lock has it is reported under.
const ruleLock = "lock"

// wantedChart is one of a release's remote charts.
type wantedChart struct {
	file.Wanted
	release *file.Release
	at      file.Place
	ref     remote.Reference
	// isSource is set if it is among the sources, and not the release's chart.
	isSource bool
	// pin is set once it has been fetched.
	pin file.Pin
}

func (c *wantedChart) String() string { return strings.TrimSpace(c.Chart + " " + c.Range) }

func chartsOf(r *file.Release) (charts []*wantedChart) {
	if r.Chart.Name != "" {
		charts = append(charts, &wantedChart{at: r.ChartAt, ref: remote.In(r.Chart.Repo, r.Chart.Name, r.Chart.Version)})
	}
	for _, path := range r.Sources {
		if remote.IsOCI(path.Text) {
			charts = append(charts, &wantedChart{at: path.At, ref: remote.Reference{Name: path.Text}, isSource: true})
		}
	}
	for _, c := range charts {
		c.release, c.Wanted = r, file.Wanted{Release: r.Key, Chart: c.ref.String(), Range: c.ref.Version}
	}
	return charts
}

// isRange is false for a tag or a digest, which a version cannot take the place of.
func (c *wantedChart) isRange() bool {
	_, err := semver.NewConstraint(cmp.Or(c.Range, "*"))
	return err == nil && !strings.Contains(path.Base(c.ref.Name), ":")
}

// addTo has a recipe open the very chart that was fetched, which the client remembers.
func (c *wantedChart) addTo(r *recipe, client *remote.Client) {
	r.options.Remote.Client = client
	if c.isSource {
		r.paths = append(r.paths, c.ref.Name)
		return
	}
	r.options.Remote.Repo, r.options.Remote.Version = c.ref.Repo, c.ref.Version
	r.paths = slices.Insert(r.paths, 0, c.ref.Name)
}

func (in *Inputs) client(c *wantedChart) *remote.Client {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	options := in.Remote
	options.PlainHTTP = options.PlainHTTP || c.release.Chart.PlainHTTP
	if in.clients == nil {
		in.clients = map[bool]*remote.Client{}
	}
	if in.clients[options.PlainHTTP] == nil {
		in.clients[options.PlainHTTP] = remote.New(options)
	}
	return in.clients[options.PlainHTTP]
}

// fetch gives each chart its pin, and holds it to the lock. With whole, the lock must have them all.
func (in *Inputs) fetch(ctx context.Context, charts []*wantedChart, lock *file.Lock, whole bool) error {
	findings := make([]manifest.Finding, len(charts))
	err := each(ctx, charts, func(ctx context.Context, i int, c *wantedChart) error {
		fault := func(rule, format string, args ...any) error {
			findings[i] = c.at.Errorf(format, args...)
			findings[i].Rule = rule
			return nil
		}
		locked := lock.Find(c.Wanted)
		switch {
		case locked == nil && whole:
			return fault(ruleLock, "%s does not have %s for this release: run 'berth lock'", file.LockName, c)
		case locked == nil || !c.isRange():
		case c.isSource:
			c.ref.Name += ":" + strings.ReplaceAll(locked.Version, "+", "_")
		default:
			c.ref.Version = locked.Version
		}
		// It is asked for by version, and not by digest, so that other content under that version is seen.
		fetched, err := in.client(c).Chart(ctx, c.ref)
		if _, down := errors.AsType[*remote.UnavailableError](err); down || ctx.Err() != nil {
			return fmt.Errorf("%s: %s: %w", c.at.Position(), c, cmp.Or(err, ctx.Err()))
		} else if err != nil {
			return fault(source.RuleDownload, "%s: %v", c, err)
		}
		c.pin = file.Pin{Wanted: c.Wanted, Version: fetched.Version, SHA256: fmt.Sprintf("%x", sha256.Sum256(fetched.Archive))}
		if locked != nil && locked.SHA256 != c.pin.SHA256 {
			return fault(ruleLock, "the content of %s %s has changed since it was locked: its SHA-256 was %s, and is %s; if you trust it, run 'berth lock --update %s'",
				c.Chart, locked.Version, locked.SHA256, c.pin.SHA256, c.Release)
		}
		return nil
	})
	return cmp.Or(err, file.Faults(findings))
}

// Lock writes berth.lock for all the environments, and returns its pins as they were and as
// they are. A pin stays unless update is set, and names is empty or has its release or its chart.
func (in *Inputs) Lock(ctx context.Context, p *file.Project, update bool, names []string) (was *file.Lock, pins []file.Pin, err error) {
	if was, err = p.ReadLock(); err != nil && (!update || len(names) > 0) {
		return nil, nil, err
	}
	var charts []*wantedChart
	for _, name := range p.EnvironmentNames() {
		e, err := p.Environment(name)
		if err != nil {
			return nil, nil, err
		}
		for _, r := range e.Releases {
			charts = append(charts, chartsOf(r)...)
		}
	}
	slices.SortStableFunc(charts, func(a, b *wantedChart) int {
		return cmp.Or(cmp.Compare(a.Release, b.Release), cmp.Compare(a.Chart, b.Chart), cmp.Compare(a.Range, b.Range))
	})
	charts = slices.CompactFunc(charts, func(a, b *wantedChart) bool { return a.Wanted == b.Wanted })
	isNamed := func(c *wantedChart, name string) bool {
		_, isRelease := p.Releases[name]
		return c.Release == name || !isRelease && path.Base(c.Chart) == name
	}
	for _, name := range names {
		if !slices.ContainsFunc(charts, func(c *wantedChart) bool { return isNamed(c, name) }) {
			return nil, nil, usagef("%q is neither a release with a remote chart, nor such a chart", name)
		}
	}
	kept := &file.Lock{}
	for _, c := range charts {
		moves := update && (len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return isNamed(c, name) }))
		if pin := was.Find(c.Wanted); pin != nil && !moves {
			kept.Charts = append(kept.Charts, *pin)
		}
	}
	if err := in.fetch(ctx, charts, kept, false); err != nil {
		return nil, nil, err
	}
	for _, c := range charts {
		pins = append(pins, c.pin)
	}
	return was, pins, p.WriteLock(pins)
}
