package chart

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/mask"
	"github.com/berth-k8s/berth/internal/source/document"
)

// Render opens and renders the chart at path.
func Render(ctx context.Context, path string, options Options) (Result, error) {
	chart, findings, err := Open(ctx, Source{Path: path})
	if chart == nil {
		return Result{Findings: findings}, err
	}
	return chart.Render(ctx, options)
}

// Render renders the chart. A fault in it or in its values is a finding; the
// error is for a cluster that could not be read. Templates cannot be cancelled,
// so the caller must bound their time and memory.
func (c *Chart) Render(ctx context.Context, options Options) (Result, error) {
	r := &renderer{Chart: c, options: options, sprig: functions(options.MaxMemory), runsHooks: options.Target.Config != nil}
	var result Result
	var err error
	warnings := captureWarnings(func() { result, err = r.run(ctx) })
	if problems, ok := errors.AsType[refusal](err); ok {
		return Result{Findings: problems}, nil
	}
	for _, message := range warnings {
		result.Findings = append(result.Findings, warning(ruleValues, manifest.Position{File: c.path}, message))
	}
	return result, err
}

// Path is what positions call the chart.
func (c *Chart) Path() string { return c.path }

// Digest is what Result.Digest would be for those values, or "" if they cannot be read.
func (c *Chart) Digest(values Values, base map[string]any) string {
	merged, _, err := values.merge(base)
	if err != nil {
		return ""
	}
	return digestOf(c.loaded, merged)
}

type renderer struct {
	*Chart
	options Options
	sprig   template.FuncMap
	// runsHooks keeps a test that is also a hook for another event, as helm install does and --skip-tests does not.
	runsHooks bool

	values  map[string]any
	cluster *lookups
	// validated is set once the values have passed their schemas.
	validated bool
}

func (r *renderer) run(ctx context.Context) (result Result, err error) {
	target := r.options.Target
	var doubts []document.Doubt
	if r.values, doubts, err = r.options.Values.merge(target.Values); err != nil {
		return Result{}, err
	}
	r.cluster = newLookups(ctx, target)
	first := pass{target: target, values: r.values}
	if target.Config != nil {
		first.lookup = r.cluster.lookup
	}
	if target.Keep != nil {
		result, err = r.keep(ctx, first)
	} else {
		result, err = r.render(ctx, first)
	}
	if err != nil {
		return Result{}, err
	}
	result.Hidden = append(result.Hidden, embeddedCredentials(result.merged, result.Objects)...)
	mask.From(ctx).Add(result.Hidden...)
	result.Findings = append(result.Findings, r.checkDoubts(ctx, first, doubts, result.Objects)...)
	meta := r.loaded.Metadata
	result.Name, result.Version, result.AppVersion, result.Values = meta.Name, meta.Version, meta.AppVersion, r.values
	result.Digest, result.Source, result.SourceDigest = digestOf(r.loaded, r.values), r.address, r.pin
	if meta.Deprecated {
		result.Findings = append(result.Findings, warning(ruleChart, r.position("Chart.yaml"), "the chart is deprecated"))
	}
	result.Objects = slices.Concat(result.CRDs, result.Objects)
	return result, nil
}

// pass is one run of the templates.
type pass struct {
	target Target
	values map[string]any
	// lookup is nil where it finds nothing.
	lookup lookupFunc
	// funcs stand in for Sprig's.
	funcs template.FuncMap
}

// render follows Helm's action.Install up to the point where it has manifests.
// Its Objects are the templates' alone.
func (r *renderer) render(ctx context.Context, p pass) (Result, error) {
	// A render changes the chart that it is given, so each needs its own.
	chart, err := loader.LoadFiles(filesOf(r.loaded))
	if err != nil {
		return Result{}, explainLoad(r.path, err)
	}
	values := cloneTable(p.values)
	if err := chartutil.ProcessDependencies(chart, values); err != nil {
		return Result{}, refuse(ruleDependency, r.position("Chart.yaml"), "%v", err)
	}
	var result Result
	for _, crd := range chart.CRDObjects() {
		r.addDocuments(&result, filepath.ToSlash(crd.Filename), string(crd.File.Data), false)
	}
	result.CRDs, result.Objects = firstOfEach(result.Objects), nil

	scope, err := r.scope(chart, values, p, result.CRDs)
	if err != nil {
		return Result{}, err
	}
	result.merged, _ = scope.Table("Values")
	funcs := maps.Clone(r.sprig)
	maps.Copy(funcs, p.funcs)
	if p.lookup != nil {
		funcs["lookup"] = p.lookup
	}
	files, err := engine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(ctx, chart, scope)
	if err != nil {
		if r.cluster.unreachable != nil {
			return Result{}, r.cluster.unreachable
		}
		return Result{}, r.explainTemplate(chart, result.merged, err)
	}
	result.Notes = files[path.Join(chart.Name(), "templates", "NOTES.txt")]
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		r.addDocuments(&result, name, files[name], true)
		result.written = append(result.written, files[name])
		for len(result.files) < len(result.Objects) {
			result.files = append(result.files, name)
		}
	}
	return result, nil
}

// scope builds what templates know as the dot.
func (r *renderer) scope(chart *helmchart.Chart, values map[string]any, p pass, crds []*manifest.Object) (common.Values, error) {
	capabilities, err := capabilitiesOf(p.target, crds)
	if err != nil {
		return nil, err
	}
	version := capabilities.KubeVersion
	if wanted := chart.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, version.String()) {
		return nil, refuse(ruleChart, r.position("Chart.yaml"), "the chart requires kubeVersion %s, and Kubernetes is %s", wanted, version.Version)
	}
	release := common.ReleaseOptions{
		Name:      cmp.Or(p.target.Release, "release-name"),
		Namespace: cmp.Or(p.target.Namespace, "default"),
		Revision:  max(p.target.Revision, 1),
		IsInstall: !p.target.IsUpgrade,
		IsUpgrade: p.target.IsUpgrade,
	}
	scope, err := util.ToRenderValuesWithSchemaValidation(chart, values, release, capabilities, true)
	if err != nil {
		return nil, refuse(ruleValues, r.position("values.yaml"), "%v", err)
	}
	if merged, err := scope.Table("Values"); err == nil && !r.validated && !r.options.Values.SkipSchema {
		if problems := r.validate(chart, merged); problems != nil {
			return nil, problems
		}
		r.validated = true
	}
	return scope, nil
}

// validate mirrors Helm's ValidateAgainstSchema, and keeps apart which chart's
// schema refused what.
func (r *renderer) validate(chart *helmchart.Chart, values map[string]any) refusal {
	var problems refusal
	if chart.Schema != nil {
		if err := util.ValidateAgainstSingleSchema(values, chart.Schema); err != nil {
			problems = explainSchema(r.file(chart.ChartFullPath()+"/values.schema.json"), err)
		}
	}
	for _, sub := range chart.Dependencies() {
		if table, ok := values[sub.Name()].(map[string]any); ok {
			for _, problem := range r.validate(sub, table) {
				problem.Field = strings.Replace(problem.Field, ".Values", ".Values."+sub.Name(), 1)
				problems = append(problems, problem)
			}
		}
	}
	return problems
}

// file turns the engine's name for a file, which starts with the chart's name,
// into one that starts with the path that the user gave.
func (r *renderer) file(name string) string {
	_, inside, _ := strings.Cut(name, "/")
	return filepath.Join(r.path, inside)
}

func (r *renderer) position(inside string) manifest.Position {
	return manifest.Position{File: filepath.Join(r.path, inside)}
}
