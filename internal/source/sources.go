package source

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/mask"
	"github.com/berth-k8s/berth/internal/source/chart"
	"github.com/berth-k8s/berth/internal/source/document"
)

// Sources are an input that has been read, once. Only its charts are still to be rendered.
type Sources struct {
	options Options
	// paths are the local ones.
	paths []string
	// read is what everything else gave.
	read      Result
	charts    []*chart.Chart
	inflating []inflating
}

// Skipped returns what was passed over.
func (s *Sources) Skipped() []Skipped { return s.read.Skipped }

// HasCharts reports whether Render depends on the release.
func (s *Sources) HasCharts() bool { return len(s.charts)+len(s.inflating) > 0 }

// HasValues reports whether the user gave any values flag.
func (s *Sources) HasValues() bool { return s.options.Values.Given() }

// WithoutValues returns the same sources, with charts that take none of the user's values.
func (s *Sources) WithoutValues() *Sources {
	bare := *s
	bare.options.Values = chart.Values{SkipSchema: true, ReadFile: s.options.Values.ReadFile}
	return &bare
}

// Digests returns the Digest that each chart would have with those values under the user's.
func (s *Sources) Digests(values map[string]any) []string {
	var digests []string
	for _, c := range s.charts {
		digests = append(digests, c.Digest(s.options.Values, values))
	}
	for _, k := range s.inflating {
		for _, c := range k.built.Charts {
			digests = append(digests, c.Digest)
		}
	}
	return digests
}

// rendering lets one release's charts be rendered at a time, since the limit on memory is the process's.
var rendering sync.Mutex

// Render returns the whole input, with the charts rendered for the target and the
// API versions that Open was given. Its results share the objects of all other sources.
func (s *Sources) Render(ctx context.Context, target chart.Target) (Result, error) {
	rendering.Lock()
	defer rendering.Unlock()
	target.APIVersions = slices.Concat(target.APIVersions, s.options.Target.APIVersions)
	result := s.read
	result.Objects, result.Findings = nil, slices.Clone(s.read.Findings)
	for _, c := range s.charts {
		rendered, err := guard(ctx, c.Path(), s.options.Limits, func() (chart.Result, error) {
			return s.options.files.render(ctx, c, s.options.forChart(target))
		})
		if err != nil {
			return stoppedBy(err)
		}
		result.Objects, result.Findings = append(result.Objects, rendered.Objects...), append(result.Findings, rendered.Findings...)
		result.Charts = append(result.Charts, rendered)
	}
	for _, k := range s.inflating {
		if !reflect.DeepEqual(target, s.options.Target) {
			var err error
			if k.built, err = s.options.build(ctx, k.path, target); err != nil {
				return stoppedBy(err)
			}
		}
		result.Objects, result.Findings = append(result.Objects, k.built.Objects...), append(result.Findings, k.built.Findings...)
		result.Charts = append(result.Charts, k.built.Charts...)
	}
	for _, o := range result.Objects {
		dropServerFields(o)
		mask.From(ctx).Learn(o.Object)
	}
	fromCharts := len(result.Objects)
	result.Objects = append(result.Objects, s.read.Objects...)
	s.options.files.finish(&result, fromCharts)
	if len(result.Objects) > MaxObjects {
		tooMany := result.Objects[MaxObjects].Errorf(document.RuleLimit, nil, "the input holds more objects than the limit of %d", MaxObjects)
		return Result{Findings: []manifest.Finding{tooMany}}, nil
	}
	objects, repeats := dropCopies(result.Objects, target.Namespace)
	result.Objects, result.Findings = objects, append(result.Findings, repeats...)
	manifest.SortFindings(result.Findings)
	// Overlays that share a broken base each report it.
	result.Findings = slices.CompactFunc(result.Findings, func(a, b manifest.Finding) bool {
		return a.Position == b.Position && a.Object == b.Object && a.Field == b.Field && a.Message == b.Message
	})
	return result, nil
}
