package source

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/source/chart"
)

func contents(objects []*manifest.Object) []map[string]any {
	var all []map[string]any
	for _, o := range slices.SortedFunc(slices.Values(objects), func(a, b *manifest.Object) int { return cmp.Compare(a.String(), b.String()) }) {
		all = append(all, o.Object)
	}
	return all
}

func TestCUEComprehensions(t *testing.T) {
	t.Chdir("testdata/cue")
	answers, err := filepath.Glob("*.json")
	if err != nil || len(answers) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, answer := range answers {
		got := load(t, Options{}, strings.TrimSuffix(answer, "json")+"cue")
		if diff := gocmp.Diff(contents(load(t, Options{}, answer).Objects), contents(got.Objects)); diff != "" || len(got.Findings) > 0 {
			t.Errorf("%s: %s%#v", answer, diff, got.Findings)
		}
	}
	for file, line := range map[string]int{"error-closed-struct.cue": 4, "error-key-not-a-string.cue": 2, "error-passes-conflict.cue": 1} {
		if findings := load(t, Options{}, file).Findings; len(findings) != 1 || findings[0].File != file || findings[0].Line != line {
			t.Errorf("%s: %#v", file, findings)
		}
	}
	wantPlaces(t, mustLoad(t, Options{}, "error-server-rule.cue")["Pod/web"], map[string]string{
		"spec.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution.0.weight": "error-server-rule.cue:3:16",
	})
}

const module = `-- m/cue.mod/module.cue --
module: "a.example/m"
language: version: "v0.17.0"
-- m/schema/schema.cue --
package schema

#Map: {
	apiVersion: "v1"
	kind:       "ConfigMap"
	metadata: name: string
	data: [string]: string
	data: size: *"small" | "large"
}
-- m/apps/apps.cue --
package apps

import "a.example/m/schema"

_env: *"dev" | string @tag(env)
_sizes: web: "large"
map: [Name=string]: schema.#Map & {metadata: name: "\(Name)-\(_env)"}
-- m/apps/web/web.cue --
package apps

map: web: data: size: _sizes.web
-- m/apps/web/debug.cue --
@if(debug)
package apps

extra: [[{apiVersion: "v1", kind: "PodList", items: [{metadata: name: "debug"}]}]]
-- m/apps/api/api.cue --
package apps

owner: *"nobody" | string
map: api: data: "owner": owner
target: {apiVersion: "apps/v1", kind: "Deployment", name: "api"}
-- m/apps/only-debug/debug.cue --
@if(debug)
package other
-- m/apps/_old/old.cue --
package old

a: 1 & 2
-- values.yaml --
# Who to call.
owner: ada
-- empty.yaml --
# Nothing yet.
-- values.json --
{"map": {"api": {"data": {"size": "large"}}}}
-- values.cue --
_env: "stage"
`

func TestCUEPackages(t *testing.T) {
	enter(t, module)
	wantSummary(t, load(t, Options{}, "./m/apps/..."), "ConfigMap/api-dev", "ConfigMap/web-dev")
	wantSummary(t, load(t, Options{}, "m/apps/web:apps"), "ConfigMap/web-dev")
	wantSummary(t, load(t, Options{}, "m/apps/apps.cue", "m/apps/api/api.cue"), "ConfigMap/api-dev")
	wantSummary(t, load(t, Options{Tags: []string{"env=prod", "debug"}}, "m/apps/web"), "Pod/debug", "ConfigMap/web-prod")
	wantSummary(t, load(t, Options{Tags: []string{"debug"}, Expressions: []string{"extra"}}, "m/apps/web"), "Pod/debug")
	wantSummary(t, load(t, Options{Tags: []string{"evn=prod"}}, "m/apps/web"), "ConfigMap/web-dev", "m/apps/web cue")
	wantSummary(t, load(t, Options{Expressions: []string{"absent"}}, "m/apps/web"), "--expression:1:1 cue")
	wantSummary(t, load(t, Options{}, "m/schema/...:apps"), "m/schema/...:apps cue")

	objects := mustLoad(t, Options{}, "m/apps/...")
	wantPlaces(t, objects["ConfigMap/web-dev"], map[string]string{
		"": "m/apps/web/web.cue:3:6", "data.size": "m/apps/apps.cue:6:14", "data.absent": "m/apps/web/web.cue:3:11",
		"metadata.name": "m/apps/apps.cue:7:52",
	})
	wantPlaces(t, objects["ConfigMap/api-dev"], map[string]string{"data.size": "m/schema/schema.cue:8:14", "data.owner": "m/apps/api/api.cue:3:8"})

	t.Chdir("m/apps/web")
	wantPlaces(t, mustLoad(t, Options{}, ".")["ConfigMap/web-dev"], map[string]string{"data.size": "../apps.cue:6:14"})
}

func TestCUEFolderPassesOverALibrary(t *testing.T) {
	enter(t, `-- cue.mod/module.cue --
module: "a.example/m"
language: version: "v0.17.0"
-- lib/lib.cue --
package lib

Namespace: {apiVersion: "v1", kind: "Namespace", metadata: name: string}
-- app.cue --
package app

import "a.example/m/lib"

a: lib.Namespace & {metadata: name: "a"}
`)
	wantSummary(t, load(t, Options{}, "."), "Namespace/a", "lib: a CUE package that another imports")
	wantSummary(t, load(t, Options{}, "./..."), "Namespace/a", "lib/lib.cue:3:66 cue")
}

