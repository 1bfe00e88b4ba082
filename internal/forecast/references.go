package forecast

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/manifest"
)

// reference is an object that a pod cannot start without.
type reference struct {
	id manifest.ID
	// path leads from the pod's spec to the name.
	path manifest.Path
	// unmounted marks a volume that no container uses, which the kubelet skips.
	unmounted bool
}

// references lists what a pod requires. A cut-down spec does not say which
// volumes are mounted.
func references(namespace string, spec *corev1.PodSpec, cut bool) []reference {
	r := referenceList{namespace: namespace}
	r.add(serviceAccountKind, spec.ServiceAccountName, nil, manifest.PathOf("serviceAccountName"))
	mounted := map[string]bool{}
	for i := range spec.InitContainers {
		r.addContainer(&spec.InitContainers[i], manifest.PathOf("initContainers").Index(i), mounted)
	}
	for i := range spec.Containers {
		r.addContainer(&spec.Containers[i], manifest.PathOf("containers").Index(i), mounted)
	}
	for i := range spec.Volumes {
		r.unmounted = !cut && !mounted[spec.Volumes[i].Name]
		r.addVolume(&spec.Volumes[i], manifest.PathOf("volumes").Index(i))
	}
	r.namespace, r.unmounted = "", false
	r.add(priorityClassKind, spec.PriorityClassName, nil, manifest.PathOf("priorityClassName"))
	r.add(runtimeClassKind, ptr.Deref(spec.RuntimeClassName, ""), nil, manifest.PathOf("runtimeClassName"))
	return r.list
}

type referenceList struct {
	namespace string
	unmounted bool
	list      []reference
}

func (r *referenceList) add(kind schema.GroupKind, name string, optional *bool, path manifest.Path) {
	if name != "" && !ptr.Deref(optional, false) {
		r.list = append(r.list, reference{id: idOf(kind, r.namespace, name), path: path, unmounted: r.unmounted})
	}
}

func (r *referenceList) addContainer(c *corev1.Container, path manifest.Path, mounted map[string]bool) {
	for _, mount := range c.VolumeMounts {
		mounted[mount.Name] = true
	}
	for i, from := range c.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			r.add(manifest.ConfigMap, ref.Name, ref.Optional, path.Key("envFrom").Index(i).Key("configMapRef", "name"))
		}
		if ref := from.SecretRef; ref != nil {
			r.add(manifest.Secret, ref.Name, ref.Optional, path.Key("envFrom").Index(i).Key("secretRef", "name"))
		}
	}
	for i, env := range c.Env {
		if env.ValueFrom == nil {
			continue
		}
		if ref := env.ValueFrom.ConfigMapKeyRef; ref != nil {
			r.add(manifest.ConfigMap, ref.Name, ref.Optional, path.Key("env").Index(i).Key("valueFrom", "configMapKeyRef", "name"))
		}
		if ref := env.ValueFrom.SecretKeyRef; ref != nil {
			r.add(manifest.Secret, ref.Name, ref.Optional, path.Key("env").Index(i).Key("valueFrom", "secretKeyRef", "name"))
		}
	}
}

func (r *referenceList) addVolume(v *corev1.Volume, path manifest.Path) {
	switch {
	case v.ConfigMap != nil:
		r.add(manifest.ConfigMap, v.ConfigMap.Name, v.ConfigMap.Optional, path.Key("configMap", "name"))
	case v.Secret != nil:
		r.add(manifest.Secret, v.Secret.SecretName, v.Secret.Optional, path.Key("secret", "secretName"))
	case v.PersistentVolumeClaim != nil:
		r.add(manifest.PersistentVolumeClaim, v.PersistentVolumeClaim.ClaimName, nil, path.Key("persistentVolumeClaim", "claimName"))
	case v.Projected != nil:
		for i, source := range v.Projected.Sources {
			if ref := source.ConfigMap; ref != nil {
				r.add(manifest.ConfigMap, ref.Name, ref.Optional, path.Key("projected", "sources").Index(i).Key("configMap", "name"))
			}
			if ref := source.Secret; ref != nil {
				r.add(manifest.Secret, ref.Name, ref.Optional, path.Key("projected", "sources").Index(i).Key("secret", "name"))
			}
		}
	}
}
