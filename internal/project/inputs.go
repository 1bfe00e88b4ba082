package project

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/project/file"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/source"
	"github.com/berth-k8s/berth/internal/source/chart"
	"github.com/berth-k8s/berth/internal/source/remote"
)

// Inputs reads the releases' sources, each once.
type Inputs struct {
	// Flags are the command line's. Its values and tags go to each release that can take them.
	Flags  source.Options
	Remote remote.Options
	// Findings are added to every release's.
	Findings []manifest.Finding
	// Skipped hears of what was passed over in a folder.
	Skipped func([]source.Skipped)

	recipes map[*file.Release]*recipe
	clients map[bool]*remote.Client
	// mutex lets one source be evaluated at a time, since the limits on that are the process's.
	mutex sync.Mutex
}

// recipe is how to open one release's sources.
type recipe struct {
	paths   []string
	options source.Options
	notes   []string
	// opened are by namespace, which planning writes into the objects.
	opened map[string]*source.Sources
}

// gather finds all that is missing from the releases' input, and fetches their charts.
func (in *Inputs) gather(ctx context.Context, e *file.Environment, releases []*file.Release) error {
	lock, err := e.Project.ReadLock()
	if err != nil {
		return err
	}
	in.recipes = map[*file.Release]*recipe{}
	var findings []manifest.Finding
	var charts []*wantedChart
	var anyChart, anyCUE bool
	for _, r := range releases {
		formats, faults := in.write(r)
		findings, charts = append(findings, faults...), append(charts, chartsOf(r)...)
		anyChart, anyCUE = anyChart || formats.Chart, anyCUE || formats.CUE
	}
	if err := file.Faults(findings); err != nil {
		return err
	}
	switch values := in.Flags.Values; {
	case values.Sets() && !anyChart, len(values.Files) > 0 && !anyChart && !anyCUE, len(in.Flags.Tags) > 0 && !anyCUE:
		return usagef("no release takes the values or tags given: --set is for charts, -t for CUE, and --values for either")
	}
	if err := in.fetch(ctx, charts, lock, lock != nil); err != nil {
		return err
	}
	for _, c := range charts {
		recipe := in.recipes[c.release]
		c.addTo(recipe, in.client(c))
		if lock == nil && c.Range != c.pin.Version && c.isRange() {
			recipe.notes = append(recipe.notes, fmt.Sprintf("%s resolved to version %s. 'berth lock' pins that.", c, c.pin.Version))
		}
	}
	return nil
}

// write makes a release's recipe, but for its remote charts.
func (in *Inputs) write(r *file.Release) (formats source.Formats, findings []manifest.Finding) {
	recipe := &recipe{options: in.Flags, opened: map[string]*source.Sources{}}
	in.recipes[r] = recipe
	options := &recipe.options
	formats.Chart = len(chartsOf(r)) > 0
	for _, path := range r.Sources {
		if remote.IsOCI(path.Text) {
			continue
		}
		found, unreadable := source.FormatsOf(path.Text)
		for _, fault := range unreadable {
			findings = append(findings, path.At.Errorf("%s: %s", fault.File, fault.Message))
		}
		formats.Chart, formats.CUE = formats.Chart || found.Chart, formats.CUE || found.CUE
		// Beside a chart's name, a bare name would be taken for another.
		if r.Chart.Name != "" && filepath.Base(path.Text) == path.Text {
			path.Text = "./" + path.Text
		}
		recipe.paths = append(recipe.paths, path.Text)
	}
	layers, missing := r.Values()
	if len(findings) == 0 && len(layers) > 0 && !formats.Chart && !formats.CUE {
		findings = append(findings, layers[0].At.Errorf("values are for CUE and charts, and no source of this release is either"))
	}
	if len(findings) == 0 && len(r.Tags) > 0 && !formats.CUE {
		findings = append(findings, r.At.Errorf("tags are for CUE, and no source of this release is CUE"))
	}
	if !formats.Chart {
		options.Values = chart.Values{Files: options.Values.Files}
	}
	if options.Tags = slices.Concat(r.Tags, options.Tags); !formats.CUE {
		options.Tags = nil
	}
	var files []string
	options.Values.Layers = map[string]chart.Values{}
	for _, layer := range layers {
		isFile := layer.Path != ""
		if !isFile {
			layer.Path = fmt.Sprintf("%s (%s)", layer.At.Position(), layer.At)
		}
		switch {
		case layer.Sets.Sets() && !formats.Chart:
			findings = append(findings, layer.At.Errorf("set and its variants are for charts, and no source of this release is one"))
		case layer.Sets.Sets():
			options.Values.Layers[layer.Path] = layer.Sets
		case !isFile:
			// What was read from YAML or JSON encodes.
			text, _ := json.MarshalIndent(layer.Inline, "", "  ")
			options.Reader.Provide(layer.Path, text)
		}
		files = append(files, layer.Path)
	}
	if options.Values.Files, options.Layered = append(files, options.Values.Files...), true; !formats.Chart && !formats.CUE {
		options.Values.Files = nil
	}
	return formats, append(findings, missing...)
}

// open returns a release's input, which is read the first time.
func (in *Inputs) open(ctx context.Context, r *file.Release, namespace, kubeVersion string) (plan.Input, error) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	recipe := in.recipes[r]
	if recipe.opened[namespace] == nil {
		options := recipe.options
		options.Target = chart.Target{Release: r.Name, Namespace: namespace, KubeVersion: kubeVersion, APIVersions: options.Target.APIVersions}
		sources, err := source.Open(ctx, recipe.paths, options)
		if err != nil {
			return plan.Input{}, err
		}
		if recipe.opened[namespace] = sources; len(recipe.opened) == 1 {
			in.Skipped(sources.Skipped())
		}
	}
	return plan.Input{Sources: recipe.opened[namespace], Findings: in.Findings, Notes: recipe.notes}, nil
}
