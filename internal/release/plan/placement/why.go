package placement

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
)

// Why explains what holds up a workload or a pod, of any release or none. It
// sends only reads and a dry run.
func Why(ctx context.Context, client *cluster.Client, id manifest.ID, options forecast.Options, report progress.Func) (result.Explanation, error) {
	ctx = cluster.ReadOnly(ctx)
	home := []string{id.Namespace}
	snap, err := client.Snapshot(ctx, cluster.SnapshotOptions{Kinds: forecast.Kinds(), Namespaces: home, NamesIn: home, Progress: report})
	if err != nil {
		return result.Explanation{}, err
	}
	client.ReadParameters(ctx, snap, home)
	var asIs forecast.Change
	// If the object cannot be read, the snapshot has enough to go on, or to say why not.
	if live, _ := client.Get(ctx, id.GroupKind().WithVersion("v1"), id.Namespace, id.Name); live != nil && id.GroupKind() != manifest.Pod && metav1.GetControllerOf(live) == nil {
		asIs.Apply = []*manifest.Object{manifest.New(live.Object, nil)}
		r := Request{Target: record.Target{Client: client}}
		pods, err := r.dryRunPods(ctx, snap, asIs.Apply)
		if err != nil {
			return result.Explanation{}, err
		}
		if asIs.Dependents, err = r.dryRunDependents(ctx, snap, asIs.Apply); err != nil {
			return result.Explanation{}, err
		}
		asIs.Admitted, asIs.Denied, asIs.Refused = pods.accepted, pods.denied, pods.refused
		if message := replicaFailure(live); message != "" && asIs.Admitted[id] == nil {
			asIs.Denied[id] = message
		}
	}
	report.Send("", progress.Waiting, "simulating")
	return forecast.Why(ctx, snap, id, asIs, options)
}

// replicaFailure returns what the controller was told when it last failed to
// create a pod, or "".
func replicaFailure(live *unstructured.Unstructured) string {
	conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	for _, entry := range conditions {
		if c, _ := entry.(map[string]any); c["type"] == "ReplicaFailure" && c["status"] == "True" {
			message, _ := c["message"].(string)
			return message
		}
	}
	return ""
}
