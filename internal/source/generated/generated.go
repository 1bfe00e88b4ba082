// Package generated keeps what a chart makes at random (passwords, salted
// hashes, keys, certificates and the time) from one revision to the next, while
// all that the user changes still changes.
//
// It owns the template functions that make such values. A first render gives
// each call a stand-in, to see in which fields it lands. A second gives each
// call the result that it had for those fields before, so that copies and
// checksums follow by themselves. Calls are never matched by their order alone.
//
// It reads no files and uses no network: it sees the cluster through Options.Live.
package generated

import (
	"cmp"
	"context"
	"slices"
	"text/template"
	"time"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/mask"
)

// Rule is what a value that cannot be kept, or rotated, is reported under.
const Rule = "generated-value"

// Template renders a chart with the given functions in place of Sprig's. Given
// the same results, it must make the same calls in the same order.
type Template func(template.FuncMap) (Output, error)

// Output is one render.
type Output struct {
	Objects []*manifest.Object
	// Files names the template that each object came from.
	Files []string
	// Text is all that the templates wrote.
	Text  string
	Notes string
	// LookedUp are the Secrets that lookup found.
	LookedUp []*manifest.Object
}

// Options is what is known of the release.
type Options struct {
	// Namespace is that of an object which names none.
	Namespace string
	// Memory is the current revision's. Without it, values are recovered from the objects.
	Memory Memory
	// Stored are the current revision's objects.
	Stored []*manifest.Object
	// Inventory lists the release's objects, for a preview that may not read Stored. It is nil for a new release.
	Inventory []manifest.ID
	// Live returns an object as the cluster has it, or nil.
	Live func(*manifest.Object) (*manifest.Object, error)

	Rotate Rotation
	// Anew is set for a revision that changes something. It renews what charts
	// make only to mark a revision: a random annotation, a Job's name, the time.
	Anew bool
}

// Result is the render to apply.
type Result struct {
	Output
	// Memory is to be stored with the revision. It holds secrets.
	Memory   Memory
	Findings []manifest.Finding
	// Keys are the Secrets' keys that hold a generated value, as NAME/KEY.
	Keys []string
	// Fresh are the fields that hold or depend on a new result, and so would differ in another run.
	Fresh []Field
	// Hashed are the passwords that went into a salted hash, which no Secret need hold.
	Hashed []string
}

// Field is a value in one of a render's objects.
type Field struct {
	Object *manifest.Object
	Path   manifest.Path
}

// Render runs the template as often as it takes: once if it generates nothing,
// twice as a rule, and more only to trace a value that it transforms past
// recognition. The last run is the one returned. sprig holds the functions to wrap.
func Render(ctx context.Context, run Template, sprig template.FuncMap, options Options) (Result, error) {
	e := &engine{Options: options, run: run, sprig: sprig, now: time.Now(), live: map[*manifest.Object]*manifest.Object{}}
	final, err := e.render(e.standIn)
	if err != nil {
		return Result{}, err
	}
	e.probe = final
	if final.generates() {
		e.locate()
		e.nameObjects()
		e.findEchoes()
		e.decide()
		if e.failure == nil {
			final, e.failure = e.replay()
		}
	}
	result := Result{Keys: e.secretKeys()}
	if e.failure == nil {
		result.Memory = Memory{Calls: e.remember(), Pins: e.pin(final)}
		result.Output, result.Findings = final.Output, e.findings
		result.Fresh, result.Hashed = e.freshIn(final), final.hashed()
	}
	mask.From(ctx).Add(append(options.Memory.Secrets(), result.Memory.Secrets()...)...)
	return result, e.failure
}

func (e *engine) freshIn(final *pass) (fresh []Field) {
	seen := map[spot]bool{}
	for _, c := range e.probe.calls {
		for _, l := range c.landings {
			if !cmp.Or(c.twin, c).isNew || seen[l.spot] {
				continue
			}
			if seen[l.spot] = true; final.at(l.spot) != nil {
				fresh = append(fresh, Field{final.Objects[l.object], final.at(l.spot).path})
			}
		}
	}
	return fresh
}

// hashed leaves out what was itself generated, which the memory has.
func (p *pass) hashed() (passwords []string) {
	for _, c := range p.calls {
		if c.kind() != salted {
			continue
		}
		if _, password := c.hashed(); !slices.ContainsFunc(p.calls, func(other *call) bool { return other.result.text == password }) {
			passwords = append(passwords, password)
		}
	}
	return passwords
}

// engine is the work on one chart. Each step of Render adds to the calls of the probe.
type engine struct {
	Options
	run   Template
	sprig template.FuncMap
	now   time.Time

	// probe is the render with stand-ins.
	probe *pass
	// names stand for the probe's objects in a Place.
	names []string
	// variants are the texts that fields took while calls were being traced.
	variants map[spot][]string

	live     map[*manifest.Object]*manifest.Object
	findings []manifest.Finding
	// failure is the first error of reading the cluster.
	failure error
}
