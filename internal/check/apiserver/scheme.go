package apiserver

import (
	"sync"

	apiextensionsinstall "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/install"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationinstall "k8s.io/kube-aggregator/pkg/apis/apiregistration/install"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	// The strategies find their types, defaults and conversions in legacyscheme.
	_ "k8s.io/kubernetes/pkg/apis/admissionregistration/install"
	_ "k8s.io/kubernetes/pkg/apis/apiserverinternal/install"
	_ "k8s.io/kubernetes/pkg/apis/apps/install"
	_ "k8s.io/kubernetes/pkg/apis/authentication/install"
	_ "k8s.io/kubernetes/pkg/apis/authorization/install"
	_ "k8s.io/kubernetes/pkg/apis/autoscaling/install"
	_ "k8s.io/kubernetes/pkg/apis/batch/install"
	_ "k8s.io/kubernetes/pkg/apis/certificates/install"
	_ "k8s.io/kubernetes/pkg/apis/coordination/install"
	_ "k8s.io/kubernetes/pkg/apis/core/install"
	_ "k8s.io/kubernetes/pkg/apis/discovery/install"
	_ "k8s.io/kubernetes/pkg/apis/events/install"
	_ "k8s.io/kubernetes/pkg/apis/extensions/install"
	_ "k8s.io/kubernetes/pkg/apis/flowcontrol/install"
	_ "k8s.io/kubernetes/pkg/apis/lifecycle/install"
	_ "k8s.io/kubernetes/pkg/apis/networking/install"
	_ "k8s.io/kubernetes/pkg/apis/node/install"
	_ "k8s.io/kubernetes/pkg/apis/policy/install"
	_ "k8s.io/kubernetes/pkg/apis/rbac/install"
	_ "k8s.io/kubernetes/pkg/apis/resource/install"
	_ "k8s.io/kubernetes/pkg/apis/scheduling/install"
	_ "k8s.io/kubernetes/pkg/apis/storage/install"
	_ "k8s.io/kubernetes/pkg/apis/storagemigration/install"

	"github.com/berth-k8s/berth/internal/manifest"
)

// extensionScheme holds the two groups that the API server delegates.
var extensionScheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	apiextensionsinstall.Install(scheme)
	apiregistrationinstall.Install(scheme)
	return scheme
})

func schemeFor(group string) *runtime.Scheme {
	if group == manifest.CRD.Group || group == manifest.APIService.Group {
		return extensionScheme()
	}
	return legacyscheme.Scheme
}

// New returns an empty object of a built-in kind's Go type.
func New(kind schema.GroupVersionKind) (runtime.Object, error) {
	return schemeFor(kind.Group).New(kind)
}

// Default fills in the server's defaults.
func Default(kind schema.GroupVersionKind, typed runtime.Object) {
	schemeFor(kind.Group).Default(typed)
}

// Convert returns a defaulted object as it comes back from the server's internal type.
func Convert(kind schema.GroupVersionKind, typed runtime.Object) (runtime.Object, error) {
	internal, err := toInternal(kind, typed)
	if err != nil {
		return nil, err
	}
	return schemeFor(kind.Group).ConvertToVersion(internal, kind.GroupVersion())
}
