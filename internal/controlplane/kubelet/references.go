package kubelet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/manifest"
)

// rootCA is mounted by nearly every pod, and published moments after its namespace.
const rootCA = "kube-root-ca.crt"

// obstacles are the reasons why a pod cannot start yet.
type obstacles struct {
	// mount holds up the whole pod.
	mount string
	// config holds up the containers that it names.
	config map[string]string
}

// findObstacles follows a real kubelet in mounting only the volumes that a
// container uses.
func (s *simulator) findObstacles(ctx context.Context, pod *corev1.Pod) (obstacles, error) {
	found := obstacles{config: map[string]string{}}
	for _, ref := range manifest.PodReferences(pod.Namespace, &pod.Spec, nil) {
		forEnv := ref.Use == manifest.ForEnv && found.config[ref.Container] == ""
		forMount := ref.Use == manifest.ForVolume && !ref.Unmounted && found.mount == ""
		if !isNeeded(ref) || !forEnv && !forMount {
			continue
		}
		switch problem, err := s.missing(ctx, ref); {
		case err != nil:
			return found, err
		case forEnv:
			found.config[ref.Container] = problem
		case problem != "":
			found.mount = fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", ref.Volume, problem)
		}
	}
	return found, nil
}

// isNeeded reports whether a reference is to a ConfigMap or Secret that must exist.
func isNeeded(ref manifest.Reference) bool {
	kind := ref.Target.GroupKind()
	return !ref.Optional && (kind == manifest.Secret || kind == manifest.ConfigMap && ref.Target.Name != rootCA)
}

// missing asks the server before it reports anything, since the cache may
// not have seen an object that was created just before its pod.
func (s *simulator) missing(ctx context.Context, ref manifest.Reference) (string, error) {
	if cached, err := s.cached(ref.Target); err == nil && missingKey(ref, cached) == "" {
		return "", nil
	}
	live, err := s.fetch(ctx, ref.Target)
	if apierrors.IsNotFound(err) {
		return fmt.Sprintf("%s %q not found", strings.ToLower(ref.Target.Kind), ref.Target.Name), nil
	}
	if err != nil {
		return "", err
	}
	return missingKey(ref, live), nil
}

func (s *simulator) cached(id manifest.ID) (metav1.Object, error) {
	if id.GroupKind() == manifest.Secret {
		return s.informers.Core().V1().Secrets().Lister().Secrets(id.Namespace).Get(id.Name)
	}
	return s.informers.Core().V1().ConfigMaps().Lister().ConfigMaps(id.Namespace).Get(id.Name)
}

func (s *simulator) fetch(ctx context.Context, id manifest.ID) (metav1.Object, error) {
	if id.GroupKind() == manifest.Secret {
		return s.client.CoreV1().Secrets(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	}
	return s.client.CoreV1().ConfigMaps(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
}

func missingKey(ref manifest.Reference, object metav1.Object) string {
	if _, restored := object.GetAnnotations()[RestoredAnnotation]; restored {
		return ""
	}
	var keys []string
	switch o := object.(type) {
	case *corev1.Secret:
		keys = slices.Collect(maps.Keys(o.Data))
	case *corev1.ConfigMap:
		keys = slices.AppendSeq(slices.Collect(maps.Keys(o.Data)), maps.Keys(o.BinaryData))
	}
	for _, key := range ref.Keys {
		if !slices.Contains(keys, key.Name) {
			return fmt.Sprintf("couldn't find key %s in %s %s/%s", key.Name, ref.Target.Kind, ref.Target.Namespace, ref.Target.Name)
		}
	}
	return ""
}

// trim keeps values and field ownership out of the caches. An update that
// carries no field ownership leaves the stored one alone.
func trim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Secret:
		clearValues(o.Data)
	case *corev1.ConfigMap:
		clearValues(o.Data)
		clearValues(o.BinaryData)
	}
	if o, ok := object.(metav1.Object); ok {
		o.SetManagedFields(nil)
	}
	return object, nil
}

func clearValues[V string | []byte](data map[string]V) {
	var zero V
	for key := range data {
		data[key] = zero
	}
}
