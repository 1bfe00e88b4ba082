package apiserver

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/apis/batch"
	"k8s.io/kubernetes/pkg/apis/core"
	corehelpers "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/capabilities"

	"github.com/berth-k8s/berth/internal/manifest"
)

// Nearly every cluster runs with --allow-privileged, which upstream keeps in a global.
func init() { capabilities.Initialize(capabilities.Capabilities{AllowPrivileged: true}) }

// placeholderUID is fixed so that the same input always gives the same messages.
const placeholderUID types.UID = "00000000-0000-0000-0000-000000000000"

// quiet is a context in which upstream logs nothing, and in which no strategy
// asks an authorizer.
var quiet = request.WithUser(klog.NewContext(context.Background(), klog.Logger{}),
	&user.DefaultInfo{Name: "berth", Groups: []string{user.SystemPrivilegedGroup}})

// Creation is the outcome of a request to create an object.
type Creation struct {
	ctx      context.Context
	strategy rest.RESTCreateStrategy
	// Object is of the server's internal type.
	Object runtime.Object
	Errors field.ErrorList
}

// Create does to a defaulted object what Store.create does, short of storing
// it. The object loses the fields of features that are off.
func Create(kind schema.GroupVersionKind, typed runtime.Object, namespace string) (Creation, error) {
	internal, err := toInternal(kind, typed)
	if err != nil {
		return Creation{}, err
	}
	var creator rest.RESTCreateStrategy = strategyFor(kind.GroupKind())
	if declarative, ok := creator.(rest.DeclarativeValidationStrategy); ok {
		creator = uncopied{creator, declarative, kind.GroupVersion()}
	}
	return createInternal(creator, kind, internal, namespace), nil
}

func createInternal(strategy rest.RESTCreateStrategy, kind schema.GroupVersionKind, object runtime.Object, namespace string) Creation {
	c := Creation{strategy: strategy, Object: object}
	c.ctx = prepare(strategy, kind, object, namespace, placeholderUID)
	if c.Errors = beginCreate(object); len(c.Errors) > 0 {
		return c
	}
	strategy.PrepareForCreate(c.ctx, object)
	c.Errors = rest.ValidateCreate(c.ctx, object, strategy)
	return c
}

// CreatePod is Create for a pod that was made from a valid template. It leaves
// out declarative validation, which treats a pod and a template alike.
func CreatePod(pod *corev1.Pod) (*core.Pod, field.ErrorList) {
	corehelpers.SetObjectDefaults_Pod(pod)
	internal := &core.Pod{}
	if err := corehelpers.Convert_v1_Pod_To_core_Pod(pod, internal, nil); err != nil {
		return internal, field.ErrorList{field.InternalError(field.NewPath("spec"), err)}
	}
	strategy := strategyFor(manifest.Pod)
	beginCreate(internal)
	strategy.PrepareForCreate(quiet, internal)
	return internal, strategy.Validate(quiet, internal)
}

// beginCreate does what admission and the storage layer do to an object before its strategy sees it.
func beginCreate(object runtime.Object) field.ErrorList {
	switch object := object.(type) {
	case *core.Service:
		return allocate(object)
	case *core.Pod:
		if _, mirror := object.Annotations[core.MirrorPodAnnotationKey]; !mirror && object.Spec.ServiceAccountName == "" {
			object.Spec.ServiceAccountName, object.Spec.DeprecatedServiceAccount = "default", "default" //nolint:staticcheck // The server sets both.
		}
	case *batch.Job:
		return checkSuccessPolicy(&object.Spec, field.NewPath("spec"))
	case *batch.CronJob:
		return checkSuccessPolicy(&object.Spec.JobTemplate.Spec, field.NewPath("spec", "jobTemplate", "spec"))
	}
	return nil
}

// checkSuccessPolicy names a fault on which the server's validation panics.
func checkSuccessPolicy(spec *batch.JobSpec, path *field.Path) field.ErrorList {
	if spec.SuccessPolicy != nil && spec.Completions == nil && spec.CompletionMode != nil && *spec.CompletionMode == batch.IndexedCompletion {
		return field.ErrorList{field.Required(path.Child("completions"), "when completion mode is Indexed")}
	}
	return nil
}

// Warnings may be called only on a valid object, as the server does.
func (c Creation) Warnings() []string { return c.strategy.WarningsOnCreate(c.ctx, c.Object) }

// toInternal shares memory with typed, since a copy would cost a seventh of a check.
func toInternal(kind schema.GroupVersionKind, typed runtime.Object) (runtime.Object, error) {
	if kind.GroupKind() == manifest.Pod {
		// Its strategy rewrites the selectors that are to be checked as written.
		typed = typed.DeepCopyObject()
	}
	internal, err := schemeFor(kind.Group).UnsafeConvertToVersion(typed, runtime.InternalGroupVersioner)
	if err != nil {
		return nil, fmt.Errorf("the API server cannot convert this object: %w", err)
	}
	return internal, nil
}

// prepare fills in the metadata that the server sets, and returns the context
// of the request. That names the version, without which declarative validation does not run.
func prepare(strategy rest.NamespaceScopedStrategy, kind schema.GroupVersionKind, object runtime.Object, namespace string, uid types.UID) context.Context {
	if !strategy.NamespaceScoped() {
		namespace = metav1.NamespaceNone
	}
	meta := object.(metav1.Object)
	rest.WipeObjectMetaSystemFields(meta)
	meta.SetManagedFields(nil)
	meta.SetNamespace(namespace)
	meta.SetUID(uid)
	meta.SetCreationTimestamp(metav1.Unix(1, 0))
	if prefix := meta.GetGenerateName(); prefix != "" && meta.GetName() == "" {
		meta.SetName(prefix[:min(len(prefix), names.MaxGeneratedNameLength)] + "xxxxx")
	}
	return request.WithRequestInfo(request.WithNamespace(quiet, namespace), &request.RequestInfo{
		IsResourceRequest: true, Verb: "patch", APIGroup: kind.Group, APIVersion: kind.Version,
		Namespace: namespace, Name: meta.GetName(),
	})
}
