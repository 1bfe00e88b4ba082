package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/berth-k8s/berth/internal/manifest"
)

const (
	controllerManager = "kube-controller-manager"
	// beforeFirstApply is the server's name for whoever wrote an untracked object.
	beforeFirstApply = "before-first-apply"
)

func isKubectl(manager string) bool {
	return manager == "kubectl" || manager == "kubectl.exe" || strings.HasPrefix(manager, "kubectl-")
}

func isOwn(entry metav1.ManagedFieldsEntry) bool { return isAppliedBy(entry, FieldManager) }

func isAppliedBy(entry metav1.ManagedFieldsEntry, manager string) bool {
	return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// isInherited reports whether the entry stands for an earlier manifest of the
// object, which berth's replaces.
func isInherited(entry metav1.ManagedFieldsEntry, inherit []string) bool {
	applied := entry.Operation == metav1.ManagedFieldsOperationApply && isKubectl(entry.Manager)
	return entry.Subresource == "" && (applied || entry.Manager == "kubectl-client-side-apply" || slices.Contains(inherit, entry.Manager))
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	set := fieldpath.NewSet()
	if entry.FieldsV1 == nil {
		return set, nil
	}
	if err := set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
		return nil, fmt.Errorf("reading the fields of manager %q: %w", entry.Manager, err)
	}
	return set, nil
}

func withFields(entry metav1.ManagedFieldsEntry, set *fieldpath.Set) (metav1.ManagedFieldsEntry, error) {
	raw, err := set.ToJSON()
	entry.FieldsType, entry.FieldsV1 = "FieldsV1", metav1.NewFieldsV1(string(raw))
	return entry, err
}

// appliedNow returns the entry of a manager that has just applied the fields.
func appliedNow(manager string, live *unstructured.Unstructured, set *fieldpath.Set) (metav1.ManagedFieldsEntry, error) {
	return withFields(metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion(), Time: new(metav1.Now()),
	}, set)
}

// migrateManagers returns live with the ownership that lets an apply of desired
// remove what it should, and whether that differs from the present ownership.
// An apply removes a field only if berth is its sole owner.
func migrateManagers(live, desired *unstructured.Unstructured, inherit []string) (*unstructured.Unstructured, bool, error) {
	entries := live.GetManagedFields()
	stale := staleStrategy(live, desired)
	if stale.Empty() && !slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return isInherited(e, inherit) || isKubectl(e.Manager)
	}) {
		return live, false, nil
	}

	own, had := stale, fieldpath.NewSet()
	needed := false
	var others []metav1.ManagedFieldsEntry
	for _, entry := range entries {
		if !isOwn(entry) && !isInherited(entry, inherit) {
			others = append(others, entry)
			continue
		}
		set, err := fieldsOf(entry)
		if err != nil {
			return nil, false, err
		}
		if own = own.Union(set); isOwn(entry) {
			had = set
		} else {
			own, needed = own.Union(foldedData(live, set)), true
		}
	}
	others, shared, err := withoutKubectlShare(others, own)
	if err != nil || !needed && !shared && own.Equals(had) {
		return live, false, err
	}
	entry, err := appliedNow(FieldManager, live, own)
	migrated := live.DeepCopy()
	migrated.SetManagedFields(append(others, entry))
	return migrated, true, err
}

// inVersion returns live with its managers' fields recorded under one version. An apply
// converts the object to each manager's, and fails if that lacks a field which it has.
func inVersion(live *unstructured.Unstructured, apiVersion string) *unstructured.Unstructured {
	entries := live.GetManagedFields()
	for i := range entries {
		entries[i].APIVersion = apiVersion
	}
	live = live.DeepCopy()
	live.SetManagedFields(entries)
	return live
}

// foldedData returns the keys of a Secret's data that a manager applied as
// stringData. The server moves the values and not their ownership.
func foldedData(live *unstructured.Unstructured, applied *fieldpath.Set) *fieldpath.Set {
	set := fieldpath.NewSet()
	if live.GroupVersionKind().GroupKind() != manifest.Secret {
		return set
	}
	data, _ := live.Object["data"].(map[string]any)
	for key := range data {
		if applied.Has(fieldpath.MakePathOrDie("stringData", key)) {
			set.Insert(fieldpath.MakePathOrDie("data", key))
		}
	}
	return set
}

