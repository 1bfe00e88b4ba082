package snapshot

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write([]byte(text)))
	must(0, w.Close())
	return b.String()
}

func stored(s *Snapshot) string {
	var b strings.Builder
	must(0, s.Write(&b))
	return b.String()
}

func unzipped(data string) string {
	return string(must(io.ReadAll(must(gzip.NewReader(strings.NewReader(data))))))
}

func dumps() (asYAML, asJSON string, items []json.RawMessage) {
	data := must(os.ReadFile("testdata/dump.yaml"))
	var indented bytes.Buffer
	must(0, json.Indent(&indented, must(yaml.YAMLToJSON(data)), "", "    "))
	var list struct{ Items []json.RawMessage }
	must(0, json.Unmarshal(indented.Bytes(), &list))
	return string(data), indented.String(), list.Items
}

func inventory(s *Snapshot) []string {
	var names []string
	for _, resource := range Resources() {
		for _, o := range s.Objects(resource.Kind) {
			names = append(names, string(resource.Kind)+"/"+o.GetName())
		}
	}
	return names
}

var dumpInventory = []string{"Node/node-1", "Pod/web-a", "Deployment/web", "ControllerRevision/web-1", "Secret/db"}

func TestReadsADumpHoweverItWasSaved(t *testing.T) {
	asYAML, asJSON, items := dumps()
	var documents, values, indented string
	for _, item := range items {
		documents += "--- # next\n" + string(must(yaml.JSONToYAML(item)))
		values += string(item) + "\n"
	}
	for line := range strings.Lines(asYAML[strings.Index(asYAML, "- "):strings.Index(asYAML, "kind: List")]) {
		indented += "  " + line
	}
	utf16 := func(order unicode.Endianness, text string) string {
		return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n")))
	}
	const warning = "Warning: v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice\n"
	for name, text := range map[string]string{
		"YAML":                  asYAML,
		"JSON":                  asJSON,
		"gzipped":               zipped(asYAML),
		"PowerShell YAML":       utf16(unicode.LittleEndian, asYAML),
		"big-endian JSON":       utf16(unicode.BigEndian, asJSON),
		"byte order mark":       "\ufeff" + asJSON,
		"YAML with stderr":      warning + warning + asYAML,
		"JSON with stderr":      warning + asJSON + warning,
		"appended YAML":         asYAML + asYAML,
		"appended to empty":     "apiVersion: v1\nitems: []\nkind: List\n" + asYAML,
		"appended JSON":         asJSON + asJSON,
		"documents":             "# saved\n" + documents + "---\n",
		"JSON documents":        asJSON + "\n---\n" + asJSON,
		"JSON values":           values,
		"JSON array":            string(must(json.Marshal(items))),
		"indented items":        "kind: List\napiVersion: v1\nitems:\n\n" + indented,
		"JSON after a comment":  "# saved\n" + asJSON,
		"no line break at last": strings.TrimSpace(asYAML),
	} {
		t.Run(name, func(t *testing.T) {
			s, err := Read("dump", strings.NewReader(text))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(dumpInventory, inventory(s)); diff != "" {
				t.Fatal(diff)
			}
			if got := s.Pods[0].Spec.Containers[0].Resources.Requests.Cpu().String(); got != "500m" {
				t.Errorf("the pod is not defaulted: it requests %s", got)
			}
			if !s.Known(Pod) || s.Gaps[ResourceQuota].Reason != NotInDump {
				t.Errorf("gaps = %v", s.Gaps)
			}
		})
	}
}

