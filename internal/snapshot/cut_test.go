package snapshot

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// sensitive matches the paths of the fields in which people put secrets.
var sensitive = regexp.MustCompile(`\.(Annotations|ManagedFields|Command|Args|Exec|HTTPGet|Lifecycle|Env\.Value$|` +
	`GMSACredentialSpec|GitRepo|FlexVolume|VolumeAttributes$|VolumeHandle|MountOptions|Parameters|ClientConfig|` +
	`MatchConditions|Metrics|CurrentMetrics|Message|AttachmentMetadata|InlineVolumeSpec|StringData|Data)\b`)

// fillIn sets every string that can be reached to its own path between markers.
func fillIn(v reflect.Value, path string) {
	if strings.Count(path, ".") > 14 || strings.HasSuffix(path, ".Schema") || !v.CanSet() {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString("«" + path + "»")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillIn(v.Elem(), path)
	case reflect.Slice:
		if v.Type().Elem().Kind() != reflect.Uint8 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fillIn(v.Index(0), path)
		}
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fillIn(key, path)
		fillIn(value, path)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		for i := range v.NumField() {
			fillIn(v.Field(i), path+"."+v.Type().Field(i).Name)
		}
	}
}

func TestNoSensitiveFieldSurvives(t *testing.T) {
	b := NewBuilder()
	for _, sh := range shelves {
		o := sh.empty()
		fillIn(reflect.ValueOf(o).Elem(), string(sh.Kind))
		if revision, ok := o.(*appsv1.ControllerRevision); ok {
			var template corev1.PodTemplateSpec
			fillIn(reflect.ValueOf(&template).Elem(), "ControllerRevision")
			revision.Data = runtime.RawExtension{Raw: fmt.Appendf(nil, `{"spec":{"template":%s}}`, must(json.Marshal(&template)))}
		}
		must(0, b.add(sh, o))
	}
	for _, o := range []runtime.Object{&corev1.Secret{}, &corev1.ConfigMap{}} {
		fillIn(reflect.ValueOf(o).Elem(), "Whole")
		must(0, b.Add(o))
	}
	text := unzipped(stored(b.Finish()))
	for _, kept := range regexp.MustCompile(`«(.*?)»`).FindAllStringSubmatch(text, -1) {
		// A policy's conditions and messages are its rules, which a forecast evaluates.
		if sensitive.MatchString(kept[1]) && !strings.Contains(kept[1], "AdmissionPolicy.Spec.") {
			t.Errorf("%s is kept", kept[1])
		}
	}
	for _, needed := range []string{"Pod.Spec.NodeSelector", "ControllerRevision.Spec.Tolerations.Key", "Whole.ObjectMeta.Name"} {
		if !strings.Contains(text, needed) {
			t.Errorf("%s is dropped", needed)
		}
	}
}

func TestReplicasShareMemoryButKeepTheirNodes(t *testing.T) {
	pod := func(name, image string) *corev1.Pod {
		p := &corev1.Pod{Spec: corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Name: "c", Image: image}}}}
		p.Name, p.Spec.Volumes = name, []corev1.Volume{{Name: tokenVolumePrefix + name}}
		p.Spec.Volumes[0].Projected = &corev1.ProjectedVolumeSource{}
		return p
	}
	pods := must(FromObjects(pod("a", "web:1"), pod("b", "web:1"), pod("c", "web:2"))).Pods
	if &pods[0].Spec.Containers[0] != &pods[1].Spec.Containers[0] {
		t.Error("two replicas have a spec each")
	}
	if pods[1].Spec.NodeName != "b" || pods[2].Spec.Containers[0].Image != "web:2" {
		t.Errorf("sharing changed a pod: %v", pods)
	}
}

func TestOnlyASidecarsSizesAreKept(t *testing.T) {
	sizes := map[string]string{"sidecar.istio.io/proxyCPU": "500m", "config.linkerd.io/proxy-memory-request": "1Gi", "vault.hashicorp.com/agent-requests-mem": "64Mi"}
	all := map[string]string{
		"vault.hashicorp.com/agent-inject-template-memcached": "12345", "vault.hashicorp.com/agent-inject-template-memory": "password=open",
		"ad.datadoghq.com/proxy-cpu.instances": `[{"password": "open"}]`,
	}
	maps.Copy(all, sizes)
	if kept := KeptAnnotations(all); !maps.Equal(kept, sizes) {
		t.Errorf("kept %v", kept)
	}
}
