package owner

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
)

// IsEvidence reports whether an object shows that the release is live. A hook
// outlives its release, and the release's namespace is made before its record.
func IsEvidence(t record.Target, live *unstructured.Unstructured) bool {
	return live != nil && Marked(t, live) && live.GetDeletionTimestamp() == nil &&
		live.GetAnnotations()[manifest.HookAnnotation] == "" && manifest.IDOf(live) != manifest.NamespaceID(t.Namespace)
}

// Recover makes a record, not yet stored, from what is left of a release that has
// none: its revisions' Secrets, and the objects that bear its labels. Looking for
// those takes a list of every kind, so with no Secret left it does so only if
// search is set. The record is empty if nothing is left.
func Recover(ctx context.Context, t record.Target, search bool) (*record.Record, error) {
	revisions, adopters, err := t.Store().Remains(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	if len(revisions) == 0 && !search {
		return &record.Record{}, nil
	}
	rec, named, applies := &record.Record{}, map[manifest.ID]record.Item{}, 0
	for _, v := range revisions {
		content, err := t.Store().LoadContent(ctx, v.Number)
		if record.IsMissing(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		if !content.Imported {
			applies++
		}
		for _, o := range content.Ordinary() {
			named[o.ID()] = record.ItemOf(&o.Unstructured)
		}
		for _, o := range content.Manifests() {
			if o.GroupKind() == manifest.NodeLabels && !slices.Contains(rec.NodeLabels, o.GetName()) {
				rec.NodeLabels = append(rec.NodeLabels, o.GetName())
			}
		}
		// Nothing says how each ended, so none counts as ready, and none as failed.
		v.Operation, v.State, v.Applied, v.Objects = result.OperationUpgrade, result.Superseded, true, len(content.Ordinary())
		rec.Revisions = append(rec.Revisions, v)
	}
	live, err := findMarked(ctx, t, slices.Collect(maps.Values(named)))
	if err != nil {
		return nil, err
	}
	switch isLive := slices.ContainsFunc(live, func(o *unstructured.Unstructured) bool { return IsEvidence(t, o) }); {
	case !isLive && applies <= 1:
		// A first apply was cut off before it had a record.
		return &record.Record{}, nil
	case !isLive:
		rec.Hooks.Pending = []string{"pre-install", "post-install"}
		for i := range rec.Revisions {
			rec.Revisions[i].Operation, rec.Revisions[i].Applied = result.OperationInstall, false
		}
	case len(rec.Revisions) == 0:
		rec.Add(result.Revision{Operation: result.OperationUpgrade, Applied: true, Objects: len(live), Time: time.Now().UTC().Truncate(time.Second)}, record.Moving)
	default:
		rec.Mark(record.Moving, "")
	}
	rec.Inventory, err = inventoryOf(ctx, t, live, adopters)
	return rec, err
}

// findMarked returns the release's objects, of those named and of all that may be listed.
func findMarked(ctx context.Context, t record.Target, items []record.Item) ([]*unstructured.Unstructured, error) {
	var mutex sync.Mutex
	named := len(items)
	err := cluster.Each(ctx, t.Client.Resources(), func(r cluster.Resource) error {
		if !r.Listable {
			return nil
		}
		options := metav1.ListOptions{LabelSelector: selector(t)}
		found, err := t.Client.ListMetadata(ctx, r.GroupVersionResource, "", options)
		if apierrors.IsForbidden(err) && r.Namespaced {
			found, err = t.Client.ListMetadata(ctx, r.GroupVersionResource, t.Namespace, options)
		}
		if cluster.IsUnreachable(err) {
			return err
		}
		mutex.Lock()
		defer mutex.Unlock()
		for _, o := range found {
			items = append(items, record.Item{APIVersion: r.GroupVersion().String(), Kind: r.Kind, Namespace: o.Namespace, Name: o.Name})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	readings, err := Read(ctx, t, items)
	var live []*unstructured.Unstructured
	for n, i := range items {
		o := readings[i.ID()].Live
		// Controllers copy labels to what they make, such as a Service's to its endpoints.
		if o != nil && Marked(t, o) && o.GetAnnotations()[manifest.HookAnnotation] == "" && (n < named || cluster.FieldsDigest(o) != "") {
			live = append(live, o)
		}
		delete(readings, i.ID())
	}
	slices.SortFunc(live, func(a, b *unstructured.Unstructured) int {
		return strings.Compare(manifest.IDOf(a).String(), manifest.IDOf(b).String())
	})
	return live, err
}

func inventoryOf(ctx context.Context, t record.Target, live []*unstructured.Unstructured, adopters []int) ([]record.Item, error) {
	adoptedIn := map[manifest.ID]int{}
	for _, number := range adopters {
		found, err := t.Store().LoadFound(ctx, number)
		if err != nil && !record.IsMissing(err) {
			return nil, err
		}
		for _, o := range found.Manifests() {
			adoptedIn[o.ID()] = number
		}
	}
	items := make([]record.Item, len(live))
	for i, o := range live {
		items[i] = record.ItemOf(o)
		items[i].AdoptedIn = adoptedIn[items[i].ID()]
		items[i].Proven = items[i].AdoptedIn == 0
	}
	return items, nil
}
