// Package saved holds a plan to what was reviewed. An outline has a keyed digest of
// each thing that a plan rests on, and so can say what differs in a later one. It
// reads a cluster only for its identity, and writes no file but the saved plan.
package saved

import (
	"cmp"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/plan/compare"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/source/document"
	"github.com/berth-k8s/berth/internal/source/generated"
)

// Outline is one release's plan, with no value of any object. It is a stored format.
type Outline struct {
	Namespace string   `json:"namespace"`
	Release   string   `json:"release"`
	Cluster   Identity `json:"cluster"`
	// Revision is set if the plan makes or resumes one.
	Revision int  `json:"revision,omitempty"`
	Deletes  bool `json:"deletes,omitempty"`
	// Charts and Values stand for what the charts were rendered from.
	Charts []result.Chart `json:"charts,omitempty"`
	Values string         `json:"values,omitempty"`
	// Templates stands in for what the manifests' digests leave out: generated fields, and what a Blind plan could not work out.
	Templates string             `json:"templates,omitempty"`
	Blind     bool               `json:"blind,omitempty"`
	Objects   map[string]*Object `json:"objects"`
	// Actions are what the plan does besides: hooks, node labels and steps.
	Actions map[string]string `json:"actions,omitempty"`
}

// Object is the plan for one object.
type Object struct {
	// Manifest is empty for an object that the sources lack. It leaves the Generated fields out.
	Manifest  string   `json:"manifest,omitempty"`
	Generated []string `json:"generated,omitempty"`
	// Action is empty if the plan could not compare the object.
	Action result.Action `json:"action,omitempty"`
	// Live has the present value of each field that the plan changes.
	Live map[string]string `json:"live,omitempty"`
}

// unknownManifest stands for one that the plan's maker had no right to work out.
const unknownManifest = "unknown"

const inBatches = "the rollout in batches of "

// Subject is a plan to outline.
type Subject struct {
	*plan.Plan
	// Inherited are the fields that the releases which it needs have newly generated.
	Inherited []generated.Field
	// Key is nil for an outline that never leaves the process.
	Key []byte
}

// stretch slows the guessing of a password by whoever has both the file and the key.
const stretch = 10_000

func (s Subject) digest(value any, secret bool) string {
	sum := hmac.New(sha256.New, s.Key)
	// Every value has been read from JSON or YAML, and a hash takes any write.
	utilruntime.Must(json.NewEncoder(sum).Encode(value))
	digest := sum.Sum(nil)
	if secret && s.Key != nil {
		var err error
		digest, err = pbkdf2.Key(sha256.New, string(digest), s.Key, stretch, sha256.Size)
		utilruntime.Must(err)
	}
	return hex.EncodeToString(digest[:16])
}

// Outline outlines the plan.
func (s Subject) Outline() *Outline { return s.outline(nil) }

// outline leaves out of each manifest what like does, if that is not nil, so that the two can be compared.
func (s Subject) outline(like *Outline) *Outline {
	o := &Outline{Namespace: s.Namespace, Release: s.Name, Deletes: s.Policy.Ends, Charts: s.Origin.Charts, Objects: map[string]*Object{}, Actions: map[string]string{}}
	if !s.Idle {
		o.Revision = s.Summary.Revision
	}
	fresh, names := s.generatedFields(), map[string]string{}
	o.Blind = like == nil && s.isBlind() || like != nil && like.Blind
	for _, m := range s.Manifests {
		// A render that cannot see what is kept does not say what it has made up. It may have in any Secret or hook.
		doubtful := o.Blind && (m.IsHook() || m.GroupKind() == manifest.Secret) && m.Locate(nil).Rendered
		if doubtful && m.IsHook() {
			names[m.String()] = m.GetKind()
			continue
		}
		name := nameOf(m, slices.Contains(fresh[m], "metadata.name"), o.Objects)
		// In a revision that is resumed, a generated name is no longer fresh.
		if starred := nameOf(m, true, o.Objects); like != nil && like.Objects[name] == nil && like.Objects[starred] != nil {
			name = starred
		}
		entry := &Object{Generated: fresh[m], Manifest: unknownManifest}
		blank := entry.Generated
		if like != nil && like.Objects[name] != nil {
			blank = like.Objects[name].Generated
		}
		if !doubtful && !s.Guessed(m.ID()) {
			entry.Manifest = s.digest(without(m, blank), m.GroupKind() == manifest.Secret)
			if planned := s.Objects.Get(m.ID()); planned != nil && planned.Manifest == m && planned.Hidden == nil {
				entry.Action, entry.Live = planned.Action, s.liveFields(planned.Change, planned.Live)
			}
		}
		o.Objects[name], names[m.String()] = entry, name
	}
	for _, r := range s.Removals {
		if r.Action != "" && r.Action != result.Keep {
			o.Objects[qualified(r.Item.ID())] = &Object{Action: r.Action, Live: s.liveFields(r.Change, r.Live)}
		}
	}
	if s.Content != nil && s.Content.Chart != nil {
		if how := s.Content.Chart; !how.FromHelm && !s.Charts.ReuseValues && len(how.Values) > 0 {
			o.Values = s.digest(how.Values, true)
		}
		if o.Blind || len(fresh) > 0 || like != nil && like.Templates != "" {
			o.Templates = s.digest(s.Content.Chart.Digests, true)
		}
	}
	s.addActions(o, names)
	return o
}

