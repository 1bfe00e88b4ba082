package plan

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/berth-k8s/berth/internal/release/helm"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
)

// ForTests is a plan that changes nothing, and has the current revision as its content.
func ForTests(ctx context.Context, t record.Target, options Options) (*Plan, error) {
	rec, err := t.Store().LoadExisting(ctx)
	if err != nil {
		return nil, err
	}
	if rec.Deleting {
		return nil, fmt.Errorf("release %s is being deleted: '%s' finishes that", t.Name, t.Command("delete"))
	}
	current := rec.Current()
	content, err := t.Store().LoadContent(ctx, current.Number)
	if err != nil {
		return nil, err
	}
	// To find no tests there would pass for success.
	if content.Chart != nil && content.Tests == nil && len(current.Charts) == 0 {
		return nil, fmt.Errorf("revision %d was stored by an older berth, without its tests: until there is a new revision, apply the chart with --test to run them", current.Number)
	}
	g := &Goal{Target: t, Change: Change{Options: options}, Record: rec, Previous: content, Content: content, Manifests: content.Manifests()}
	return &Plan{Goal: g, Next: rec, Idle: true}, nil
}

// testsDue lists the tests that end the run: those of apply --test, which a pause leaves to a promote.
func testsDue(g *Goal, said *remarks) (listed []result.Hook) {
	if g.Verb == Apply && g.Test || g.Policy.Promotes && g.Record.TestsDue {
		for _, o := range helm.Tests(g.Content) {
			listed = append(listed, result.Hook{Object: o.String(), Event: helm.TestEvent, Weight: helm.Weight(o)})
		}
		if listed == nil {
			said.note("There are no tests to run.")
		}
	}
	return listed
}

// changesTests reports whether a new chart or new values give other tests. Under the
// same ones a difference is only a random name, or a revision that was stored without its tests.
func changesTests(previous, next *record.Content) bool {
	return !slices.Equal(previous.Chart.Digests, next.Chart.Digests) &&
		len(previous.Tests)+len(next.Tests) > 0 && !reflect.DeepEqual(previous.Tests, next.Tests)
}
