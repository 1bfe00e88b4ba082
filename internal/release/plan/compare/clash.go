package compare

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/cluster"
)

// clashingManagers returns the managers without whose fields the server would
// accept an update that it calls invalid. A port that an operator has added may
// have the name of one in the manifest, say, and then no field is immutable.
func (r *Request) clashingManagers(ctx context.Context, o *ObjectPlan) []string {
	var others []string
	for _, entry := range o.Live.GetManagedFields() {
		if entry.Subresource == "" && entry.Manager != cluster.FieldManager && !slices.Contains(others, entry.Manager) {
			others = append(others, entry.Manager)
		}
	}
	suspects := slices.Collect(slices.Chunk(others, 1))
	if len(others) > 1 {
		suspects = append(suspects, others)
	}
	for _, managers := range suspects {
		options := o.Options
		options.DryRun, options.Inherit = true, slices.Concat(options.Inherit, managers)
		if _, err := r.Client.ApplyOver(ctx, o.Live, o.Desired, options); err == nil {
			return managers
		}
	}
	return nil
}

// explainClash reports a clash as a conflict. Under force, the managers' fields
// become berth's, so that the apply removes them.
func (r *Request) explainClash(ctx context.Context, o *ObjectPlan, managers []string) error {
	if o.Options.Force {
		o.Options.Inherit = slices.Concat(o.Options.Inherit, managers)
		applied, err := r.dryRun(ctx, o, o.Live)
		if err == nil {
			o.Refusal = nil
			r.compare(o, o.Live, applied)
		}
		return err
	}
	quoted := make([]string, len(managers))
	for i, manager := range managers {
		quoted[i] = strconv.Quote(manager)
	}
	const message = "this clashes with a field that %s has set (the server says: %s): " +
		"change the manifest, or pass --force-conflicts to remove what that manager added"
	causes := cluster.Causes(o.Refusal)
	for _, cause := range causes {
		o.reportField(ruleConflict, cause.Field, message, strings.Join(quoted, " or "), check.ServerMessage(o.Manifest, cause.Message))
	}
	if len(causes) == 0 {
		o.reportRefusal(o.Refusal)
	}
	return nil
}
