package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	servermatching "k8s.io/apiserver/pkg/admission/plugin/policy/matching"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	_ "k8s.io/kubernetes/pkg/apis/apps/install" // the dispatchers convert objects through legacyscheme
	_ "k8s.io/kubernetes/pkg/apis/batch/install"
	_ "k8s.io/kubernetes/pkg/apis/core/install"
	_ "k8s.io/kubernetes/pkg/apis/node/install"
	_ "k8s.io/kubernetes/pkg/apis/scheduling/install"
	_ "k8s.io/kubernetes/pkg/apis/storage/install"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

var interfaces = admission.NewObjectInterfacesFromScheme(legacyscheme.Scheme)

// Request is a call to write one object.
type Request struct {
	Cluster *snapshot.Snapshot
	Kind    schema.GroupKind
	// Object is of the kind's type in version v1, and so is Old, which is nil for a new one.
	Object, Old metav1.Object
	// For is the kind whose controller sends it, or "" for whoever applies.
	For string
	// Cut is set for a pod made from a snapshot's cut-down template.
	Cut bool
	// DryRunOn, if not nil, is the cluster on which the server accepted the object from whoever applies.
	DryRunOn *snapshot.Snapshot

	dry bool
}

// OfPod is the call by which a pod's controller creates it.
func OfPod(snap *snapshot.Snapshot, pod *corev1.Pod) Request {
	r := Request{Cluster: snap, Kind: manifest.Pod, Object: pod}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		r.For = owner.Kind
	}
	return r
}

// Rehearsed is the request as its dry run made it. With none it has no cluster, and meets no policy.
func (r Request) Rehearsed() Request {
	r.Cluster, r.For, r.dry = r.DryRunOn, "", true
	return r
}

// attributes hold copies of the objects, in their internal version.
func (r Request) attributes() admission.Attributes {
	internal := func(o metav1.Object) runtime.Object {
		converted, err := legacyscheme.Scheme.ConvertToVersion(o.(runtime.Object), runtime.InternalGroupVersioner)
		// Conversions between a type's own versions cannot fail.
		utilruntime.Must(err)
		return converted
	}
	object := internal(r.Object)
	o := object.(metav1.Object)
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil && r.Kind == manifest.Pod {
		o.SetGenerateName(owner.Name + "-")
		o.SetName(cmp.Or(o.GetLabels()[appsv1.StatefulSetPodNameLabel], owner.Name+"-x7k2p"))
	}
	var old runtime.Object
	operation, options := admission.Create, runtime.Object(&metav1.CreateOptions{})
	if r.Old != nil {
		old, operation, options = internal(r.Old), admission.Update, &metav1.UpdateOptions{}
	}
	version := r.Kind.WithVersion("v1")
	resource, _ := meta.UnsafeGuessKindToResource(version)
	return admission.NewAttributesRecord(object, old, version, o.GetNamespace(), o.GetName(), resource, "", operation, options, r.dry, r.sender())
}

// namespace reports too whether it has all its annotations, as one that was read with the parameters does.
func (r Request) namespace() (ns *corev1.Namespace, whole bool) {
	ns = r.Cluster.NamespaceNamed(r.Object.GetNamespace())
	for _, o := range r.Cluster.Parameters {
		if o.GetName() == ns.Name && o.GroupVersionKind().GroupKind() == manifest.Namespace {
			ns, whole = new(*ns), true
			ns.Annotations = o.GetAnnotations()
		}
	}
	return ns, whole
}

// matcher needs no client, since the namespace is always found.
func (r Request) matcher() *servermatching.Matcher {
	ns, _ := r.namespace()
	return servermatching.NewMatcher(corelisters.NewNamespaceLister(store(ns)), nil)
}

func store[T runtime.Object](objects ...T) cache.Indexer {
	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	for _, o := range objects {
		// An indexer refuses only objects with no metadata.
		utilruntime.Must(indexer.Add(o))
	}
	return indexer
}

// match is a policy with those of its bindings that match a request.
type match[P, B runtime.Object, E generic.Evaluator] struct {
	generic.PolicyHook[P, B, E]
	name, text string
	// key is the same wherever the policy must treat one object alike.
	key string
	// lacking is something that it reads and berth does not have, or "".
	lacking string
}

func (m match[P, B, E]) in(others []match[P, B, E]) bool {
	return slices.ContainsFunc(others, func(other match[P, B, E]) bool { return other.key == m.key })
}

