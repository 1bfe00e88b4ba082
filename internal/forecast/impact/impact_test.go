package impact_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/forecast/impact"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// homeless has a Deployment that no node takes until one gets the label pool=web.
const homeless = `
{apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {pods: "10"}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "web:1"}], nodeSelector: {pool: web}}
`

func TestUndoDisruptsOnlyWhereTheChangeMadeRoom(t *testing.T) {
	snap, err := snapshot.Read("dump", strings.NewReader(homeless))
	if err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]bool{"web": true, "cache": false} {
		got, err := impact.UndoDisrupts(t.Context(), snap, map[string]map[string]string{"a": {"pool": value}}, nil)
		if err != nil || got != want {
			t.Errorf("undoing pool=%s: disrupts is %t (%v), want %t", value, got, err, want)
		}
	}
}

// neighbours has a DaemonSet's pod that fills its node, a Deployment that must
// run beside it, and a pod that waits for room. Only the DaemonSet names pool.
const neighbours = `
{apiVersion: v1, kind: Node, metadata: {name: a, labels: {host: a, pool: web}}, status: {allocatable: {cpu: "1", pods: "10"}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec: {template: {spec: {containers: [{name: main}], nodeSelector: {pool: web}}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: agent-x
  labels: {app: agent}
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, controller: true}]
spec: {nodeName: a, containers: [{name: main, resources: {requests: {cpu: "1"}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers: [{name: main}]
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {matchLabels: {app: agent}}}]
---
{apiVersion: v1, kind: Pod, metadata: {name: waiting}, spec: {containers: [{name: main, resources: {requests: {cpu: "1"}}}]}}
`

// expect checks the effects and warnings of giving node a these labels, while
// applying some manifests.
func expect(t *testing.T, cluster string, labels map[string]string, applied []string, want ...string) {
	t.Helper()
	snap, err := snapshot.Read("dump", strings.NewReader(cluster))
	if err != nil {
		t.Fatal(err)
	}
	change := forecast.Change{NodeLabels: map[string]map[string]string{"a": labels}}
	for _, text := range applied {
		var content map[string]any
		if err := yaml.Unmarshal([]byte(text), &content); err != nil {
			t.Fatal(err)
		}
		change.Apply = append(change.Apply, manifest.New(content, nil))
	}
	found, err := impact.Of(t.Context(), snap, change)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, item := range slices.Concat(found.Items, found.AlsoAffected) {
		got = append(got, item.Object+" "+string(item.Effect))
	}
	if diff := cmp.Diff(want, append(got, found.Warnings...)); diff != "" {
		t.Error(diff)
	}
}

func TestADeletedDaemonPodAffectsItsNeighbours(t *testing.T) {
	expect(t, neighbours, map[string]string{"host": "a"}, nil,
		"Pod/default/agent-x deleted-now", "Deployment/default/web stranded", "Pod/default/waiting now-fits")
}

// crowded has a Deployment with room to surge, and a DaemonSet that waits for a
// label. It takes the DaemonSet's CPU request and priority class.
const crowded = `
{apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: "5", pods: "10"}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec: {containers: [{name: main, resources: {requests: {cpu: %q}}}], nodeSelector: {agent: "yes"}, priorityClassName: %q}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, resources: {requests: {cpu: "2"}}}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1-x
  labels: {app: web, pod-template-hash: "1"}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, controller: true}]
spec: {nodeName: a, containers: [{name: main, resources: {requests: {cpu: "2"}}}]}
`

func TestNewDaemonPodsTakeRoom(t *testing.T) {
	const created, stranded = "DaemonSet/default/agent created-now", "Deployment/default/web stranded"
	labels := map[string]string{"agent": "yes"}
	expect(t, fmt.Sprintf(crowded, "1", ""), labels, nil, created)
	expect(t, fmt.Sprintf(crowded, "2", ""), labels, nil, created, stranded)
	expect(t, fmt.Sprintf(crowded, "4", ""), labels, nil, created, "the new pods of DaemonSet/default/agent would not fit on a, and stay Pending")
	expect(t, fmt.Sprintf(crowded, "4", "system-node-critical"), labels, nil,
		created, stranded, "the new pods of DaemonSet/default/agent would preempt Pod/default/web-1-x")
}

func TestOldPodsThatANewTemplateLeaves(t *testing.T) {
	workload := func(kind, spec, selector string) string {
		return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: db, namespace: default}, spec: {%s template: {spec: {containers: [{name: main}], nodeSelector: {%s}}}}}",
			kind, spec, selector)
	}
	const atRisk = "Pod/default/db-0 at-risk"
	for _, c := range []struct {
		kind, spec, selector string
		want                 []string
	}{
		{"StatefulSet", "", "", nil},
		{"StatefulSet", "updateStrategy: {type: OnDelete},", "", []string{atRisk}},
		{"StatefulSet", "updateStrategy: {rollingUpdate: {partition: 1}},", "", []string{atRisk, "StatefulSet/default/db stranded"}},
		{"DaemonSet", "", "", nil},
		{"DaemonSet", "updateStrategy: {type: OnDelete},", "", []string{atRisk}},
		{"DaemonSet", "updateStrategy: {type: OnDelete},", "disk: hdd", nil},
	} {
		cluster := `{apiVersion: v1, kind: Node, metadata: {name: a, labels: {disk: ssd}}, status: {allocatable: {pods: "10"}}}
---
apiVersion: v1
kind: Pod
metadata: {name: db-0, ownerReferences: [{apiVersion: apps/v1, kind: ` + c.kind + `, name: db, controller: true}]}
spec: {nodeName: a, nodeSelector: {disk: ssd}, containers: [{name: main}]}
---
` + workload(c.kind, "", "disk: ssd")
		t.Run(c.kind+" "+c.spec, func(t *testing.T) {
			expect(t, cluster, map[string]string{}, []string{workload(c.kind, c.spec, c.selector)}, c.want...)
		})
	}
}
