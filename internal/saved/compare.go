package saved

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/result"
)

// Rule is what a difference from a saved plan is reported under.
const Rule = "saved-plan"

// Difference is one way in which a plan is not the one that was outlined.
type Difference struct{ Object, Field, Message string }

func (d Difference) String() string {
	text := d.Message
	for _, part := range []string{d.Field, d.Object} {
		if part != "" {
			text = part + ": " + text
		}
	}
	return text
}

// Match says how closely a plan must keep to an outline.
type Match int

const (
	// Exactly allows no difference.
	Exactly Match = iota
	// OrPart allows for work that has been done since.
	OrPart
)

// Differences compares the plan with one that was outlined under the same key.
func (s Subject) Differences(was *Outline, match Match) []Difference {
	is := s.outline(was)
	var found []Difference
	differ := func(object, field, format string, args ...any) {
		found = append(found, Difference{object, field, fmt.Sprintf(format, args...)})
	}
	if was.Deletes != is.Deletes {
		return []Difference{{Message: "only one of the two plans deletes the release"}}
	}
	if !slices.Equal(was.Charts, is.Charts) {
		differ("", "", "the plan was for %s, and the sources now give %s", chartNames(was.Charts), chartNames(is.Charts))
	}
	if was.Values != is.Values && !was.Blind {
		differ("", "", "the chart's values have changed")
	} else if was.Templates != is.Templates && was.Templates != "" {
		differ("", "", "the chart or its values have changed")
	}
	for _, name := range keysOf(was.Objects, is.Objects) {
		before, now := cmp.Or(was.Objects[name], &Object{}), cmp.Or(is.Objects[name], &Object{})
		if message := sourceChange(before, now, match); message != "" {
			differ(name, "", "%s", message)
		} else if match == Exactly || was.Actions[inBatches+name] == "" {
			// Half-way through its batches, a workload has fields that neither plan shows.
			found = append(found, liveChanges(name, before, now, match)...)
		}
	}
	for _, action := range keysOf(was.Actions, is.Actions) {
		switch before, now := was.Actions[action], is.Actions[action]; {
		case before == now, now == "" && match == OrPart:
		case before == "":
			differ("", "", "%s was not in the plan", action)
		case now == "":
			differ("", "", "%s was in the plan, and is no longer", action)
		default:
			differ("", "", "%s has changed", action)
		}
	}
	return found
}

// sourceChange says how an object's manifest differs, or returns "".
func sourceChange(before, now *Object, match Match) string {
	switch {
	case before.Manifest == unknownManifest && now.Manifest != "":
	case before.Manifest == "" && now.Manifest != "":
		return "it is new in the sources"
	case before.Manifest != "" && now.Manifest == "":
		return "it has left the sources"
	case before.Manifest != now.Manifest:
		return "its manifest has changed"
	case match == Exactly && !sets.New(now.Generated...).HasAll(before.Generated...):
		return "a value that was to be generated no longer is"
	}
	return ""
}

// liveChanges says how the cluster differs, for an object whose manifest does not.
func liveChanges(name string, before, now *Object, match Match) (found []Difference) {
	uncompared := before.Manifest != "" && (before.Action == "" || now.Action == "")
	if uncompared || writesNothing(now.Action) && (match == OrPart || writesNothing(before.Action)) {
		return nil
	}
	if before.Action == now.Action || before.Action == result.Update && writesNothing(now.Action) || now.Action == result.Update && writesNothing(before.Action) {
		for _, field := range keysOf(before.Live, now.Live) {
			if before.Live[field] != now.Live[field] && (match == Exactly || now.Live[field] != "") {
				found = append(found, Difference{name, field, "the live value has changed"})
			}
		}
	}
	// A replacement that was cut off has deleted the old object.
	resumed := match == OrPart && before.Action == result.Replace && now.Action == result.Create
	if len(found) == 0 && before.Action != now.Action && !resumed {
		found = []Difference{{name, "", fmt.Sprintf("the plan was to %s it, and would now %s it", verb(before.Action), verb(now.Action))}}
	}
	return found
}

func writesNothing(action result.Action) bool {
	return action == "" || action == result.Unchanged || action == result.Keep
}

func verb(action result.Action) string {
	if writesNothing(action) {
		return "leave"
	}
	return string(action)
}

func chartNames(charts []result.Chart) string {
	if len(charts) == 0 {
		return "no chart"
	}
	text := "chart"
	for _, c := range charts {
		text += " " + c.Name + " " + c.Version
		if c.Digest != "" {
			text += fmt.Sprintf(" (%.19s)", c.Digest)
		}
	}
	return text
}

func keysOf[V any](a, b map[string]V) []string {
	return sets.List(sets.KeySet(a).Union(sets.KeySet(b)))
}
