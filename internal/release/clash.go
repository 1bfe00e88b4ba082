package release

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
func (d *draft) clashingManagers(ctx context.Context, s *step) []string {
	var others []string
	for _, entry := range s.live.GetManagedFields() {
		if entry.Subresource == "" && entry.Manager != cluster.FieldManager && !slices.Contains(others, entry.Manager) {
			others = append(others, entry.Manager)
		}
	}
	var suspects [][]string
	for _, manager := range others {
		suspects = append(suspects, []string{manager})
	}
	if len(others) > 1 {
		suspects = append(suspects, others)
	}
	for _, managers := range suspects {
		options := s.options
		options.DryRun, options.Inherit = true, slices.Concat(options.Inherit, managers)
		if _, err := d.Client.ApplyOver(ctx, s.live, s.desired, options); err == nil {
			return managers
		}
	}
	return nil
}

// explainClash reports a clash as a conflict. Under force, the managers' fields
// become berth's, so that the apply removes them.
func (d *draft) explainClash(ctx context.Context, s *step, managers []string) error {
	if s.options.Force {
		s.options.Inherit = slices.Concat(s.options.Inherit, managers)
		applied, err := d.dryRun(ctx, s, s.live)
		if err == nil {
			s.refusal = nil
			d.compare(s, s.live, applied)
		}
		return err
	}
	quoted := make([]string, len(managers))
	for i, manager := range managers {
		quoted[i] = strconv.Quote(manager)
	}
	const message = "this clashes with a field that %s has set (the server says: %s): " +
		"change the manifest, or pass --force-conflicts to remove what that manager added"
	causes := cluster.Causes(s.refusal)
	for _, cause := range causes {
		finding := s.manifest.Errorf(ruleConflict, check.PathIn(s.manifest, cause.Field), message,
			strings.Join(quoted, " or "), check.ServerMessage(s.manifest, cause.Message))
		finding.Field = cause.Field
		d.report(finding)
	}
	if len(causes) == 0 {
		d.reportRefusal(s, s.refusal)
	}
	return nil
}
