package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/manifest"
)

const pageSize = 500

// Get reads one object, in another version if that one is not served. It
// returns nil, and no error, if the object does not exist.
func (c *Client) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	resource, err := c.AnyVersion(kind)
	if err != nil {
		return nil, err
	}
	live, err := c.in(resource, namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// Reread is Get for the object that like names.
func (c *Client) Reread(ctx context.Context, like *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return c.Get(ctx, like.GroupVersionKind(), like.GetNamespace(), like.GetName())
}

// List reads every page of a list. The empty namespace means all of them.
func (c *Client) List(ctx context.Context, resource Resource, namespace string, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	items, version, err := paged[unstructured.Unstructured](ctx, options, func(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
		return c.page(ctx, resource, namespace, options)
	})
	all := &unstructured.UnstructuredList{Items: items}
	all.SetResourceVersion(version)
	return all, err
}

// page decodes the answer once. The dynamic client takes three times as long over it.
func (c *Client) page(ctx context.Context, resource Resource, namespace string, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	resource.Namespaced = resource.Namespaced && namespace != ""
	answer := c.collection(http.MethodGet, resource, namespace).SetHeader("Accept", runtime.ContentTypeJSON).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Do(ctx)
	if err := answer.Error(); err != nil {
		return nil, err
	}
	data, _ := answer.Raw()
	page := &unstructured.UnstructuredList{}
	if err := utiljson.Unmarshal(data, &page.Object); err != nil {
		return nil, err
	}
	items, _ := page.Object["items"].([]any)
	delete(page.Object, "items")
	// An answer that is no list must not pass for an empty one.
	if page.GetKind() == "" || page.GetKind() == "Status" {
		return nil, fmt.Errorf("the server's answer is no list of %s", resource.Resource)
	}
	for _, content := range items {
		item := unstructured.Unstructured{}
		// The items of a built-in kind leave their type to the list.
		if item.Object, _ = content.(map[string]any); item.GetKind() == "" && item.GetAPIVersion() == "" {
			item.SetKind(strings.TrimSuffix(page.GetKind(), "List"))
			item.SetAPIVersion(page.GetAPIVersion())
		}
		page.Items = append(page.Items, item)
	}
	return page, nil
}

// ListMetadata is List without the objects' content.
func (c *Client) ListMetadata(ctx context.Context, resource schema.GroupVersionResource, namespace string, options metav1.ListOptions) ([]metav1.PartialObjectMetadata, error) {
	items, _, err := paged[metav1.PartialObjectMetadata](ctx, options, c.Metadata.Resource(resource).Namespace(namespace).List)
	return items, err
}

// Pods reads every page of a list of pods.
func (c *Client) Pods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error) {
	pods, _, err := paged[corev1.Pod](ctx, options, c.Typed.CoreV1().Pods(namespace).List)
	return pods, err
}

// Named selects the one object of that name.
func Named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// paged returns the items, of type T, and the resourceVersion of a whole list.
func paged[T any, List runtime.Object](ctx context.Context, options metav1.ListOptions, read func(context.Context, metav1.ListOptions) (List, error)) ([]T, string, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return read(ctx, options)
	})
	pages.PageSize = pageSize
	list, _, err := pages.List(ctx, options)
	if err != nil {
		return nil, "", withCause(ctx, err)
	}
	items := make([]T, 0, meta.LenList(list))
	err = meta.EachListItem(list, func(item runtime.Object) error {
		items = append(items, *any(item).(*T))
		return nil
	})
	return items, list.(metav1.ListInterface).GetResourceVersion(), err
}

func isExpired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// Delete removes exactly the version of the object that the caller has judged.
// Only package remove may call it. A conflict means that the
// object has changed since. One that is already gone is no error.
func (c *Client) Delete(ctx context.Context, live *unstructured.Unstructured, propagation metav1.DeletionPropagation) error {
	resource, err := c.AnyVersion(live.GroupVersionKind())
	if err != nil {
		return err
	}
	err = c.in(resource, live.GetNamespace()).Delete(ctx, live.GetName(), metav1.DeleteOptions{ //nolint:forbidigo // for package remove
		Preconditions:     &metav1.Preconditions{UID: ptr.To(live.GetUID()), ResourceVersion: ptr.To(live.GetResourceVersion())},
		PropagationPolicy: &propagation,
	})
	if !apierrors.IsNotFound(err) {
		return err
	}
	// A version that its CRD has stopped serving gives the same answer as an object that is gone.
	if manifest.IsBuiltIn(live.GroupVersionKind().GroupKind()) {
		return nil
	}
	if err := c.Refresh(ctx); err != nil {
		return err
	}
	if now, err := c.AnyVersion(live.GroupVersionKind()); err == nil && now != resource {
		return c.Delete(ctx, live, propagation) //nolint:forbidigo // for package remove
	}
	return nil
}

