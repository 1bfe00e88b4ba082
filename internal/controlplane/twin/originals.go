package twin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"

	"github.com/berth-k8s/berth/internal/snapshot"
)

// Originals is an admission plugin that keeps an unchanged manifest from rolling
// out. A twin's pod templates are cut down, so any real one would differ. Where
// an update has the template that the snapshot saw, as its digest tells, the
// cut one goes in its place. Later that also lets a rollback find its revision.
type Originals struct {
	Salt      []byte
	Workloads map[types.UID]original
}

type original struct {
	Digest   string
	Template *corev1.PodTemplateSpec
}

// originalsOf must run while the workloads still carry their digests.
func originalsOf(s *snapshot.Snapshot) *Originals {
	originals := &Originals{Salt: s.Salt, Workloads: map[types.UID]original{}}
	for _, kind := range []snapshot.Kind{snapshot.Deployment, snapshot.StatefulSet, snapshot.DaemonSet, snapshot.Job, snapshot.CronJob} {
		for _, o := range s.Objects(kind) {
			originals.Workloads[o.GetUID()] = original{o.GetAnnotations()[snapshot.DigestAnnotation], snapshot.TemplateOf(o)}
		}
	}
	return originals
}

// SaveOriginals writes the file that LoadOriginals reads, in the API server's process.
func (t *Twin) SaveOriginals(path string) error {
	data, err := json.Marshal(t.originals)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// LoadOriginals returns a plugin that does nothing if there is no such file.
func LoadOriginals(path string) (*Originals, error) {
	originals := &Originals{}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return originals, nil
	}
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, originals); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return originals, nil
}

// Handles implements admission.Interface.
func (o *Originals) Handles(operation admission.Operation) bool {
	return operation == admission.Update && len(o.Workloads) > 0
}

// Admit implements admission.MutationInterface.
func (o *Originals) Admit(_ context.Context, request admission.Attributes, tools admission.ObjectInterfaces) error {
	if request.GetSubresource() != "" {
		return nil
	}
	old, err := meta.Accessor(request.GetOldObject())
	if err != nil {
		return err
	}
	was, restored := o.Workloads[old.GetUID()]
	if !restored {
		return nil
	}
	object, err := tools.GetObjectConvertor().ConvertToVersion(request.GetObject(), request.GetKind().GroupVersion())
	if err != nil {
		return err
	}
	template := snapshot.TemplateOf(object.(metav1.Object))
	dropStandIns(template.Spec.Volumes)
	seen := &metav1.ObjectMeta{Annotations: map[string]string{snapshot.DigestAnnotation: was.Digest}}
	if (&snapshot.Snapshot{Salt: o.Salt}).SameTemplate(seen, template) {
		was.Template.DeepCopyInto(template)
		tools.GetObjectDefaulter().Default(object)
	}
	return tools.GetObjectConvertor().Convert(object, request.GetObject(), nil)
}

// dropStandIns removes the empty directory that a snapshot put in the place of a
// volume's source, where an apply has merged the real source with it.
func dropStandIns(volumes []corev1.Volume) {
	for i, volume := range volumes {
		if volume.VolumeSource != (corev1.VolumeSource{EmptyDir: volume.EmptyDir}) {
			volumes[i].EmptyDir = nil
		}
	}
}
