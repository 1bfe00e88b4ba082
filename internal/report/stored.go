package report

import (
	"fmt"
	"io"

	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/result"
)

// StoredValues writes a revision's values as a file that --values reads.
func StoredValues(w io.Writer, stored *result.Stored, asJSON bool) error {
	values := stored.Values
	if values == nil {
		values = map[string]any{}
	}
	if asJSON {
		return JSON(w, values)
	}
	// By way of JSON, which writes 1048576 out and not as 1.048576e+06.
	text, err := yaml.Marshal(values)
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// StoredManifest writes a revision's objects as berth render does.
func StoredManifest(w io.Writer, stored *result.Stored, asJSON bool) error {
	objects := make([]*manifest.Object, len(stored.Objects))
	for i, object := range stored.Objects {
		objects[i] = manifest.New(object, nil)
	}
	if asJSON {
		return ObjectsJSON(w, objects)
	}
	return ObjectsYAML(w, objects)
}

// StoredNotes writes a revision's NOTES.txt.
func StoredNotes(w io.Writer, stored *result.Stored, asJSON bool) (err error) {
	if asJSON {
		return JSON(w, result.Notes{Notes: stored.Notes})
	}
	if stored.Notes != "" {
		_, err = fmt.Fprintln(w, cleanText(stored.Notes, ""))
	}
	return err
}