// isBlind reports whether the charts were rendered without the right to read all that decides the result.
func (s Subject) isBlind() bool {
	return s.Preview && s.Content != nil && s.Content.Chart != nil && (s.Previous == nil && s.Record.Current() != nil ||
		slices.ContainsFunc(s.Objects.All, func(o *compare.ObjectPlan) bool { return o.Hidden != nil || s.Guessed(o.ID) }))
}

func (s Subject) addActions(o *Outline, names map[string]string) {
	for _, hook := range s.Summary.Hooks {
		// Only apply can ask for tests, and they change nothing.
		if hook.Event != "test" {
			o.Actions[fmt.Sprintf("the %s hook %s", hook.Event, cmp.Or(names[hook.Object], hook.Object))] = "runs"
		}
	}
	for _, node := range s.Summary.Nodes {
		if len(node.Edits) > 0 {
			o.Actions["the change to the labels of Node/"+node.Name] = s.digest(node.Edits, false)
		}
	}
	if rollout := s.Next.Rollout; rollout != nil && !s.Policy.Ends {
		for _, w := range rollout.Workloads {
			o.Actions[inBatches+w.Object.String()] = s.digest(w.Steps, false)
		}
	}
}

// qualified tells apart two kinds of one name.
func qualified(id manifest.ID) string {
	if !manifest.IsBuiltIn(id.GroupKind()) {
		id.Kind += "." + id.Group
	}
	return id.String()
}

// nameOf gives a name that no other object has, and that another render gives too.
func nameOf(m *manifest.Object, generatedName bool, taken map[string]*Object) string {
	id := m.ID()
	if id.Name == "" || generatedName {
		id.Name = m.GetGenerateName() + "*"
	}
	base := qualified(id)
	if m.IsHook() {
		base += " (hook)"
	}
	name := base
	for n := 2; taken[name] != nil; n++ {
		name = fmt.Sprintf("%s #%d", base, n)
	}
	return name
}

// generatedFields lists the fields that would differ in another run: the chart's
// own, and those that it has looked up from what another release generates.
func (s Subject) generatedFields() map[*manifest.Object][]string {
	fields := map[*manifest.Object][]string{}
	for _, f := range s.Fresh {
		fields[f.Object] = append(fields[f.Object], f.Path.String())
	}
	var needles []string
	for _, f := range s.Inherited {
		text, _ := f.Path.In(f.Object.Object).(string)
		needles = append(needles, readings(text)...)
	}
	// A shorter one could be anywhere by chance.
	needles = slices.DeleteFunc(needles, func(needle string) bool { return len(needle) < 8 })
	if len(needles) == 0 {
		return fields
	}
	sums, copied := map[*manifest.Object][]string{}, false
	for _, m := range s.Manifests {
		document.Walk(m.Object, nil, func(path manifest.Path, value any) {
			text, _ := value.(string)
			holds := func(reading string) bool {
				return slices.ContainsFunc(needles, func(needle string) bool { return strings.Contains(reading, needle) })
			}
			if _, err := hex.DecodeString(text); slices.ContainsFunc(readings(text), holds) {
				fields[m], copied = append(fields[m], path.String()), true
			} else if err == nil && len(text) == 2*sha256.Size {
				sums[m] = append(sums[m], path.String())
			}
		})
	}
	for m, paths := range sums {
		if copied {
			fields[m] = append(fields[m], paths...)
		}
	}
	return fields
}

// readings returns a text, and what it encodes if it is base64.
func readings(text string) []string {
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
		return []string{text, string(decoded)}
	}
	return []string{text}
}

func without(m *manifest.Object, fields []string) map[string]any {
	if len(fields) == 0 {
		return m.Object
	}
	content := m.Clone().Object
	document.Walk(m.Object, nil, func(path manifest.Path, _ any) {
		if slices.Contains(fields, path.String()) {
			path.Set(content, nil)
		}
	})
	return content
}

// liveFields digests what a change overwrites. It reads the live object, since a diff hides a Secret's values.
func (s Subject) liveFields(change result.Change, live *unstructured.Unstructured) map[string]string {
	if live == nil || change.Action == result.Create {
		return nil
	}
	fields, o := map[string]string{}, manifest.New(live.Object, nil)
	secret := o.GroupKind() == manifest.Secret
	for _, f := range change.Fields {
		switch fields[f.Path] = "absent"; f.Op {
		case result.OpAdd:
		case result.OpReorder:
			fields[f.Path] = s.digest(f.Before, secret)
		default:
			fields[f.Path] = s.digest(check.PathIn(o, f.Path).In(live.Object), secret)
		}
	}
	if change.Action == result.Delete || change.Action == result.Replace {
		fields["metadata.uid"] = s.digest(live.GetUID(), false)
		for _, key := range []string{"data", "binaryData"} {
			if data := live.Object[key]; data != nil {
				fields[key] = s.digest(data, secret)
			}
		}
	}
	return fields
}