// matching returns, by name, the policies that are bound to the request.
func matching[E generic.Evaluator, P, B runtime.Object](r Request, policies []P, bindings []B,
	ofPolicy func(P) generic.PolicyAccessor, ofBinding func(B) generic.BindingAccessor,
) (found []match[P, B, E]) {
	if len(bindings) == 0 {
		return nil
	}
	sent, matcher := r.attributes(), generic.NewPolicyMatcher(r.matcher())
	for _, p := range policies {
		policy := ofPolicy(p)
		// A selector that does not parse is for the checks to report.
		if matches, _, _, _ := matcher.DefinitionMatches(sent, interfaces, policy); !matches {
			continue
		}
		m := match[P, B, E]{name: policy.GetName(), text: specOf(p)}
		m.Policy, m.key, m.lacking = p, m.name+m.text+r.surroundings(m.text), r.lacking(m.text)
		for _, b := range bindings {
			if ofBinding(b).GetPolicyName().Name != m.name {
				continue
			}
			if matches, _ := matcher.BindingMatches(sent, interfaces, ofBinding(b)); !matches {
				continue
			}
			m.Bindings, m.key = append(m.Bindings, b), m.key+specOf(b)
			if kind := policy.GetParamKind(); kind != nil {
				known := r.parameters(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).GroupKind())
				m.ParamInformer, m.ParamScope = known, known.scope
				params, _ := generic.CollectParams(kind, known, known.scope, ofBinding(b).GetParamRef(), sent.GetNamespace(), nil, nil)
				if m.key += contentOf(params); len(params) == 0 {
					m.lacking = "its parameters, of kind " + kind.Kind
				}
			}
		}
		if len(m.Bindings) > 0 {
			found = append(found, m)
		}
	}
	slices.SortFunc(found, func(a, b match[P, B, E]) int { return cmp.Compare(a.name, b.name) })
	return found
}

// specOf takes a policy or a binding.
func specOf(o runtime.Object) string {
	// An API object always encodes.
	text, _ := json.Marshal(reflect.ValueOf(o).Elem().FieldByName("Spec").Interface())
	return string(text)
}

// contentOf leaves out the metadata, in which a manifest differs from its live object.
func contentOf(params []runtime.Object) string {
	var fields []string
	for _, o := range params {
		for key, value := range o.(*unstructured.Unstructured).Object {
			if key != "metadata" && key != "status" {
				fields = append(fields, fmt.Sprint(key, value))
			}
		}
	}
	slices.Sort(fields)
	return fmt.Sprint(fields)
}

var (
	asksAuthorizer   = regexp.MustCompile(`\bauthorizer\.`)
	readsAnnotations = regexp.MustCompile(`namespaceObject\.\??metadata\.\??annotations`)
	readsAccount     = regexp.MustCompile(`imagePullSecrets|kube-api-access|serviceAccountToken`)
	readsCutFields   = regexp.MustCompile(`Probe|\benv\b|\bcommand\b|\bargs\b|lifecycle|volume|annotations|imagePull|readOnlyRoot|dns|hostAliases`)
)

// surroundings returns what a policy's expressions name beside the object and the parameters.
func (r Request) surroundings(policy string) string {
	var read []any
	ns, _ := r.namespace()
	if strings.Contains(policy, "namespaceObject") {
		if read = append(read, ns.Labels); strings.Contains(policy, "annotations") {
			read = append(read, ns.Annotations)
		}
	}
	if strings.Contains(policy, "userInfo") || asksAuthorizer.MatchString(policy) {
		read = append(read, r.For)
	}
	if strings.Contains(policy, "dryRun") {
		read = append(read, r.dry)
	}
	return fmt.Sprint(read)
}

// lacking returns something that a policy's expressions name and the request does not have.
func (r Request) lacking(policy string) string {
	_, wholeNamespace := r.namespace()
	switch {
	case strings.Contains(policy, "userInfo") && r.account() == "":
		return "who sends the request"
	case controllers[r.For] == "" && asksAuthorizer.MatchString(policy) && r.DryRunOn != nil:
		return "the rights of whoever sends the request"
	case r.Old != nil && strings.Contains(policy, "oldObject"):
		return "the object as it is now, which a snapshot cuts down"
	case !wholeNamespace && readsAnnotations.MatchString(policy):
		return "the namespace's annotations"
	case r.Kind == manifest.Pod && !r.Cluster.KnownIn(snapshot.ServiceAccount, r.Object.GetNamespace()) && readsAccount.MatchString(policy):
		return "what the pod gets from its ServiceAccount"
	case r.Cut && readsCutFields.MatchString(policy):
		return "fields of the pod that a snapshot leaves out"
	}
	return ""
}

// parameters stands in for the informer of a policy's parameters. The dispatchers
// ask it only for its lister, and whether it has synced.
type parameters struct {
	cache.SharedIndexInformer
	objects cache.Indexer
	scope   meta.RESTScope
}

func (r Request) parameters(kind schema.GroupKind) parameters {
	p := parameters{scope: meta.RESTScopeNamespace}
	var objects []runtime.Object
	for _, o := range r.Cluster.Parameters {
		if o.GroupVersionKind().GroupKind() != kind {
			continue
		}
		if objects = append(objects, o); o.GetNamespace() == "" {
			p.scope = meta.RESTScopeRoot
		}
	}
	p.objects = store(objects...)
	return p
}

func (p parameters) Informer() cache.SharedIndexInformer { return p }
func (p parameters) HasSynced() bool                     { return true }
func (p parameters) Lister() cache.GenericLister {
	return cache.NewGenericLister(p.objects, schema.GroupResource{})
}