// withoutKubectlShare ends kubectl's co-ownership of berth's fields, and reports whether there was any.
func withoutKubectlShare(entries []metav1.ManagedFieldsEntry, own *fieldpath.Set) (rest []metav1.ManagedFieldsEntry, shared bool, err error) {
	for _, entry := range entries {
		if !isKubectl(entry.Manager) || entry.Subresource != "" {
			rest = append(rest, entry)
			continue
		}
		set, err := fieldsOf(entry)
		if err != nil {
			return nil, false, err
		}
		left := set.Difference(own)
		shared = shared || !left.Equals(set)
		if entry, err = withFields(entry, left); err != nil {
			return nil, false, err
		}
		if !left.Empty() {
			rest = append(rest, entry)
		}
	}
	return rest, shared, nil
}

// staleStrategy returns the rollingUpdate block if the new strategy forbids it.
// The server defaulted it, so nobody owns it and no apply would remove it.
func staleStrategy(live, desired *unstructured.Unstructured) *fieldpath.Set {
	set := fieldpath.NewSet()
	var field string
	switch live.GroupVersionKind().GroupKind() {
	case manifest.Deployment:
		field = "strategy"
	case manifest.StatefulSet:
		field = "updateStrategy"
	default:
		return set
	}
	strategy, _, _ := unstructured.NestedString(desired.Object, "spec", field, "type")
	block, found, _ := unstructured.NestedMap(live.Object, "spec", field, "rollingUpdate")
	if !found || strategy == "" || strategy == "RollingUpdate" {
		return set
	}
	set.Insert(fieldpath.MakePathOrDie("spec", field, "rollingUpdate"))
	for key := range block {
		set.Insert(fieldpath.MakePathOrDie("spec", field, "rollingUpdate", key))
	}
	return set
}

// writeManagers stores an object's managedFields, if nothing has changed it since it was read.
func (c *Client) writeManagers(ctx context.Context, migrated *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: migrated.GetResourceVersion(), ManagedFields: migrated.GetManagedFields(),
	}})
	if err != nil {
		return nil, err
	}
	return c.patch(ctx, migrated, types.MergePatchType, body, metav1.PatchOptions{})
}

// ownEntry finds berth's entry without converting the others, which is slow.
func ownEntry(live *unstructured.Unstructured) map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(live.Object, "metadata", "managedFields")
	entries, _ := field.([]any)
	for _, item := range entries {
		entry, _ := item.(map[string]any)
		if entry["manager"] == FieldManager && entry["operation"] == "Apply" && entry["subresource"] == nil {
			return entry
		}
	}
	return nil
}

// FieldsDigest sums up which fields berth manages, and none of their values. It
// changes when anyone else edits or removes one, and is empty if there are none.
func FieldsDigest(live *unstructured.Unstructured) string {
	entry := ownEntry(live)
	if entry == nil {
		return ""
	}
	// What was decoded from JSON encodes again.
	encoded, _ := json.Marshal(entry["fieldsV1"])
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

// Manages reports whether berth set the field that the keys lead to.
func Manages(live *unstructured.Unstructured, keys ...string) bool {
	path := []string{"fieldsV1"}
	for _, key := range keys {
		path = append(path, "f:"+key)
	}
	_, found, _ := unstructured.NestedFieldNoCopy(ownEntry(live), path...)
	return found
}

// HandEditors names the kubectl commands that have written to an object, except those that only mark it.
func HandEditors(live *unstructured.Unstructured) []string {
	var managers []string
	for _, entry := range live.GetManagedFields() {
		marks := slices.Contains([]string{"kubectl-label", "kubectl-annotate", "kubectl-rollout"}, entry.Manager)
		if isKubectl(entry.Manager) && entry.Subresource == "" && !marks {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

// AddedByHand lists the fields that kubectl's editing commands own in an
// object. After an apply, those are the ones that the manifest does not set.
func AddedByHand(object *unstructured.Unstructured) []string {
	var fields []string
	for _, entry := range object.GetManagedFields() {
		// kubectl create owns every default, and kubectl rollout only its restart stamp.
		if !strings.HasPrefix(entry.Manager, "kubectl-") || entry.Manager == "kubectl-create" || entry.Manager == "kubectl-rollout" {
			continue
		}
		if set, err := fieldsOf(entry); err == nil && entry.Subresource == "" {
			for path := range set.Leaves().All() {
				fields = append(fields, strings.TrimPrefix(path.String(), "."))
			}
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}
