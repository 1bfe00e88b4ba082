package chart

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/install"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	apiregistration "k8s.io/kube-aggregator/pkg/apis/apiregistration/install"

	"github.com/berth-k8s/berth/internal/manifest"
)

// defaultKubeVersion is that of the Kubernetes libraries that berth is built with.
const defaultKubeVersion = "v1.37.0"

// Validate returns an error if no chart can be rendered for the target.
func (t Target) Validate() error {
	_, err := t.kubeVersion()
	return err
}

func (t Target) kubeVersion() (*common.KubeVersion, error) {
	version, err := common.ParseKubeVersion(cmp.Or(t.KubeVersion, defaultKubeVersion))
	if err != nil {
		return nil, fmt.Errorf("%q is not a Kubernetes version", t.KubeVersion)
	}
	return version, nil
}

// capabilitiesOf builds what templates know as .Capabilities.
func capabilitiesOf(target Target, crds []*manifest.Object) (*common.Capabilities, error) {
	version, err := target.kubeVersion()
	if err != nil {
		return nil, err
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	if target.Config == nil {
		minor, _ := strconv.Atoi(strings.TrimSuffix(version.Minor, "+"))
		capabilities.APIVersions = slices.Concat(servedByDefault(minor), target.APIVersions)
		return capabilities, nil
	}
	// Helm installs crds/ before it asks the cluster what it serves.
	served := sets.New(target.APIVersions...)
	for _, crd := range slices.Concat(crds, target.Provided) {
		served.Insert(servedBy(crd)...)
	}
	capabilities.APIVersions = sets.List(served)
	return capabilities, nil
}

// firstBetaOff is the release from which a new beta API is off unless the cluster turns it on.
const firstBetaOff = 24

// servedByDefault returns what discovery lists on a server of that minor version.
// Helm's own list has no kinds, lacks APIService, and has APIs that are long gone.
func servedByDefault(minor int) []string {
	served := sets.New[string]()
	for kind, goType := range apiTypes() {
		object, isResource := reflect.New(goType).Interface().(metav1.Object)
		if !isResource || strings.Contains(kind.Version, "alpha") || kind.Version == runtime.APIVersionInternal {
			continue
		}
		introduced, removed := 0, math.MaxInt
		if dated, ok := object.(interface{ APILifecycleIntroduced() (int, int) }); ok {
			_, introduced = dated.APILifecycleIntroduced()
		}
		if dated, ok := object.(interface{ APILifecycleRemoved() (int, int) }); ok {
			_, removed = dated.APILifecycleRemoved()
		}
		isOn := !strings.Contains(kind.Version, "beta") || introduced < firstBetaOff && removed != math.MaxInt
		if isOn && introduced <= minor && minor < removed {
			served.Insert(kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	return sets.List(served)
}

var apiTypes = sync.OnceValue(func() map[schema.GroupVersionKind]reflect.Type {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientscheme.AddToScheme(scheme))
	apiextensions.Install(scheme)
	apiregistration.Install(scheme)
	return scheme.AllKnownTypes()
})

func servedBy(crd *manifest.Object) []string {
	kind, ok := crd.DefinedKind()
	if !ok {
		return nil
	}
	versions, _ := manifest.PathOf("spec", "versions").In(crd.Object).([]any)
	var served []string
	for _, entry := range versions {
		if version, _ := entry.(map[string]any); version["served"] == true {
			groupVersion := fmt.Sprintf("%s/%v", kind.Group, version["name"])
			served = append(served, groupVersion, groupVersion+"/"+kind.Kind)
		}
	}
	return served
}
