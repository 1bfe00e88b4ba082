package snapshot

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// Additions are what other managers own in a workload's pod template, and an apply leaves there.
type Additions struct {
	// Template is their part of the cut-down template.
	Template json.RawMessage `json:"template"`
	// Within names, as managed fields do, the list items in Template that are not theirs
	// as a whole. Those go with a manifest that drops them.
	Within json.RawMessage `json:"within"`
	// Digest is what an unchanged manifest that has none of their fields, merged over Template, comes to.
	Digest string  `json:"digest"`
	Shares []Share `json:"shares"`
}

// Share is one other manager's part of a template.
type Share struct {
	// Digest is that of an unchanged manifest which has all this manager's fields as
	// well: those of whoever created the workload, or a fix made by hand and then committed.
	Digest string `json:"digest"`
	// Cut stands for the names of those that a snapshot leaves out.
	Cut []string `json:"cut,omitempty"`
}

// MergedTemplate is a manifest's pod template once it is applied.
type MergedTemplate struct {
	// Content is nil if nobody is known to have added anything, and shares memory with the manifest's otherwise.
	Content map[string]any
	// Same says that it is the template that the workload has now, and Unsure that the digests cannot rule that out.
	Same, Unsure bool
	// Lossy says that it lacks fields of theirs, and so has the digest of no revision.
	Lossy bool
}

