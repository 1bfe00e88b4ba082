package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/berth-k8s/berth/internal/manifest"
)

// The field managers that berth can leave its fields to.
const (
	HeirHelm    = "helm"
	HeirKubectl = "kubectl"
)

// Heir is whoever manages an object after berth.
type Heir struct {
	Manager string
	// Manifest, if not nil, is recorded as kubectl's last applied configuration.
	Manifest *unstructured.Unstructured
}

// Amend sends the JSON merge patch that change makes of an object, and starts
// again from a new reading if the object has changed since. It returns nil if
// the object is gone, or is another of the same name.
func (c *Client) Amend(ctx context.Context, live *unstructured.Unstructured, change func(live *unstructured.Unstructured) (map[string]any, error)) (*unstructured.Unstructured, error) {
	for attempt, uid := 1, live.GetUID(); ; attempt++ {
		patch, err := change(live)
		if err != nil || len(patch) == 0 {
			return live, err
		}
		metadata := map[string]any{"resourceVersion": live.GetResourceVersion()}
		if given, ok := patch["metadata"].(map[string]any); ok {
			maps.Copy(metadata, given)
		}
		patch["metadata"] = metadata
		body, err := json.Marshal(patch)
		if err != nil {
			return nil, err
		}
		patched, err := c.patch(ctx, live, types.MergePatchType, body, metav1.PatchOptions{})
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		if !apierrors.IsConflict(err) || attempt == maxAttempts {
			return patched, err
		}
		if live, err = c.Reread(ctx, live); err != nil || live == nil || live.GetUID() != uid {
			return nil, err
		}
	}
}

// HandOver takes the labels off an object, and gives berth's fields to the heir.
// Left with berth they could never be removed, and left with nobody, not by the
// heir's first apply.
func (c *Client) HandOver(ctx context.Context, live *unstructured.Unstructured, labels []string, heir Heir) (err error) {
	// The labels go last, so that a run which is cut off still finds the object its own.
	if configuration := lastApplied(heir.Manifest, live); configuration != "" {
		live, err = c.Amend(ctx, live, func(*unstructured.Unstructured) (map[string]any, error) {
			return map[string]any{"metadata": map[string]any{"annotations": map[string]any{corev1.LastAppliedConfigAnnotation: configuration}}}, nil
		})
		if err != nil || live == nil {
			return err
		}
	}
	_, err = c.Amend(ctx, live, func(live *unstructured.Unstructured) (map[string]any, error) {
		entries, err := bequeathed(live, heir.Manager)
		return map[string]any{"metadata": map[string]any{"labels": nulls(labels), "managedFields": entries}}, err
	})
	return err
}

// bequeathed returns the object's managers with what berth applied as the heir's.
func bequeathed(live *unstructured.Unstructured, heir string) ([]metav1.ManagedFieldsEntry, error) {
	var entries []metav1.ManagedFieldsEntry
	fields := fieldpath.NewSet()
	for _, entry := range live.GetManagedFields() {
		if isOwn(entry) || isAppliedBy(entry, heir) {
			set, err := fieldsOf(entry)
			if err != nil {
				return nil, err
			}
			fields = fields.Union(set)
		} else if entry.Manager != FieldManager {
			entries = append(entries, entry)
		}
	}
	entry, err := appliedNow(heir, live, fields)
	return append(entries, entry), err
}

// lastApplied is what a client-side kubectl apply goes by to remove a field. Of a
// Secret it needs only the keys. It is empty if an annotation would not hold it.
func lastApplied(o, live *unstructured.Unstructured) string {
	const room = 200 << 10
	if o == nil {
		return ""
	}
	if o.GroupVersionKind().GroupKind() == manifest.Secret {
		o = withoutValues(o, live)
	}
	text, err := json.Marshal(o.Object)
	if err != nil || len(text) > room {
		return ""
	}
	return string(text) + "\n"
}

// withoutValues lists a Secret's keys under data, where kubectl can remove them. A
// manifest with only stringData then makes it empty data first, so that is not done if others have keys there.
func withoutValues(secret, live *unstructured.Unstructured) *unstructured.Unstructured {
	secret = secret.DeepCopy()
	all := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		values, _ := secret.Object[field].(map[string]any)
		for key := range values {
			values[key], all[key] = "", ""
		}
	}
	if held, _ := live.Object["data"].(map[string]any); len(held) <= len(all) {
		secret.Object["data"] = all
		delete(secret.Object, "stringData")
	}
	return secret
}

// OwnFields returns the fields that berth manages, in the form of managedFields.
func OwnFields(live *unstructured.Unstructured) map[string]any {
	fields, _ := ownEntry(live)["fieldsV1"].(map[string]any)
	return fields
}

// RestoreManagers gives an object the field managers that it had when it was
// found, in place of berth. Those that have come since stay.
func (c *Client) RestoreManagers(ctx context.Context, live, found *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return c.Amend(ctx, live, func(live *unstructured.Unstructured) (map[string]any, error) {
		entries := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == FieldManager })
		for _, before := range found.GetManagedFields() {
			i := slices.IndexFunc(entries, func(now metav1.ManagedFieldsEntry) bool {
				return now.Manager == before.Manager && now.Operation == before.Operation && now.Subresource == before.Subresource && now.APIVersion == before.APIVersion
			})
			if i < 0 {
				entries = append(entries, before)
				continue
			}
			had, hadErr := fieldsOf(before)
			has, hasErr := fieldsOf(entries[i])
			if err := errors.Join(hadErr, hasErr); err != nil {
				return nil, err
			}
			if entries[i], hasErr = withFields(entries[i], has.Union(had)); hasErr != nil {
				return nil, hasErr
			}
		}
		// The server takes an empty list for no change, and one empty entry for none.
		if len(entries) == 0 {
			entries = make([]metav1.ManagedFieldsEntry, 1)
		}
		return map[string]any{"metadata": map[string]any{"managedFields": entries}}, nil
	})
}