func TestCUEFindsWhereValuesWereWritten(t *testing.T) {
	enter(t, `-- a.cue --
_apps: web: ports: [80,
	443]
_size: 3
let size = _size
pod: [Name=string]: {apiVersion: "v1", kind: "Pod", metadata: name: Name}
pod: first: {}
for name, app in _apps {
	pod: (name): spec: {
		hostname: name
		ports: [for p in app.ports {port: p}]
		replicas: size
		total: size + 1
	}
}
`)
	objects := mustLoad(t, Options{}, "a.cue")
	wantPlaces(t, objects["Pod/first"], map[string]string{"metadata.name": "a.cue:6:6"})
	wantPlaces(t, objects["Pod/web"], map[string]string{
		"spec.hostname": "a.cue:1:8", "spec.ports.1.port": "a.cue:2:2", "spec.replicas": "a.cue:3:8", "spec.total": "a.cue:12:10",
	})
}

func TestCUEValues(t *testing.T) {
	enter(t, module)
	values := chart.Values{Files: []string{"values.yaml", "empty.yaml", "values.json", "values.cue"}}
	o := mustLoad(t, Options{Values: values}, "m/apps/api")["ConfigMap/api-stage"]
	if diff := gocmp.Diff(map[string]any{"owner": "ada", "size": "large"}, o.Object["data"]); diff != "" {
		t.Error(diff)
	}
	wantPlaces(t, o, map[string]string{"data.owner": "values.yaml:2:8", "data.size": "values.json:1:35"})
	wantSummary(t, load(t, Options{Values: chart.Values{Files: []string{"absent.yaml"}}}, "m/apps/api"), "absent.yaml cue")
}

func TestCUEErrorsKeepTheirPositions(t *testing.T) {
	enter(t, `-- conflict.cue --
#App: replicas: >0
app: #App & {
	replicas: 0
}
-- missing.cue --
#App: image: string
app: #App & {}
-- syntax.cue --
a: {
-- untyped.cue --
a: {kind: "Pod", metadata: name: "a"}
`)
	wantSummary(t, load(t, Options{}, "."), "conflict.cue:3:12 cue conflict.cue:1:17", "missing.cue:2:6 cue missing.cue:1:14",
		"syntax.cue:1:6 cue", "untyped.cue:1:1 not-an-object")
}

func TestCUEAsSaved(t *testing.T) {
	const text = "package a\r\n\r\na: {apiVersion: \"v1\", kind: \"Namespace\", metadata: name: \"a\"}\r\n"
	enter(t, "-- my apps/helper.cue --\n#A: string\n")
	wide := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	if err := os.WriteFile("my apps/a b.cue", []byte(wide), 0o600); err != nil {
		t.Fatal(err)
	}
	wantSummary(t, load(t, Options{}, "my apps"), "Namespace/a", "my apps/helper.cue: in no CUE package, and holds no object")
	wantSummary(t, load(t, Options{}, "my apps/a b.cue"), "Namespace/a")
}

func TestCUEShowsNoSecret(t *testing.T) {
	const secret = "s: {apiVersion: \"v1\", kind: \"Secret\", metadata: name: \"db\"}\n"
	for _, text := range []string{
		`s: stringData: password: "hunter2"`,
		`s: {metadata: labels: a: "b", stringData: password: "hunter2"}`,
		`s: stringdata: password: "hunter2"`,
		"s: {\nstrngData: password: \"hunter2\"\n}",
		`s: stringData: password: "hunter2" & "other"`,
		`s: stringData: password: "hunter2" & =~"^x"`,
		`s: stringData: password: "hunter2` + "\n",
		`s: stringData: password "hunter2"`,
		"s: stringData: password: \"hunter2\"\ns: 1",
		"s: stringData: password: \"\"\"\n\thunter2\n\t\\(1+\"a\")\n\t\"\"\"",
		"_db: password: \"hunter2\"\ns: stringData: url: \"db://\\(_db.password)\"",
		"_all: a: \"hunter2\"\n_all: a: \"b\"\nfor k, v in _all {s: stringData: (k): v}",
		"import \"encoding/base64\"\nlet p = \"hunter2\"\ns: data: a: base64.Encode(null, p)",
		"_p: *\"hunter2\" | string\ns: stringData: a: _p\nc: {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: name: _p}",
	} {
		t.Run(text, func(t *testing.T) {
			enter(t, "-- a.cue --\npackage a\n"+text+"\n-- b.cue --\npackage a\n"+secret)
			wantNoSecret(t, load(t, Options{}, "."))
		})
	}
}

func TestCUEFolderNamesTheFilesThatItLeavesOut(t *testing.T) {
	enter(t, "-- _draft.cue --\npackage a\n-- a.cue --\npackage a\n-- a_tool.cue --\npackage a\n")
	const reason = ": cue export leaves out a file of this name"
	wantSummary(t, load(t, Options{}, "."), "_draft.cue"+reason, "a_tool.cue"+reason)
}

func TestCUEObjectWithMiscasedTypeIsNotDropped(t *testing.T) {
	enter(t, "-- a.cue --\n"+`a: {ApiVersion: "v1", Kind: "Namespace", metadata: name: "a"}`)
	wantSummary(t, load(t, Options{}, "a.cue"), "a.cue:1:17 not-an-object")
}