// templateType parses the schemas of the built-in kinds, which takes a moment.
var templateType = sync.OnceValue(func() typed.ParseableType {
	holder, err := applyconfigurations.NewTypeConverter(scheme.Scheme).ObjectToTyped(
		&corev1.PodTemplate{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodTemplate"}})
	utilruntime.Must(err)
	t := typed.ParseableType{Schema: holder.Schema()}
	t.TypeRef.NamedType = new(corev1.PodTemplateSpec{}.OpenAPIModelName())
	return t
})

// additionsKey has the version too, since joined dumps may hold an object twice.
func additionsKey(o metav1.Object) string {
	return o.GetNamespace() + "/" + o.GetName() + "/" + string(o.GetUID()) + "/" + o.GetResourceVersion()
}

// noteAdditions takes a workload before it is cut. It puts the work off, since a
// plan needs the additions of few workloads, and one with dry runs needs none.
func (b *Builder) noteAdditions(o Object) {
	entries := o.GetManagedFields()
	if _, cron := o.(*batchv1.CronJob); cron || len(entries) == 0 || metav1.GetControllerOfNoCopy(o) != nil || TemplateOf(o) == nil {
		return
	}
	contested := isContested(entries, "template")
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.snapshot
	if s.Additions == nil {
		s.Additions = map[string]func() *Additions{}
	}
	if contested {
		// A pointer would keep the whole page that the workload came in.
		whole := *TemplateOf(o)
		s.Additions[additionsKey(o)] = sync.OnceValue(func() *Additions {
			// What the schema refuses, no apply could merge either.
			a, _ := s.additionsIn(&whole, ownersOf(entries))
			return a
		})
	}
}

func (s *Snapshot) additionsIn(whole *corev1.PodTemplateSpec, owners owners) (*Additions, error) {
	inTemplate := func(set *fieldpath.Set) *fieldpath.Set {
		return set.WithPrefix(fieldpath.FieldNameElement("spec")).WithPrefix(fieldpath.FieldNameElement("template"))
	}
	// Only by taking a workload over can an apply write to one that a tool tracks.
	written, theirs := inTemplate(owners.manifest.Union(owners.tools)), inTemplate(union(owners.others))
	if theirs.Empty() {
		return nil, nil
	}
	live, liveFields, err := parseTemplate(whole)
	if err != nil {
		return nil, err
	}
	cut, cutFields, err := parseTemplate(new(cutTemplate(whole)))
	if err != nil {
		return nil, err
	}
	onlyTheirs := theirs.Difference(written).Intersection(liveFields)
	kept, within := share(cutFields, theirs, onlyTheirs)
	part, a := cut.ExtractItems(kept, typed.WithAppendKeyFields()), &Additions{}
	if a.Template, err = json.Marshal(part.AsValue().Unstructured()); err != nil {
		return nil, err
	}
	if a.Within, err = within.ToJSON(); err != nil {
		return nil, err
	}

	digestWith := func(adopted *fieldpath.Set) string {
		merged, failure := mergeOver(part, within, live.RemoveItems(onlyTheirs.Difference(adopted)))
		err = cmp.Or(err, failure)
		return s.digestOf(merged)
	}
	a.Digest = digestWith(fieldpath.NewSet())
	for _, other := range owners.others {
		if own := inTemplate(other).Intersection(onlyTheirs); !own.Empty() {
			a.Shares = append(a.Shares, Share{digestWith(own), s.namesOf(own.Intersection(liveFields.Leaves()).Difference(cutFields))})
		}
	}
	return a, err
}

// namesOf returns short keyed digests of fields' paths, since a variable's or an annotation's name is not kept.
func (s *Snapshot) namesOf(fields *fieldpath.Set) (names []string) {
	for field := range fields.All() {
		mac := hmac.New(sha256.New, s.Salt)
		mac.Write([]byte(field.String()))
		names = append(names, hex.EncodeToString(mac.Sum(nil)[:4]))
	}
	slices.Sort(names)
	return names
}

func parseTemplate(template *corev1.PodTemplateSpec) (*typed.TypedValue, *fieldpath.Set, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(template)
	if err != nil {
		return nil, nil, err
	}
	value, err := templateType().FromUnstructured(content, typed.AllowDuplicates)
	if err != nil {
		return nil, nil, err
	}
	fields, err := value.ToFieldSet()
	return value, fields, err
}

// share picks the others' fields from a cut template's, and the list items that they
// own only in part. An item of their own is taken whole, with its defaults and stand-ins.
func share(fields, theirs, onlyTheirs *fieldpath.Set) (kept, within *fieldpath.Set) {
	kept, within = fieldpath.NewSet(), fieldpath.NewSet()
	for field := range fields.Leaves().All() {
		var items []fieldpath.Path
		for i, element := range field {
			if element.Key != nil {
				items = append(items, field[:i+1].Copy())
			}
		}
		if !theirs.Has(field) && !slices.ContainsFunc(items, onlyTheirs.Has) {
			continue
		}
		kept.Insert(field.Copy())
		for _, item := range items {
			if !theirs.Has(item) {
				within.Insert(item)
			}
		}
	}
	return kept, within
}

// mergeOver does what a server-side apply does once it has removed the last manifest's fields.
func mergeOver(part *typed.TypedValue, within *fieldpath.Set, written *typed.TypedValue) (map[string]any, error) {
	fields, err := written.ToFieldSet()
	if err != nil {
		return nil, err
	}
	// The first merge puts the manifest's list items first, so that their indexes find
	// its lines. The second gives its values the last word.
	merged, err := written.Merge(part.RemoveItems(within.Difference(fields)))
	if err != nil {
		return nil, err
	}
	if merged, err = merged.Merge(written); err != nil {
		return nil, err
	}
	content, _ := merged.AsValue().Unstructured().(map[string]any)
	return content, nil
}

// digestOf is digest for an unstructured template, and is empty if that does not decode.
func (s *Snapshot) digestOf(content map[string]any) string {
	var template corev1.PodTemplateSpec
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &template) != nil {
		return ""
	}
	return s.digest(&template)
}

// MergeTemplate lays a manifest's pod template over what others have added to one of the snapshot's
// workloads. The manifest's must be as written, since a default would overrule another manager.
func (s *Snapshot) MergeTemplate(live metav1.Object, template map[string]any) (m MergedTemplate, err error) {
	find := s.Additions[additionsKey(live)]
	if find == nil || find() == nil {
		return m, nil
	}
	part, within, err := find().parse()
	if err != nil {
		return m, err
	}
	written, err := templateType().FromUnstructured(template)
	if err != nil {
		return m, err
	}
	fields, err := written.ToFieldSet()
	if err != nil {
		return m, err
	}
	if m.Content, err = mergeOver(part, within, written); err != nil {
		return m, err
	}
	digest, given := s.digestOf(m.Content), sets.New(s.namesOf(fields)...)
	// The digests tell only where the manifest has all of one manager's cut fields, or none of anyone's.
	touched, whole := 0, true
	for _, share := range find().Shares {
		if m.Same, m.Lossy = m.Same || digest == share.Digest, m.Lossy || len(share.Cut) > 0; given.HasAny(share.Cut...) {
			touched, whole = touched+1, whole && given.HasAll(share.Cut...)
		}
	}
	m.Same = m.Same || touched == 0 && digest == find().Digest
	m.Unsure = !m.Same && (touched > 1 || !whole)
	return m, nil
}

func (a *Additions) parse() (part *typed.TypedValue, within *fieldpath.Set, err error) {
	var content map[string]any
	if err := utiljson.Unmarshal(a.Template, &content); err != nil {
		return nil, nil, err
	}
	within = fieldpath.NewSet()
	if err := within.FromJSON(bytes.NewReader(a.Within)); err != nil {
		return nil, nil, err
	}
	part, err = templateType().FromUnstructured(content)
	return part, within, err
}
