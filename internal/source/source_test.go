package source

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/order"
	"github.com/berth-k8s/berth/internal/source/chart"
	"github.com/berth-k8s/berth/internal/source/document"
)

// enter writes a txtar archive's files to a new folder, and makes it current.
func enter(t *testing.T, archive string) {
	t.Helper()
	folder := t.TempDir()
	if err := txtar.Write(txtar.Parse([]byte(archive)), folder); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
}

func load(t *testing.T, options Options, paths ...string) Result {
	t.Helper()
	result, err := Load(t.Context(), paths, options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// mustLoad returns the objects by their names.
func mustLoad(t *testing.T, options Options, paths ...string) map[string]*manifest.Object {
	t.Helper()
	result := load(t, options, paths...)
	if len(result.Findings) > 0 {
		t.Fatalf("findings: %#v", result.Findings)
	}
	objects := map[string]*manifest.Object{}
	for _, o := range result.Objects {
		objects[o.String()] = o
	}
	return objects
}

// summary lists a result's objects, then its findings, then what it skipped.
func summary(result Result) string {
	var lines []string
	for _, o := range result.Objects {
		lines = append(lines, o.String())
	}
	for _, f := range result.Findings {
		line := f.Position.String() + " " + f.Rule
		for _, related := range f.Related {
			line += " " + related.Position.String()
		}
		lines = append(lines, line)
	}
	for _, s := range result.Skipped {
		lines = append(lines, s.Path+": "+s.Reason)
	}
	return strings.Join(lines, "\n")
}

func wantSummary(t *testing.T, result Result, want ...string) {
	t.Helper()
	if diff := cmp.Diff(strings.Join(want, "\n"), summary(result)); diff != "" {
		t.Errorf("%s\n%#v", diff, result.Findings)
	}
}

// pathOf reads such as spec.ports.0.name.
func pathOf(text string) manifest.Path {
	var path manifest.Path
	for _, step := range strings.FieldsFunc(text, func(r rune) bool { return r == '.' }) {
		if i, err := strconv.Atoi(step); err == nil {
			path = path.Index(i)
		} else {
			path = path.Key(step)
		}
	}
	return path
}

func wantPlaces(t *testing.T, o *manifest.Object, places map[string]string) {
	t.Helper()
	for field, want := range places {
		if got := o.Locate(pathOf(field)).Position.String(); got != want {
			t.Errorf("%s: %q is at %s, want %s", o, field, got, want)
		}
	}
}

// wantNoSecret fails if a finding, or the place of any value, shows "hunter2".
func wantNoSecret(t *testing.T, result Result) {
	t.Helper()
	shown := fmt.Sprintf("%#v", result.Findings)
	for _, o := range result.Objects {
		document.Walk(o.Object, nil, func(path manifest.Path, _ any) { shown += fmt.Sprintf("%#v", o.Locate(path)) })
	}
	if at := strings.Index(shown, "hunter2"); at >= 0 || len(result.Objects)+len(result.Findings) == 0 {
		t.Errorf("shows %s", shown[max(at-300, 0):min(at+50, len(shown))])
	}
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func TestSavedFiles(t *testing.T) {
	t.Chdir("testdata/saved-files")
	for file, want := range map[string][]string{
		"utf16-from-powershell.yaml": {"ConfigMap/web", "ConfigMap/api"},
		"utf8-bom.yaml":              {"ConfigMap/web"},
		"empty-documents.yaml":       {"ConfigMap/web"},
		"octal-file-modes.yaml":      {"Pod/web"},
		"lists.yaml":                 {"ConfigMap/web", "ConfigMap/api", "ConfigMap/db"},
		"merge-key-after-explicit-key.yaml": {
			"Pod/web", "merge-key-after-explicit-key.yaml:11:7 merge-overwrites-key merge-key-after-explicit-key.yaml:10:7",
		},
		"repeated-key.yaml":           {"Pod/web", "repeated-key.yaml:12:7 repeated-key repeated-key.yaml:9:7"},
		"tab-in-second-document.yaml": {"ConfigMap/web", "tab-in-second-document.yaml:11:1 syntax"},
	} {
		wantSummary(t, load(t, Options{}, file), want...)
	}
	wantPlaces(t, mustLoad(t, Options{}, "lists.yaml")["ConfigMap/db"], map[string]string{"": "lists.yaml:17:5"})
}

func TestFolder(t *testing.T) {
	enter(t, "-- d/My Apps/a.YML --\n"+configMap("a")+"-- d/.git/b.yaml --\n"+configMap("b")+`
-- d/README.md --
-- d/broken.yaml --
kind: Pod
metadata: {name: a}
-- d/empty.yaml --
-- d/package.json --
{"name": "web"}
-- d/z.cue --
z: {apiVersion: "v1", kind: "Namespace", metadata: name: "z"}
`)
	if err := errors.Join(os.Symlink("..", "d/My Apps/loop"), os.Symlink("gone", "d/link.yaml")); err != nil {
		t.Fatal(err)
	}
	wantSummary(t, load(t, Options{}, "d"),
		"Namespace/z", "ConfigMap/a", "d/broken.yaml:1:1 not-an-object", "d/link.yaml unreadable",
		"d/.git: hidden", "d/README.md: not YAML, JSON or CUE", "d/empty.yaml: empty", "d/package.json: not a Kubernetes manifest")
	wantSummary(t, load(t, Options{}, "d/package.json", "d/.git", "missing"),
		"ConfigMap/b", "d/package.json:1:1 not-an-object", "missing unreadable")
}

func TestStandardInputCanBeLoadedTwice(t *testing.T) {
	options := Options{Reader: NewReader(strings.NewReader(configMap("a")))}
	for range 2 {
		wantPlaces(t, mustLoad(t, options, Stdin)["ConfigMap/a"], map[string]string{"kind": "<stdin>:2:7"})
	}
}

// Values are read twice, and the second read must not take the rest of the pipe for all of it.
func TestPipedValuesOverTheLimitAreRefused(t *testing.T) {
	enter(t, "-- app/Chart.yaml --\n{apiVersion: v2, name: app, version: 1.0.0}\n")
	piped := strings.NewReader(strings.Repeat("\n", MaxFileSize+1) + "tail: true\n")
	result := load(t, Options{Reader: NewReader(piped), Values: chart.Values{Files: []string{Stdin}}}, "app")
	if len(result.Findings) != 1 || !strings.Contains(result.Findings[0].Message, errTooLarge.Error()) {
		t.Errorf("findings: %#v", result.Findings)
	}
}

func TestCopies(t *testing.T) {
	const generated = "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: run-}\n"
	enter(t, "-- a.yaml --\n"+configMap("a")+"-- same.yaml --\n"+configMap("a")+"  namespace: shop\n"+
		"-- other.yaml --\n"+configMap("a")+"data: {a: b}\n-- jobs.yaml --\n"+generated+"---\n"+generated)
	inShop := Options{Target: chart.Target{Namespace: "shop"}}
	wantSummary(t, load(t, inShop, "a.yaml", "same.yaml"), "ConfigMap/shop/a")
	wantSummary(t, load(t, Options{}, "a.yaml", "same.yaml"), "ConfigMap/a", "ConfigMap/shop/a")
	wantSummary(t, load(t, inShop, "same.yaml", "other.yaml"), "ConfigMap/shop/a", "other.yaml:1:1 duplicate-object same.yaml:1:1")
	wantSummary(t, load(t, Options{}, "jobs.yaml"), "Job/run-", "Job/run-")
}

func TestExportBecomesAManifest(t *testing.T) {
	enter(t, `-- export.yaml --
apiVersion: batch/v1
kind: Job
metadata:
  name: a
  uid: "1"
  resourceVersion: "7"
  generation: 1
  creationTimestamp: "2025-01-02T03:04:05Z"
  managedFields: [{manager: kubectl}]
  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
  labels: {app: a, controller-uid: "1"}
spec:
  selector: {matchLabels: {batch.kubernetes.io/controller-uid: "1"}}
  template: {metadata: {labels: {app: a, batch.kubernetes.io/controller-uid: "1"}}}
status: {succeeded: 1}
---
{apiVersion: a.example/v1, kind: Note, metadata: {name: a}, status: mine}
-- want.yaml --
apiVersion: batch/v1
kind: Job
metadata: {name: a, labels: {app: a}}
spec: {template: {metadata: {labels: {app: a}}}}
`)
	got := mustLoad(t, Options{}, "export.yaml")
	if diff := cmp.Diff(mustLoad(t, Options{}, "want.yaml")["Job/a"].Object, got["Job/a"].Object); diff != "" {
		t.Error(diff)
	}
	if got["Note/a"].Object["status"] != "mine" {
		t.Error("a status that the user wrote is gone")
	}
}

func TestLimits(t *testing.T) {
	enter(t, "-- many.yaml --\napiVersion: v1\nkind: PodList\nitems: ["+strings.Repeat("{},", MaxObjects+1)+"]\n-- large.yaml --\n")
	if err := os.Truncate("large.yaml", MaxFileSize+1); err != nil {
		t.Fatal(err)
	}
	wantSummary(t, load(t, Options{}, "large.yaml"), "large.yaml limit")
	wantSummary(t, load(t, Options{}, "many.yaml"), fmt.Sprintf("many.yaml:3:%d limit", 9+3*MaxObjects))
}

func TestOptionsThatNothingUses(t *testing.T) {
	enter(t, "-- a.yaml --\n"+configMap("a"))
	for _, options := range []Options{
		{Tags: []string{"a"}}, {Expressions: []string{"a"}},
		{Values: chart.Values{Files: []string{"a.yaml"}}}, {Values: chart.Values{Set: []string{"a=b"}}},
	} {
		var usage *UsageError
		if _, err := Load(t.Context(), []string{"a.yaml"}, options); !errors.As(err, &usage) {
			t.Errorf("%+v: got %v", options, err)
		}
	}
}

func TestAnyShuffleRendersTheSame(t *testing.T) {
	var documents []string
	for i, kind := range []string{"v1 Namespace", "v1 Secret", "v1 Service", "apps/v1 Deployment", "a.example/v1 Widget", "b.example/v1 Widget"} {
		version, kind, _ := strings.Cut(kind, " ")
		for _, metadata := range []string{"name: a", "name: a, namespace: default", "name: b", "name: c, namespace: shop", "generateName: x-", "generateName: x-, labels: {a: b}"} {
			documents = append(documents, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, spec: {i: %d}}\n", version, kind, metadata, i))
		}
	}
	render := func(seed uint64) (contents []map[string]any) {
		random, folder := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		files := map[string]string{}
		for _, i := range random.Perm(len(documents)) {
			files[filepath.Join(folder, fmt.Sprint(random.IntN(5), ".yaml"))] += "---\n" + documents[i]
		}
		for path, text := range files {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		result := load(t, Options{}, folder)
		sorted, findings := order.Sort(result.Objects, "")
		if len(findings)+len(result.Findings) > 0 || len(sorted) != len(documents)-6 {
			t.Fatalf("seed %d: %d objects, %#v %#v", seed, len(sorted), findings, result.Findings)
		}
		for _, o := range sorted {
			contents = append(contents, o.Object)
		}
		return contents
	}
	want := render(0)
	for seed := range uint64(50) {
		if diff := cmp.Diff(want, render(seed+1)); diff != "" {
			t.Fatalf("seed %d: %s", seed+1, diff)
		}
	}
}

func TestChartForNoVersionIsWrongUsage(t *testing.T) {
	enter(t, takesValues)
	_, err := Load(t.Context(), []string{"chart"}, Options{Target: chart.Target{KubeVersion: "new"}})
	if _, ok := errors.AsType[*UsageError](err); !ok {
		t.Errorf("got %v", err)
	}
}