func TestReadsTypedListsAndAnchors(t *testing.T) {
	for _, text := range []string{
		`{"kind":"NodeList","apiVersion":"v1","items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b","labels":{"k":"v"}}}]}`,
		"apiVersion: v1\nitems:\n- metadata: {name: a}\n- metadata: {name: b, labels: {k: v}}\nkind: NodeList\n",
		`{"apiVersion":"v1","items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b","labels":{"k":"v"}}}],"kind":"NodeList"}`,
		"apiVersion: v1\nkind: NodeList\nitems:\n- metadata:\n    name: a\n    labels: &id001\n      k: v\n- metadata:\n    name: b\n    labels: *id001\n",
	} {
		s, err := Read("dump", strings.NewReader(text))
		if err != nil || len(s.Nodes) != 2 || s.Nodes[1].Labels["k"] != "v" {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	asYAML, asJSON, _ := dumps()
	file := stored(must(Load("testdata/dump.yaml")))
	for name, c := range map[string]struct {
		text     string
		from, to int
	}{
		"YAML":          {asYAML, len("apiVersion: v1\nitems:"), strings.Index(asYAML, "kind: List") + len("kind: List")},
		"JSON":          {asJSON, 1, len(asJSON)},
		"file":          {file, 1, len(file)},
		"unzipped file": {unzipped(file), 1, len(unzipped(file)) - 1},
	} {
		for n := c.from; n < c.to; n += 1 + (c.to-n)/40 {
			if _, err := Read(name, strings.NewReader(c.text[:n])); !errors.Is(err, ErrTruncated) {
				t.Fatalf("%s cut at byte %d of %d: %v", name, n, len(c.text), err)
			}
		}
	}
}

func TestBadInputGetsAClearMessage(t *testing.T) {
	const node = "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Node, metadata: {name: a}}\n"
	for _, c := range []struct{ text, want string }{
		{"", "the file is empty"},
		{zipped(`{"kind":"BerthSnapshot","format":2,"objects":"another shape"}` + "\n\x00\x01"), "format 2, newer than this berth reads (1)"},
		{"apiVersion: v1\nitems: []\nkind: List\n", "no nodes"},
		{"apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n", "no nodes"},
		{"NAME     STATUS\nnode-1   Ready\n", "neither a berth snapshot nor"},
		{"\x00\x01\x02hunter2", "neither a berth snapshot nor"},
		{node + "- apiVersion: v1\n  kind: Secret\n  data: hunter2: x\n", "line 7: not valid YAML"},
		{node + "- {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: hunter2}}\n", "line 5: Pod/p"},
		{node + "- {apiVersion: v1, kind: Pod, metadata: {creationTimestamp: soon, name: p}}\n", "line 5: Pod/p"},
		{node + "- {apiVersion: v1, kind: Pod}\n", "line 5: a Pod has no name"},
	} {
		_, err := Read("dump", strings.NewReader(c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestSaveAndLoadChangeNothing(t *testing.T) {
	first := must(Load("testdata/dump.yaml"))
	first.ServerVersion, first.NodeGroups = "v1.34.2", []NodeGroup{{Name: "a", Size: 1, Max: 3}}
	for i := range int64(3) {
		at, replica := metav1.Unix(1e9+i, 0), first.Pods[0].DeepCopy()
		replica.Name, replica.Spec.NodeName, replica.CreationTimestamp = fmt.Sprint("web-b", i), fmt.Sprint("node-", i), at
		replica.Status.StartTime = &at
		replica.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, LastTransitionTime: at}}
		first.Pods = append(first.Pods, replica)
	}
	path := filepath.Join(t.TempDir(), "cluster.snapshot")
	must(0, first.Save(path))
	if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 {
		t.Errorf("mode = %o", mode)
	}
	if diff := cmp.Diff(first, must(Load(path))); diff != "" {
		t.Error(diff)
	}
}

// The file was written once, and must never be written again: it stands for
// those that users have kept.
func TestFormat1StillOpens(t *testing.T) {
	s := must(Load("testdata/format-1.snapshot"))
	if diff := cmp.Diff(dumpInventory, inventory(s)); diff != "" {
		t.Fatal(diff)
	}
	if !s.SameTemplate(s.Deployments[0], webTemplate()) || !s.SameTemplate(s.ControllerRevisions[0], webTemplate()) {
		t.Error("the stored digests no longer match their template")
	}
}
