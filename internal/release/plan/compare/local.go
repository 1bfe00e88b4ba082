package compare

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/result"
)

// compareUnauthorised does what it can for a user who may only read.
func (r *Request) compareUnauthorised(ctx context.Context, o *ObjectPlan) error {
	if o.Hidden == nil {
		o.note("You may not make dry runs, so objects were compared here: admission was not checked.")
		r.reportImmutable(o)
		return r.compareLocally(ctx, o)
	}
	o.note("You may not read %s objects, so changes to them could not be checked.", o.ID.Kind)
	o.Notes = append(o.Notes, "not compared: you may not read it")
	switch {
	case o.Recorded.Name == "":
		o.Action = result.Create
	case o.Edited && r.Previous != nil:
		o.Action = result.Update
	default:
		o.Action = result.Unchanged
	}
	return nil
}

// reportImmutable applies the server's update rules here. It passes over what would be replaced anyway.
func (r *Request) reportImmutable(o *ObjectPlan) {
	if o.Live == nil || r.Replace || o.ID.GroupKind() == manifest.Job {
		return
	}
	for _, finding := range check.Update(manifest.New(o.Live.Object, nil), o.Manifest) {
		finding.Message += ": --replace deletes the object, with any data that it holds, and creates it again"
		o.report(finding)
	}
}

// compareLocally stands in for a dry run that the server cannot make.
func (r *Request) compareLocally(ctx context.Context, o *ObjectPlan) error {
	if o.Live == nil {
		o.Write = true
		return nil
	}
	live, applied, err := r.predict(ctx, o)
	var conflict *cluster.ConflictError
	switch {
	case errors.As(err, &conflict):
		o.reportConflicts(conflict)
	case cluster.IsUnreachable(err):
		return fmt.Errorf("%s: %w", o.Object, err)
	case err != nil:
		o.Write = true
		o.Notes = append(o.Notes, "the difference could not be worked out: "+err.Error())
	default:
		r.compare(o, live, applied)
	}
	return nil
}

// predict returns the live object and what an apply would make of it, with the same defaults.
func (r *Request) predict(ctx context.Context, o *ObjectPlan) (*unstructured.Unstructured, cluster.Applied, error) {
	if !manifest.IsBuiltIn(o.ID.GroupKind()) {
		desired := o.Desired.DeepCopy()
		keepDefaultedLists(o.Live.Object, desired.Object)
		applied, err := r.Client.Predict(ctx, o.Live, desired, o.Options)
		return o.Live, applied, err
	}
	applied, err := r.Client.Predict(ctx, o.Live, o.Desired, o.Options)
	if err != nil {
		return nil, applied, err
	}
	applied.Object = defaulted(applied.Object)
	return defaulted(o.Live), applied, nil
}

// defaulted is the object with the server's defaults and its way of writing quantities.
func defaulted(u *unstructured.Unstructured) *unstructured.Unstructured {
	return &check.Default(manifest.New(u.Object, nil)).Unstructured
}

// keepDefaultedLists takes a live list in place of the desired one if it only
// adds fields. Without the kind's schema those cannot be told from defaults.
func keepDefaultedLists(live, desired map[string]any) {
	for key, value := range desired {
		switch want := value.(type) {
		case map[string]any:
			have, _ := live[key].(map[string]any)
			keepDefaultedLists(have, want)
		case []any:
			if have, ok := live[key].([]any); ok && covers(have, want) {
				desired[key] = have
			}
		}
	}
}

// beneath reports whether path is field or lies within it.
func beneath(path, field string) bool {
	rest, ok := strings.CutPrefix(path, field)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// covers reports whether live holds every value in desired. It errs towards no:
// a value that the server writes in another form does not count.
func covers(live, desired any) bool {
	switch want := desired.(type) {
	case nil:
		return true
	case map[string]any:
		have, _ := live.(map[string]any)
		for key, value := range want {
			if !covers(have[key], value) {
				return false
			}
		}
		return true
	case []any:
		have, _ := live.([]any)
		return slices.EqualFunc(have, want, covers)
	}
	return reflect.DeepEqual(live, desired)
}
