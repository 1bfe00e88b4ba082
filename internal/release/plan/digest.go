package plan

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/berth-k8s/berth/internal/diff"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release/owner"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/removal"
	"github.com/berth-k8s/berth/internal/result"
)

// digested is all that a plan will do, without what may differ between two
// plans that do the same: notes, forecasts, and the status of live objects.
type digested struct {
	Server, Namespace, Name string
	Operation               result.Operation
	// From is the current revision. It stands for what a delete has in place of Content, such as its hooks.
	From, Revision, RollbackTo int
	// Content has the gates, the hooks and the tests too.
	Content *record.Content
	Changes []result.Change
	// Live identifies each object that is there, and Overwritten has the values that Secrets lose.
	Live        map[string]types.UID
	Overwritten map[string]any
	Hooks       []result.Hook
	Nodes       []result.NodeEdits
	Rollout     *record.Rollout
	Batches     BatchOptions
	// Unpaused says of each workload in batches whether it passes every pause.
	Unpaused map[string]bool
	TestsDue bool
	Repairs  map[string]bool
	Verdicts map[string]digestedVerdict
}

// digestedVerdict is what a removal or a replacement does, of which a change shows some only in its notes.
type digestedVerdict struct {
	Action      removal.Action
	Propagation metav1.DeletionPropagation
	Key, Last   bool
	Amends      []string
}

func digestVerdict(v removal.Verdict) digestedVerdict {
	d := digestedVerdict{Action: v.Action, Propagation: v.Propagation, Key: v.Key, Last: v.Last}
	for _, a := range amendmentsOf(v) {
		// Pods come and go.
		if manifest.IDOf(a.object).GroupKind() != manifest.Pod {
			d.Amends = append(d.Amends, fmt.Sprint(a.object.GetUID(), " ", a.purpose))
		}
	}
	slices.Sort(d.Amends)
	return d
}

// Digest sums the plan up. It covers Secrets' values with no key, so it must be
// neither shown nor saved.
func (p *Plan) Digest() string {
	s := p.Summary
	d := digested{
		Server: s.Server, Namespace: s.Namespace, Name: s.Release, Operation: s.Operation, Revision: s.Revision, RollbackTo: s.RollbackTo,
		Content: p.Content, Hooks: s.Hooks, Nodes: s.Nodes, Rollout: p.Next.Rollout, Batches: p.Batches, TestsDue: p.Next.TestsDue,
		Live: map[string]types.UID{}, Overwritten: map[string]any{}, Repairs: map[string]bool{},
		Unpaused: map[string]bool{}, Verdicts: map[string]digestedVerdict{},
	}
	if current := p.Record.Current(); current != nil {
		d.From = current.Number
	}
	for id, m := range p.Moves {
		d.Unpaused[id.String()] = m.ThroughPauses
	}
	for id, v := range p.verdicts() {
		d.Verdicts[id.Group+"/"+id.String()] = digestVerdict(v)
	}
	for _, change := range s.Changes {
		change.Notes = nil
		d.Changes = append(d.Changes, change)
	}
	for id, seen := range p.readings {
		if seen.Live == nil {
			continue
		}
		d.Live[id.Group+"/"+id.String()] = seen.Live.GetUID()
		if id.GroupKind() == manifest.Secret {
			d.Overwritten[id.String()] = seen.Live.Object["data"]
		}
	}
	for _, r := range p.Repairs {
		d.Repairs[manifest.IDOf(r.Live()).String()] = r.FailOpen
	}
	sum := sha256.New()
	// Every value has been read from JSON or YAML, and a hash takes any write.
	utilruntime.Must(json.NewEncoder(sum).Encode(d))
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// Undisturbed reads the plan's objects again, and reports whether all are as it
// found them, status aside. It passes over those that this run has written since.
func (p *Plan) Undisturbed(ctx context.Context, written map[manifest.ID]*unstructured.Unstructured) (bool, error) {
	items := p.items()
	readings, err := owner.Read(ctx, p.Target, items)
	return err == nil && !slices.ContainsFunc(items, func(i record.Item) bool {
		was, is := p.readings[i.ID()].Live, readings[i.ID()].Live
		switch _, own := written[i.ID()]; {
		case own:
			return false
		case was == nil || is == nil:
			return was != is
		}
		return was.GetResourceVersion() != is.GetResourceVersion() &&
			(was.GetUID() != is.GetUID() || !was.GetDeletionTimestamp().Equal(is.GetDeletionTimestamp()) || len(diff.Objects(was, is)) > 0)
	}), err
}
