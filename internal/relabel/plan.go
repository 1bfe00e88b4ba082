package relabel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/forecast/impact"
	"github.com/berth-k8s/berth/internal/nodelabel"
	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Result is a label change, its impact, and what came of it. Its JSON form is
// part of the command line's contract, and its first two lists are never null.
type Result struct {
	// Nodes has every chosen node, changed or not. Unless Applied is set, the
	// edits are those that were asked for, and are not on the nodes.
	Nodes        []nodelabel.NodeEdits `json:"nodes"`
	Impact       []impact.Item         `json:"impact"`
	AlsoAffected []impact.Item         `json:"alsoAffected,omitempty"`
	Warnings     []string              `json:"warnings,omitempty"`
	// Failures are the operations that cannot be made.
	Failures []nodelabel.Failure `json:"failures,omitempty"`

	// Context is the kubeconfig context.
	Context string `json:"context,omitempty"`
	DryRun  bool   `json:"dryRun"`
	// Refused is set for failures, and for a disruption that is not allowed.
	Refused bool `json:"refused"`
	Applied bool `json:"applied"`
	// Error says why the change was refused or failed.
	Error string `json:"error,omitempty"`
	// Leftovers are the nodes that a failed run could not put back.
	Leftovers []Leftover `json:"leftovers,omitempty"`
	// Undo holds the shell commands that take back whatever is on the nodes.
	Undo []string `json:"undo,omitempty"`

	snap    *snapshot.Snapshot
	request nodelabel.Request
	changes []nodelabel.Change
}

// HasChanges reports whether any node's labels would change.
func (r *Result) HasChanges() bool {
	return slices.ContainsFunc(r.Nodes, func(n nodelabel.NodeEdits) bool { return len(n.Edits) > 0 })
}

// Invalid returns the refusal of a request that no cluster would take, or nil.
func Invalid(request nodelabel.Request) *Result {
	if failures := request.Validate(); len(failures) > 0 {
		return refusal(failures)
	}
	return nil
}

func refusal(failures []nodelabel.Failure) *Result {
	first := failures[0].Message
	if failures[0].Node != "" {
		first = failures[0].Node + ": " + first
	}
	if len(failures) > 1 {
		first = fmt.Sprintf("%s (the first of %d errors)", first, len(failures))
	}
	return &Result{
		Nodes: []nodelabel.NodeEdits{}, Impact: []impact.Item{},
		Failures: failures, Refused: true, Error: "no node was changed: " + first,
	}
}

// Plan checks the request on every node, and works out its impact.
func Plan(ctx context.Context, snap *snapshot.Snapshot, request nodelabel.Request, allowDisruption bool, report progress.Func) (*Result, error) {
	changes, failures := request.Plan(snap.Nodes)
	if len(failures) > 0 {
		return refusal(failures), nil
	}
	report.Send("", progress.Waiting, "working out the impact")
	found, err := impact.Of(ctx, snap, forecast.Change{NodeLabels: nodelabel.LabelsAfter(snap.Nodes, changes)})
	if err != nil {
		return nil, err
	}
	r := &Result{
		Nodes: nodelabel.Summarise(changes), Impact: found.Items, AlsoAffected: found.AlsoAffected,
		snap: snap, request: request, changes: changes,
		Warnings: slices.Concat(nodelabel.Warnings(snap, changes), nodelabel.ClaimWarnings(changes), found.Warnings),
	}
	if harm := impact.Disruption(r.Impact); harm != "" && !allowDisruption {
		r.Refused, r.Error = true, "refused: this change "+harm+". To make it anyway, add --allow-disruption"
	}
	return r, nil
}

// Apply writes the planned change, and records in r what came of it. The undo
// commands end with undoFlags.
func (r *Result) Apply(ctx context.Context, client *cluster.Client, undoFlags []string, report progress.Func) {
	// If that cannot be told, the undo command is left to judge for itself.
	if disrupts, _ := impact.UndoDisrupts(ctx, r.snap, nodelabel.LabelsAfter(r.snap.Nodes, r.changes), r.Impact); disrupts {
		undoFlags = append([]string{"--allow-disruption"}, undoFlags...)
	}
	made, err := Write(ctx, client, r.changes, r.request.Decide, report)
	failed, _ := errors.AsType[*Error](err)
	if failed == nil {
		r.Applied, r.Nodes, r.Undo = true, nodelabel.Summarise(made), nodelabel.Undo(nodelabel.Summarise(made), undoFlags)
		return
	}
	r.Error, r.Leftovers = failed.Summary(), failed.Leftovers
	var stuck []nodelabel.NodeEdits
	for _, left := range failed.Leftovers {
		if !left.Overtaken {
			stuck = append(stuck, nodelabel.NodeEdits{Name: left.Node, Edits: left.Edits})
		}
	}
	r.Undo = nodelabel.Undo(stuck, undoFlags)
}
