package chart

import (
	"cmp"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
		capabilities.APIVersions = slices.Concat(capabilities.APIVersions, target.APIVersions)
		return capabilities, nil
	}
	// Helm installs crds/ before it asks the cluster what it serves.
	capabilities.APIVersions = slices.Clone(target.APIVersions)
	for _, crd := range crds {
		capabilities.APIVersions = append(capabilities.APIVersions, servedBy(crd)...)
	}
	slices.Sort(capabilities.APIVersions)
	capabilities.APIVersions = slices.Compact(capabilities.APIVersions)
	return capabilities, nil
}

func servedBy(crd *manifest.Object) []string {
	kind, ok := crd.DefinedKind()
	if !ok {
		return nil
	}
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := field.([]any)
	var served []string
	for _, entry := range versions {
		if version, _ := entry.(map[string]any); version["served"] == true {
			groupVersion := fmt.Sprintf("%s/%v", kind.Group, version["name"])
			served = append(served, groupVersion, groupVersion+"/"+kind.Kind)
		}
	}
	return served
}
