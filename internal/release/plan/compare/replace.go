package compare

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/diff"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/release/owner"
	"github.com/berth-k8s/berth/internal/release/remove"
	"github.com/berth-k8s/berth/internal/removal"
	"github.com/berth-k8s/berth/internal/result"
)

// mutableInStatefulSet is what the server's refusal of "spec" does not mean.
var mutableInStatefulSet = []string{
	"spec.replicas", "spec.ordinals", "spec.template", "spec.updateStrategy", "spec.revisionHistoryLimit",
	"spec.persistentVolumeClaimRetentionPolicy", "spec.minReadySeconds",
}

// explainInvalidUpdate tells an immutable field from an invalid manifest. Only
// a manifest that the server would accept as a new object is a reason to delete.
func (r *Request) explainInvalidUpdate(ctx context.Context, o *ObjectPlan, invalid bool) error {
	err := r.Client.TryCreate(ctx, o.Desired)
	if cluster.IsUnreachable(err) {
		return fmt.Errorf("%s: %w", o.Object, err)
	}
	if err != nil && (invalid || !onlyInItsOwnWay(o, err)) {
		if !invalid {
			o.reportRefusal(o.Refusal)
		}
		return nil
	}
	if managers := r.clashingManagers(ctx, o); len(managers) > 0 {
		return r.explainClash(ctx, o, managers)
	}
	o.verified = true
	if live, applied, err := r.predict(ctx, o); err == nil {
		o.Fields = diff.Objects(owner.WithoutMarks(live), owner.WithoutMarks(applied.Object))
	}
	fields := immutableFields(o)
	isJob := o.ID.GroupKind() == manifest.Job
	switch {
	case len(fields) == 0:
		o.reportRefusal(o.Refusal)
	case isJob && r.Restores:
		o.Action, o.Reason, o.Fields = result.Keep, jobsStay, nil
	default:
		return r.planReplacement(ctx, o, fields)
	}
	return nil
}

// onlyInItsOwnWay reports whether a new object is refused only for what the one that it replaces holds.
func onlyInItsOwnWay(o *ObjectPlan, err error) bool {
	if apierrors.IsForbidden(err) {
		// Quota is checked after validation.
		return cluster.IsQuotaExceeded(err)
	}
	causes := cluster.Causes(err)
	for _, cause := range causes {
		if wanted, taken := cluster.Allocated(cause); !taken || !strings.Contains(fmt.Sprint(o.Live.Object["spec"]), wanted) {
			return false
		}
	}
	return len(causes) > 0
}

// immutableFields names what the server refused, more exactly where it blames the whole spec.
func immutableFields(o *ObjectPlan) []string {
	var fields []string
	for _, cause := range cluster.Causes(o.Refusal) {
		exact := false
		for _, changed := range o.Fields {
			mutable := o.ID.GroupKind() == manifest.StatefulSet &&
				slices.ContainsFunc(mutableInStatefulSet, func(field string) bool { return beneath(changed.Path, field) })
			if cause.Field == "spec" && beneath(changed.Path, "spec") && !mutable {
				fields, exact = append(fields, changed.Path), true
			}
		}
		if !exact && cause.Field != "" {
			fields = append(fields, cause.Field)
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// refusalOf is the server's objection to a field.
func refusalOf(o *ObjectPlan, field string) string {
	for _, cause := range cluster.Causes(o.Refusal) {
		if beneath(field, cause.Field) {
			return "the server says: " + check.ServerMessage(o.Manifest, cause.Message)
		}
	}
	return "the server refuses the change"
}

// judgeReplacement asks whether the object may be deleted to make way for its manifest.
func (r *Request) judgeReplacement(ctx context.Context, o *ObjectPlan) error {
	request := removal.Request{
		Cause: removal.ByReplacement, Candidates: []removal.Candidate{{Live: o.Live, Successor: o.Desired}}, Home: r.Namespace, DeleteData: r.DeleteData,
	}
	for _, m := range r.Manifests {
		if live := r.Readings[m.ID()].Live; live != nil && m != o.Manifest && len(live.GetOwnerReferences()) > 0 {
			request.Writes = append(request.Writes, removal.Write{Live: live, After: live})
		}
	}
	decision, err := remove.Decide(ctx, r.Client, request)
	if err != nil {
		return fmt.Errorf("%s: %w", o.Object, err)
	}
	o.Verdict, o.notes = decision.Verdicts[0], append(o.notes, decision.Notes...)
	return nil
}

// replace plans what judgeReplacement has allowed.
func (o *ObjectPlan) replace(reason string) {
	o.Action, o.Reason, o.Write, o.Along, o.Notes = result.Replace, reason, true, o.Verdict.Along, append(o.Notes, o.Verdict.Notes...)
}

// planReplacement settles a change to immutable fields. A way back is never refused for one.
func (r *Request) planReplacement(ctx context.Context, o *ObjectPlan, fields []string) error {
	if err := r.judgeReplacement(ctx, o); err != nil {
		return err
	}
	allowed := o.Verdict.Action == removal.Delete
	switch {
	case allowed && o.ID.GroupKind() == manifest.Job:
		o.replace("the Job has changed, and is run again")
	// The old pod template may mount claims that only the old claim templates give.
	case allowed && (r.Replace || r.Restores && removal.RenamesClaims(o.Live, o.Desired)):
		o.replace(phrase.Some(fields) + " cannot be changed in place")
	case r.Restores && allowed:
		return r.returnPartly(ctx, o, fields, ". To return that too, "+replacementAdvice(o.Verdict))
	case r.Restores:
		return r.returnPartly(ctx, o, fields, "")
	default:
		for _, field := range fields {
			o.reportField(ruleImmutable, field, "this field is immutable (%s): %s", refusalOf(o, field), replacementAdvice(o.Verdict))
		}
	}
	return nil
}

// replacementAdvice says how to replace an object, and what that destroys.
func replacementAdvice(v removal.Verdict) string {
	switch {
	case v.Data:
		return "keep the live value. Replacing the object would delete it, and " + v.Reason + ": --replace with --delete-data loses that for good"
	case v.Action != removal.Delete:
		return "keep the live value. The object cannot be replaced, since " + v.Reason
	}
	advice := "pass --replace to delete the object and create it again"
	if len(v.Along) > 0 {
		advice += ", which also deletes " + phrase.Some(v.Along)
	}
	if len(v.Notes) > 0 {
		advice += "; " + v.Notes[0]
	}
	return advice
}

// planRerun replaces a failed Job.
func (r *Request) planRerun(ctx context.Context, o *ObjectPlan) error {
	err := r.judgeReplacement(ctx, o)
	if o.replace("it failed, and is run again"); err == nil && o.Verdict.Action != removal.Delete {
		o.report(o.Manifest.Errorf(ruleImmutable, nil, "it cannot be run again: %s", o.Verdict.Explain()))
	}
	return err
}
