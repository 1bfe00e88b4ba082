package helm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-k8s/berth/internal/order"
	"github.com/berth-k8s/berth/internal/release/owner"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
)

// patience is twice Helm's default timeout. An operation that has been pending
// for longer is taken to have been killed.
const patience = 10 * time.Minute

// Import is what came of looking for a Helm release of the target's name.
type Import struct {
	// Record is the release's own, with Helm's revision added if Content is set. Nothing is stored yet.
	Record  *record.Record
	Content *record.Content
	// Refusal says why the release may not be applied.
	Refusal string
	Notes   []string
}

// FindImport looks for a Helm release, and imports it if takeOwnership allows.
// A preview makes do with fewer rights.
func FindImport(ctx context.Context, t record.Target, rec *record.Record, takeOwnership, preview bool) (Import, error) {
	none := Import{Record: rec}
	records, err := helmRecords(ctx, t, ownerHelm)
	if apierrors.IsForbidden(err) && preview {
		none.Notes = []string{fmt.Sprintf("You may not list Secrets, so berth could not look for a Helm release called %s.", t.Name)}
		return none, nil
	}
	if err != nil || len(records) == 0 {
		return none, err
	}
	newest := records[len(records)-1]
	switch status := newest.status(); {
	case status == "uninstalled" || rec.Helm != nil && rec.Helm.Newest == newest.UID && !rec.Helm.Retired:
	case !takeOwnership:
		none.Refusal = t.Name + " is a Helm release: pass --take-ownership to take it over"
	case (strings.HasPrefix(status, "pending-") || status == "uninstalling") && time.Since(newest.CreationTimestamp.Time) < patience:
		none.Refusal = fmt.Sprintf("Helm may still be working on %s, whose revision %d is %s: let it finish, or try again once that revision is %s old",
			t.Name, newest.revision(), status, patience)
	default:
		return importRecords(ctx, t, rec.Clone(), records, preview)
	}
	return none, nil
}

// importRecords takes the last deployed revision, or the newest if none was.
// What the failed ones after it made joins the inventory, and so is pruned.
func importRecords(ctx context.Context, t record.Target, rec *record.Record, records []helmRecord, preview bool) (Import, error) {
	chosen, event := len(records)-1, record.Failed
	for i, h := range records {
		if h.status() == "deployed" {
			chosen, event = i, record.BecameReady
		}
	}
	var made []record.Item
	var imported *record.Content
	var origin result.Origin
	for _, h := range records[chosen:] {
		read, stored, err := readHelm(ctx, t, h)
		if err != nil {
			return Import{}, err
		}
		t.Client.Resolve(slices.Concat(read.Objects, read.Tests), t.Namespace)
		// What Helm has applied is past refusing.
		objects, _ := order.Sort(read.Objects, t.Namespace)
		content := record.ContentOf(objects)
		if tests := without(read.Tests, read.Objects); len(tests) > 0 {
			content.Tests = record.ContentOf(tests).Objects
		}
		content.Chart = &record.Chart{Revision: h.revision(), IsUpgrade: true, Values: importValues(stored.Config, objects), FromHelm: true, Notes: stored.Info.Notes}
		for _, o := range content.Ordinary() {
			if o.GetName() != "" {
				made = append(made, record.ItemOf(&o.Unstructured))
			}
		}
		if meta := stored.Chart.Metadata; imported == nil && meta.Name != "" {
			origin.Charts = []result.Chart{{Name: meta.Name, Version: meta.Version, AppVersion: meta.AppVersion}}
		}
		imported = cmp.Or(imported, content)
	}
	readings, err := owner.Read(ctx, t, made)
	if err != nil {
		return Import{}, err
	}
	for _, i := range made {
		seen := readings[i.ID()]
		delete(readings, i.ID())
		if seen.Hidden != nil && !preview {
			return Import{}, fmt.Errorf("%s: %w", i.ID(), seen.Hidden)
		}
		if seen.Live != nil && owner.BearsHelmsMarks(t, seen.Live) {
			i.UID, i.FromHelm = seen.Live.GetUID(), true
			rec.Inventory = append(slices.DeleteFunc(rec.Inventory, func(old record.Item) bool { return old.ID() == i.ID() }), i)
		}
	}
	newest := records[len(records)-1]
	takeover := &record.Takeover{Newest: newest.UID, Revision: newest.revision()}
	if rec.Helm != nil {
		takeover.Revision = max(takeover.Revision, rec.Helm.Revision)
	}
	rec.Helm, rec.Hooks, rec.Deleting = takeover, record.Hooks{}, false
	number := rec.Add(result.Revision{
		Operation: result.OperationImport, Applied: event == record.BecameReady,
		Time: records[chosen].CreationTimestamp.UTC(), By: "Helm", Objects: len(imported.Ordinary()), Origin: origin,
	}, event)
	note := fmt.Sprintf("Revision %d of Helm release %s becomes revision %d. Helm's record is retired, so helm will no longer see the release.",
		records[chosen].revision(), t.Name, number)
	return Import{Record: rec, Content: imported, Notes: []string{note}}, nil
}

// AsImported reports whether a revision has the very manifests that Helm deployed.
func AsImported(content, imported *record.Content) bool {
	return repeats(content.Manifests(), content.Chart, imported)
}

// nextRevision is what templates are told of a new revision. After a takeover it
// counts on from Helm's, or a Job that is named after it would pass for done.
func (r *Request) nextRevision(ctx context.Context) (int, error) {
	if r.Record.Helm == nil {
		return r.Record.NextNumber(), nil
	}
	used := r.Record.Helm.Revision
	if used == 0 {
		// The record is older than that field.
		retired, err := helmRecords(ctx, r.Target, ownerRetired)
		if err != nil && !apierrors.IsForbidden(err) {
			return 0, err
		}
		for _, h := range retired {
			used = h.revision()
		}
	}
	return r.Record.NextNumber() + max(used-1, 0), nil
}

// CheckUnchanged fails if Helm has added to its records since the import.
func CheckUnchanged(ctx context.Context, t record.Target, takeover record.Takeover) error {
	_, err := unretired(ctx, t, takeover)
	return err
}

func unretired(ctx context.Context, t record.Target, takeover record.Takeover) ([]helmRecord, error) {
	records, err := helmRecords(ctx, t, ownerHelm)
	if len(records) > 0 && records[len(records)-1].UID != takeover.Newest {
		return nil, fmt.Errorf("release %s was changed by Helm during its takeover: apply again with --take-ownership", t.Name)
	}
	return records, err
}
