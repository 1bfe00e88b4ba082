package manifest

import (
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// Use says what a pod needs an object for, and so what fails without it.
type Use int

// The uses.
const (
	// ForAdmission is an account or a class, without which the server refuses the pod.
	ForAdmission Use = iota
	// ForScheduling is a resource claim or its template.
	ForScheduling
	// ForPull is a pull secret, without which the kubelet still tries the pull.
	ForPull
	// ForEnv holds up one container.
	ForEnv
	// ForVolume holds up the whole pod.
	ForVolume
)

// Reference is a pod's mention of another object.
type Reference struct {
	Target ID
	// Path leads to the target's name.
	Path Path
	// Keys are those that the pod asks for by name.
	Keys []Key
	// Optional covers the target and its keys.
	Optional bool
	Use      Use
	// Container is set for ForEnv, and Volume for ForVolume.
	Container, Volume string
	// Unmounted marks a volume that no container uses, which the kubelet skips.
	Unmounted bool
}

// Key is a key of a ConfigMap or a Secret, and the path of its mention.
type Key struct {
	Name string
	Path Path
}

// References returns what the pods of an object refer to, with paths from the
// object's root. In a custom resource, whatever lists containers or volumes is
// taken for a pod spec, as operators embed one.
func References(u *unstructured.Unstructured) []Reference {
	kind := u.GroupVersionKind().GroupKind()
	if keys := PodSpecPath(kind); keys != nil {
		var set struct {
			Claims []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
		}
		if kind == StatefulSet {
			decodeAt(u.Object, &set, "spec")
		}
		var spec corev1.PodSpec
		decodeAt(u.Object, &spec, keys...)
		return PodReferences(u.GetNamespace(), &spec, PathOf(keys...), set.Claims...)
	}
	if kind == CRD {
		return nil
	}
	root := "spec"
	if kind == (schema.GroupKind{Kind: "PodTemplate"}) {
		root = "template"
	}
	return embeddedReferences(u.GetNamespace(), u.Object[root], PathOf(root))
}

func embeddedReferences(namespace string, value any, path Path) (refs []Reference) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			refs = append(refs, embeddedReferences(namespace, item, path.Index(i))...)
		}
	case map[string]any:
		_, containers := value["containers"].([]any)
		_, volumes := value["volumes"].([]any)
		if containers || volumes {
			// A field of another type than a pod's must not hide the rest.
			fields := maps.Clone(value)
			maps.DeleteFunc(fields, func(key string, field any) bool {
				return runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{key: field}, &corev1.PodSpec{}) != nil
			})
			var spec corev1.PodSpec
			decodeAt(fields, &spec)
			refs = PodReferences(namespace, &spec, path)
			for i := range refs {
				refs[i].Unmounted = false // The operator may mount it.
			}
			return refs
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			refs = append(refs, embeddedReferences(namespace, value[key], path.Key(key))...)
		}
	}
	return refs
}

// decodeAt leaves a value of the wrong type for the checks to report.
func decodeAt(content map[string]any, into any, keys ...string) {
	value, _, _ := unstructured.NestedFieldNoCopy(content, keys...)
	if fields, ok := value.(map[string]any); ok {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, into)
	}
}

// PodReferences returns what a pod spec refers to, with paths that start with
// root. A StatefulSet's claim templates replace the volumes of their names.
func PodReferences(namespace string, spec *corev1.PodSpec, root Path, claimTemplates ...corev1.PersistentVolumeClaim) []Reference {
	w := walker{namespace: namespace, mounted: map[string]bool{}}
	admittedBy := func(kind schema.GroupKind, name, field string) {
		if name != "" {
			w.add(kind, name, root.Key(field), nil)
		}
	}
	if admittedBy(ServiceAccount, spec.ServiceAccountName, "serviceAccountName"); spec.ServiceAccountName == "" {
		admittedBy(ServiceAccount, spec.DeprecatedServiceAccount, "serviceAccount") //nolint:staticcheck // The server still reads it.
	}
	admittedBy(PriorityClass, spec.PriorityClassName, "priorityClassName")
	admittedBy(RuntimeClass, ptr.Deref(spec.RuntimeClassName, ""), "runtimeClassName")

	w.next = Reference{Use: ForScheduling}
	for i, claim := range spec.ResourceClaims {
		path := root.Key("resourceClaims").Index(i)
		w.add(resourceClaim, ptr.Deref(claim.ResourceClaimName, ""), path.Key("resourceClaimName"), nil)
		w.add(resourceClaimTemplate, ptr.Deref(claim.ResourceClaimTemplateName, ""), path.Key("resourceClaimTemplateName"), nil)
	}
	w.next = Reference{Use: ForPull}
	for i, secret := range spec.ImagePullSecrets {
		w.add(Secret, secret.Name, root.Key("imagePullSecrets").Index(i).Key("name"), nil)
	}
	for path, c := range Containers(spec, root) {
		w.container(c, path)
	}
	for i := range spec.Volumes {
		v := &spec.Volumes[i]
		if !slices.ContainsFunc(claimTemplates, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == v.Name }) {
			w.next = Reference{Use: ForVolume, Volume: v.Name, Unmounted: !w.mounted[v.Name]}
			w.volume(&v.VolumeSource, root.Key("volumes").Index(i))
		}
	}
	return w.refs
}

