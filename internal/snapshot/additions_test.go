package snapshot

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

const contestedDump = `
{apiVersion: v1, kind: Node, metadata: {name: a}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  managedFields:
  - manager: berth
    operation: Apply
    fieldsV1: {"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"agent"}': {".": {}, "f:name": {}, "f:image": {}}}}}}}
  - manager: operator
    operation: Update
    fieldsV1:
      f:spec:
        f:template:
          f:metadata: {"f:annotations": {".": {}, "f:secret-key": {}}}
          f:spec:
            f:terminationGracePeriodSeconds: {}
            f:containers:
              k:{"name":"agent"}: {"f:env": {".": {}, 'k:{"name":"secret-name"}': {".": {}, "f:name": {}, "f:value": {}}}}
              k:{"name":"proxy"}: {".": {}, "f:name": {}, "f:image": {}, "f:args": {}}
spec:
  template:
    metadata: {annotations: {secret-key: secret-value}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
      - {name: proxy, image: "proxy:1", args: [secret-argument]}
      - {name: agent, image: "agent:1", env: [{name: secret-name, value: secret-value}]}
`

func TestAdditionsHoldOnlyWhatIsAllowed(t *testing.T) {
	dump := must(Read("dump", strings.NewReader(contestedDump)))
	if text := unzipped(stored(dump)); strings.Contains(text, "secret-") {
		t.Errorf("the file holds more than it may:\n%s", text)
	}
	parse := func(text string) (template map[string]any) {
		must(0, yaml.Unmarshal([]byte(text), &template))
		return template
	}
	for _, s := range []*Snapshot{dump, must(Read("file", strings.NewReader(stored(dump))))} {
		merged, err := s.MergeTemplate(s.DaemonSets[0], parse("spec: {containers: [{name: agent, image: 'agent:1'}]}"))
		if err != nil || !merged.Same {
			t.Fatalf("an unchanged manifest: %+v, %v", merged, err)
		}
		want := parse("spec: {terminationGracePeriodSeconds: 5, containers: [{name: agent, image: 'agent:1'}, {name: proxy, image: 'proxy:1', resources: {}}]}")
		if diff := cmp.Diff(want, parse(string(must(yaml.Marshal(merged.Content))))); diff != "" {
			t.Error(diff)
		}
		if merged, _ := s.MergeTemplate(s.DaemonSets[0], parse("spec: {containers: [{name: agent, image: 'agent:1', args: [b]}]}")); merged.Same || merged.Unsure {
			t.Error("a new argument is no change")
		}
	}
}
