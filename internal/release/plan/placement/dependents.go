package placement

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/forecast/injection"
	"github.com/berth-k8s/berth/internal/forecast/sample"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// dryRunDependents has the server admit each workload's ReplicaSet and claims, where a webhook may get them.
func (r *Request) dryRunDependents(ctx context.Context, snap *snapshot.Snapshot, workloads []*manifest.Object) (map[manifest.ID]injection.Dependents, error) {
	all := map[manifest.ID]injection.Dependents{}
	var mutex sync.Mutex
	return all, cluster.Each(ctx, workloads, func(m *manifest.Object) error {
		if r.NewNamespaces[m.GetNamespace()] {
			return nil
		}
		dependents, err := r.dependentsOf(ctx, snap, m)
		if err != nil {
			return fmt.Errorf("%s: %w", m, err)
		}
		mutex.Lock()
		defer mutex.Unlock()
		all[m.ID()] = dependents
		return nil
	})
}

func (r *Request) dependentsOf(ctx context.Context, snap *snapshot.Snapshot, m *manifest.Object) (injection.Dependents, error) {
	d := injection.Dependents{Claims: map[string]injection.DryRun[corev1.PersistentVolumeClaim]{}}
	set, claims, err := sample.Dependents(snap, m)
	if set != nil && injection.MayMeetWebhook(snap, manifest.ReplicaSet, set) {
		d.ReplicaSet, err = dryRun(ctx, set, r.Client.Typed.AppsV1().ReplicaSets(set.Namespace).Create)
	}
	for volume, claim := range claims {
		if err == nil && injection.MayMeetWebhook(snap, manifest.PersistentVolumeClaim, claim) {
			d.Claims[volume], err = dryRun(ctx, claim, r.Client.Typed.CoreV1().PersistentVolumeClaims(claim.Namespace).Create)
		}
	}
	return d, err
}

// dryRun keeps only a refusal that the forecast cannot work out for itself. Any other leaves the webhooks unasked.
func dryRun[T any](ctx context.Context, o *T, create func(context.Context, *T, metav1.CreateOptions) (*T, error)) (injection.DryRun[T], error) {
	answer := injection.DryRun[T]{Sent: o}
	stored, err := create(ctx, o, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case err == nil:
		answer.Stored = stored
	case cluster.IsUnreachable(err) || ctx.Err() != nil:
		return answer, err
	case cluster.IsUnauthorised(err):
		answer.Unauthorised = true
	case cluster.IsAdmissionRefusal(err) && !cluster.IsInProcessRefusal(err):
		answer.Denied = err.Error()
	}
	return answer, nil
}

// missingRights says which dry runs the user may not send.
func missingRights(all map[manifest.ID]injection.Dependents) []string {
	notes := sets.New[string]()
	for id, d := range all {
		const format = "You may not create %s in %s, so the forecast could not put one to the webhooks."
		if d.ReplicaSet.Unauthorised {
			notes.Insert(fmt.Sprintf(format, "ReplicaSets", id.Namespace))
		}
		for _, claim := range d.Claims {
			if claim.Unauthorised {
				notes.Insert(fmt.Sprintf(format, "PersistentVolumeClaims", id.Namespace))
			}
		}
	}
	return sets.List(notes)
}
