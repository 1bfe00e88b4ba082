package chart

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/source/document"
)

// load reads the chart, and refuses one that Helm would not install.
func load(path string) (*helmchart.Chart, error) {
	chart, err := read(path)
	if err != nil {
		return nil, err
	}
	at := manifest.Position{File: filepath.Join(path, "Chart.yaml")}
	switch meta := chart.Metadata; {
	case meta.APIVersion != helmchart.APIVersionV1 && meta.APIVersion != helmchart.APIVersionV2:
		return nil, refuse(ruleChart, at, "apiVersion %q is not supported: charts are v1 or v2", meta.APIVersion)
	case meta.Type == "library":
		return nil, refuse(ruleChart, at, "%s is a library chart: it has no objects, and serves only as another chart's dependency", meta.Name)
	}
	if missing := missingDependencies(chart, path, at); missing != nil {
		return nil, missing
	}
	return chart, nil
}

func read(path string) (*helmchart.Chart, error) {
	at := manifest.Position{File: path}
	file, err := os.Open(path)
	if err != nil {
		return nil, refuse(ruleChart, at, "%s", document.Unreadable(err))
	}
	defer func() { _ = file.Close() }()

	var in inspector
	info, err := file.Stat()
	isFolder := err == nil && info.IsDir()
	if !isFolder {
		if err := in.inspect(file, 0); err != nil {
			return nil, refuse(ruleArchive, at, "%v", err)
		}
	}
	chart, err := loader.Load(path)
	if isFolder && chart != nil {
		for _, raw := range chart.Raw {
			if !subArchive.MatchString(raw.Name) {
				continue
			}
			if err := in.inspect(bytes.NewReader(raw.Data), 1); err != nil {
				return nil, refuse(ruleArchive, manifest.Position{File: filepath.Join(path, raw.Name)}, "%v", err)
			}
		}
	}
	if err != nil {
		return nil, explainLoad(path, err)
	}
	return chart, nil
}

var faultyFile = regexp.MustCompile(`^cannot load (\S+): `)

func explainLoad(path string, err error) refusal {
	if match := faultyFile.FindStringSubmatch(err.Error()); match != nil {
		file := filepath.Join(path, match[1])
		data, _ := os.ReadFile(file) // A file in an archive keeps the parser's own words.
		return explainYAML(ruleChart, file, data, err)
	}
	if fault, ok := strings.CutPrefix(err.Error(), "validation: chart.metadata."); ok {
		return refuse(ruleChart, manifest.Position{File: filepath.Join(path, "Chart.yaml")}, "%s", fault)
	}
	return refuse(ruleChart, manifest.Position{File: path}, "cannot load the chart: %v", err)
}

// missingDependencies mirrors Helm's action.CheckDependencies.
func missingDependencies(chart *helmchart.Chart, path string, at manifest.Position) refusal {
	remedy := fmt.Sprintf("run `helm dependency build %s`, or put its folder or .tgz in %s", path, filepath.Join(path, "charts"))
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		remedy = "run `helm dependency build` in the chart's folder, and package it again"
	}
	var missing refusal
	for _, wanted := range chart.Metadata.Dependencies {
		if slices.ContainsFunc(chart.Dependencies(), func(sub *helmchart.Chart) bool { return sub.Name() == wanted.Name }) {
			continue
		}
		what := wanted.Name
		if wanted.Version != "" {
			what += " " + wanted.Version
		}
		if wanted.Repository != "" {
			what += " from " + credentials.ReplaceAllString(wanted.Repository, "://")
		}
		missing = append(missing, refuse(ruleDependency, at, "the dependency %s is missing from charts/: %s", what, remedy)...)
	}
	return missing
}

var credentials = regexp.MustCompile(`://[^/@]*@`)

// reload builds the chart again from the files already read. A render changes
// the chart that it is given, so each needs its own.
func reload(chart *helmchart.Chart) (*helmchart.Chart, error) {
	files := make([]*archive.BufferedFile, len(chart.Raw))
	for i, raw := range chart.Raw {
		files[i] = &archive.BufferedFile{Name: raw.Name, ModTime: raw.ModTime, Data: raw.Data}
	}
	return loader.LoadFiles(files)
}