// TryDelete asks in a dry run whether the object may be deleted. The options go
// in the query, where the transport can see that it is one.
func (c *Client) TryDelete(ctx context.Context, live *unstructured.Unstructured) error {
	resource, err := c.AnyVersion(live.GroupVersionKind())
	if err != nil {
		return err
	}
	err = c.request(http.MethodDelete, resource, live).Param("dryRun", metav1.DryRunAll).Do(ctx).Error() //nolint:forbidigo // a dry run
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// TryCreate asks in a dry run whether the object would be accepted as a new
// one. The server validates before it finds that the name is taken.
func (c *Client) TryCreate(ctx context.Context, desired *unstructured.Unstructured) error {
	if _, err := c.DryRunCreate(ctx, desired); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// DryRunCreate returns what the server would store of a new object.
func (c *Client) DryRunCreate(ctx context.Context, desired *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	resource, err := c.Resource(desired.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return c.in(resource, desired.GetNamespace()).Create(ctx, desired, metav1.CreateOptions{
		DryRun: dryRun(true), FieldManager: FieldManager, FieldValidation: metav1.FieldValidationStrict,
	})
}

// Unmark removes labels and annotations from an object, whoever set them.
func (c *Client) Unmark(ctx context.Context, live *unstructured.Unstructured, labels, annotations []string) (*unstructured.Unstructured, error) {
	var patch struct {
		Metadata struct {
			UID         types.UID          `json:"uid"`
			Labels      map[string]*string `json:"labels,omitempty"`
			Annotations map[string]*string `json:"annotations,omitempty"`
		} `json:"metadata"`
	}
	patch.Metadata.UID, patch.Metadata.Labels, patch.Metadata.Annotations = live.GetUID(), nulls(labels), nulls(annotations)
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return c.patch(ctx, live, types.MergePatchType, body, metav1.PatchOptions{})
}

// nulls is the part of a merge patch that removes the keys.
func nulls(keys []string) map[string]*string {
	removed := map[string]*string{}
	for _, key := range keys {
		removed[key] = nil
	}
	return removed
}

// patch sends a patch, under berth's field manager, to the object that target names.
func (c *Client) patch(ctx context.Context, target *unstructured.Unstructured, kind types.PatchType, body []byte, options metav1.PatchOptions) (*unstructured.Unstructured, error) {
	request, err := c.patchRequest(target, kind, body, options)
	if err != nil {
		return nil, err
	}
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	// The dynamic client would parse the answer three times. Its error has been seen to.
	answer, _ := result.Raw()
	patched := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(answer, &patched.Object); err != nil || patched.GetKind() == "" {
		return nil, errors.Join(errors.New("the server's answer is not an object"), err)
	}
	return patched, nil
}

func (c *Client) patchRequest(target *unstructured.Unstructured, kind types.PatchType, body []byte, options metav1.PatchOptions) (*rest.Request, error) {
	resource, err := c.Resource(target.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	options.FieldManager = FieldManager
	return c.request(http.MethodPatch, resource, target).SetHeader("Content-Type", string(kind)).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Body(body), nil
}

// request addresses the object that target names. It asks for protobuf where the kind has it.
func (c *Client) request(method string, resource Resource, target *unstructured.Unstructured) *rest.Request {
	return c.collection(method, resource, target.GetNamespace()).Name(target.GetName())
}

func (c *Client) collection(method string, resource Resource, namespace string) *rest.Request {
	prefix := "/apis/" + resource.Group
	if resource.Group == "" {
		prefix = "/api"
	}
	return c.Typed.CoreV1().RESTClient().Verb(method).AbsPath(prefix, resource.Version).
		NamespaceIfScoped(namespace, resource.Namespaced).Resource(resource.Resource)
}

func dryRun(on bool) []string {
	if on {
		return []string{metav1.DryRunAll}
	}
	return nil
}