// Containers yields a pod's containers of every sort in the order that they
// start, each with its path.
func Containers(spec *corev1.PodSpec, root Path) iter.Seq2[Path, *corev1.Container] {
	return func(yield func(Path, *corev1.Container) bool) {
		at := func(list string, i int) Path {
			return slices.Concat(root, Path{{Key: list}, {Index: i, IsIndex: true}})
		}
		for i := range spec.InitContainers {
			if !yield(at("initContainers", i), &spec.InitContainers[i]) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(at("containers", i), &spec.Containers[i]) {
				return
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield(at("ephemeralContainers", i), (*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon)) {
				return
			}
		}
	}
}

var (
	resourceClaim         = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaim"}
	resourceClaimTemplate = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaimTemplate"}
)

type walker struct {
	namespace string
	mounted   map[string]bool
	// next holds what the references of the present container or volume share.
	next Reference
	refs []Reference
}

func (w *walker) add(kind schema.GroupKind, name string, path Path, optional *bool, keys ...Key) {
	if name == "" {
		return
	}
	ref := w.next
	ref.Target = ID{Group: kind.Group, Kind: kind.Kind, Namespace: w.namespace, Name: name}
	if kind == PriorityClass || kind == RuntimeClass {
		ref.Target.Namespace = ""
	}
	ref.Path, ref.Optional, ref.Keys = path, ptr.Deref(optional, false), keys
	w.refs = append(w.refs, ref)
}

func (w *walker) container(c *corev1.Container, path Path) {
	for _, mount := range c.VolumeMounts {
		w.mounted[mount.Name] = true
	}
	for _, device := range c.VolumeDevices {
		w.mounted[device.Name] = true
	}
	w.next = Reference{Use: ForEnv, Container: c.Name}
	for i, from := range c.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			w.add(ConfigMap, ref.Name, path.Key("envFrom").Index(i).Key("configMapRef", "name"), ref.Optional)
		}
		if ref := from.SecretRef; ref != nil {
			w.add(Secret, ref.Name, path.Key("envFrom").Index(i).Key("secretRef", "name"), ref.Optional)
		}
	}
	for i, env := range c.Env {
		if env.ValueFrom == nil {
			continue
		}
		if ref := env.ValueFrom.ConfigMapKeyRef; ref != nil {
			at := path.Key("env").Index(i).Key("valueFrom", "configMapKeyRef")
			w.add(ConfigMap, ref.Name, at.Key("name"), ref.Optional, Key{ref.Key, at.Key("key")})
		}
		if ref := env.ValueFrom.SecretKeyRef; ref != nil {
			at := path.Key("env").Index(i).Key("valueFrom", "secretKeyRef")
			w.add(Secret, ref.Name, at.Key("name"), ref.Optional, Key{ref.Key, at.Key("key")})
		}
		if ref := env.ValueFrom.FileKeyRef; ref != nil {
			w.mounted[ref.VolumeName] = true
		}
	}
}

func (w *walker) volume(v *corev1.VolumeSource, path Path) {
	projection := func(kind schema.GroupKind, name string, at Path, field string, items []corev1.KeyToPath, optional *bool) {
		var keys []Key
		for i, item := range items {
			keys = append(keys, Key{item.Key, at.Key("items").Index(i).Key("key")})
		}
		w.add(kind, name, at.Key(field), optional, keys...)
	}
	driverSecret := func(ref *corev1.LocalObjectReference, keys ...string) {
		if ref != nil {
			w.add(Secret, ref.Name, path.Key(keys...).Key("name"), nil)
		}
	}
	switch {
	case v.ConfigMap != nil:
		projection(ConfigMap, v.ConfigMap.Name, path.Key("configMap"), "name", v.ConfigMap.Items, v.ConfigMap.Optional)
	case v.Secret != nil:
		projection(Secret, v.Secret.SecretName, path.Key("secret"), "secretName", v.Secret.Items, v.Secret.Optional)
	case v.Projected != nil:
		for i, source := range v.Projected.Sources {
			at := path.Key("projected", "sources").Index(i)
			if ref := source.ConfigMap; ref != nil {
				projection(ConfigMap, ref.Name, at.Key("configMap"), "name", ref.Items, ref.Optional)
			}
			if ref := source.Secret; ref != nil {
				projection(Secret, ref.Name, at.Key("secret"), "name", ref.Items, ref.Optional)
			}
		}
	case v.PersistentVolumeClaim != nil:
		w.add(PersistentVolumeClaim, v.PersistentVolumeClaim.ClaimName, path.Key("persistentVolumeClaim", "claimName"), nil)
	case v.CSI != nil:
		driverSecret(v.CSI.NodePublishSecretRef, "csi", "nodePublishSecretRef")
	case v.AzureFile != nil:
		w.add(Secret, v.AzureFile.SecretName, path.Key("azureFile", "secretName"), nil)
	case v.CephFS != nil:
		driverSecret(v.CephFS.SecretRef, "cephfs", "secretRef")
	case v.Cinder != nil:
		driverSecret(v.Cinder.SecretRef, "cinder", "secretRef")
	case v.FlexVolume != nil:
		driverSecret(v.FlexVolume.SecretRef, "flexVolume", "secretRef")
	case v.ISCSI != nil:
		driverSecret(v.ISCSI.SecretRef, "iscsi", "secretRef")
	case v.RBD != nil:
		driverSecret(v.RBD.SecretRef, "rbd", "secretRef")
	}
}
