package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/source/chart"
)

// Helm finds its records by their owner label. One with another owner is retired:
// Helm no longer sees it, and changing the label back undoes that.
const (
	ownerHelm    = "helm"
	ownerRetired = "berth"
)

// maxRecordSize bounds what a damaged record can make berth allocate.
const maxRecordSize = 1 << 30

// helmRecord is the Secret or ConfigMap that holds one revision of a Helm release.
type helmRecord struct {
	metav1.ObjectMeta
	resource schema.GroupVersionResource
}

func (h helmRecord) status() string { return h.Labels["status"] }

func (h helmRecord) revision() int {
	revision, _ := strconv.Atoi(h.Labels["version"])
	return revision
}

// helmRelease is what berth needs of a record. Helm 3 and Helm 4 write it alike.
type helmRelease struct {
	Manifest string         `json:"manifest"`
	Config   map[string]any `json:"config"`
	Hooks    []struct {
		Manifest string `json:"manifest"`
	} `json:"hooks"`
	Chart struct {
		Metadata struct {
			Name       string `json:"name"`
			Version    string `json:"version"`
			AppVersion string `json:"appVersion"`
		} `json:"metadata"`
	} `json:"chart"`
	Info struct {
		Notes string `json:"notes"`
	} `json:"info"`
}

// helmRecords lists the records that have the release's name, oldest first.
func helmRecords(ctx context.Context, t record.Target, owner string) ([]helmRecord, error) {
	var records []helmRecord
	for _, name := range []string{"secrets", "configmaps"} {
		resource := corev1.SchemeGroupVersion.WithResource(name)
		found, err := t.Client.ListMetadata(ctx, resource, t.Namespace, metav1.ListOptions{LabelSelector: "owner=" + owner + ",name=" + t.Name})
		if err != nil {
			return nil, fmt.Errorf("looking for Helm's record of %s: %w", t.Name, err)
		}
		for _, object := range found {
			if strings.HasPrefix(object.Name, "sh.helm.release.v1."+t.Name+".v") {
				records = append(records, helmRecord{object.ObjectMeta, resource})
			}
		}
	}
	slices.SortFunc(records, func(a, b helmRecord) int { return cmp.Compare(a.revision(), b.revision()) })
	return records, nil
}

// readHelm returns a record's objects, hooks and tests, and the rest of it.
func readHelm(ctx context.Context, t record.Target, h helmRecord) (*chart.Result, *helmRelease, error) {
	live, err := t.Client.Dynamic.Resource(h.resource).Namespace(t.Namespace).Get(ctx, h.Name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("reading Helm's record of %s: %w", t.Name, err)
	}
	path := manifest.PathOf("data", "release")
	text, _ := path.In(live.Object).(string)
	if live.GetKind() == manifest.Secret.Kind {
		text = decodedAt(path, text)
	}
	damaged := func(cause error) error {
		return fmt.Errorf("cannot take over %s: Helm's record in %s is damaged: %w. Nothing was changed", t.Name, manifest.IDOf(live), cause)
	}
	stored, err := decodeHelm(text)
	if err != nil {
		return nil, nil, damaged(err)
	}
	texts := []string{stored.Manifest}
	for _, hook := range stored.Hooks {
		texts = append(texts, hook.Manifest)
	}
	all := &chart.Result{}
	for _, text := range texts {
		read, ok := chart.ReadManifest(text)
		if !ok {
			return nil, nil, damaged(errors.New("its manifest cannot be read"))
		}
		all.Objects, all.Tests = append(all.Objects, read.Objects...), append(all.Tests, read.Tests...)
	}
	return all, stored, nil
}

// decodeHelm mirrors decodeRelease in Helm's storage driver, whose package would bring in a SQL client.
func decodeHelm(text string) (*helmRelease, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, errors.New("it is not base64")
	}
	if reader, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		if data, err = io.ReadAll(io.LimitReader(reader, maxRecordSize)); err != nil {
			return nil, fmt.Errorf("it does not decompress (%w)", err)
		}
	}
	stored := &helmRelease{}
	if kjson.Unmarshal(data, stored) != nil {
		// The decoder's own message could quote a Secret.
		return nil, errors.New("it is not the JSON that Helm writes")
	}
	return stored, nil
}

// Retire hides Helm's records from it, unless it has added to them. The newest
// goes last, so that Helm never takes an older revision for the current one.
func Retire(ctx context.Context, t record.Target, takeover record.Takeover) error {
	records, err := unretired(ctx, t, takeover)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{"owner":%q}}}`, ownerRetired)
	for _, h := range records {
		_, err := t.Client.Metadata.Resource(h.resource).Namespace(t.Namespace).
			Patch(ctx, h.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: cluster.FieldManager})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("retiring Helm's record of %s: %w", t.Name, err)
		}
	}
	return nil
}

// DeleteRetired removes the retired records, which hold Secrets' values and would stop a new helm install.
func DeleteRetired(ctx context.Context, t record.Target) error {
	records, err := helmRecords(ctx, t, ownerRetired)
	if err != nil {
		return err
	}
	return cluster.Each(ctx, records, func(h helmRecord) error {
		err := t.Client.Metadata.Resource(h.resource).Namespace(t.Namespace).Delete(ctx, h.Name, metav1.DeleteOptions{}) //nolint:forbidigo // Helm's retired record goes with the release's own
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting Helm's retired record of %s: %w", t.Name, err)
		}
		return nil
	})
}
