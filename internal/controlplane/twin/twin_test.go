package twin_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func TestTwin(t *testing.T) {
	c := sandboxtest.New(t, sandboxtest.Options{Snapshot: "testdata/cluster.yaml"})
	checkAtRest(t, c)
	checkOtherKinds(t, c)
	checkUnchangedManifest(t, c)
	checkRehearsal(t, c)
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// checkAtRest wants the controllers to have looked, and to have changed nothing.
func checkAtRest(t *testing.T, c *sandboxtest.Cluster) {
	ctx, apps := t.Context(), c.Client.AppsV1()
	sandboxtest.Eventually(t, func() error {
		web, err := apps.Deployments("shop").Get(ctx, "web", metav1.GetOptions{})
		if err == nil && (web.Status.ObservedGeneration < 2 || web.Status.UpdatedReplicas != 1 || web.Status.AvailableReplicas != 1) {
			return fmt.Errorf("web: %+v", web.Status)
		}
		return err
	})
	sandboxtest.Eventually(t, func() error {
		db, err := apps.StatefulSets("shop").Get(ctx, "db", metav1.GetOptions{})
		if err == nil && (db.Status.ObservedGeneration < 1 || db.Status.UpdateRevision != "db-abc") {
			return fmt.Errorf("db: %+v", db.Status)
		}
		return err
	})
	pods := must[*corev1.PodList](t)(c.Client.CoreV1().Pods("shop").List(ctx, metav1.ListOptions{})).Items
	if len(pods) != 2 || pods[0].UID != "db-pod" || pods[1].UID != "web-pod" {
		t.Fatalf("the pods were replaced: %v", pods)
	}
	if db := pods[0].Status.ContainerStatuses[0]; db.Ready || db.RestartCount != 9 {
		t.Errorf("the crash loop was cured: %+v", db)
	}
}

func checkOtherKinds(t *testing.T, c *sandboxtest.Cluster) {
	ctx, core := t.Context(), c.Client.CoreV1()
	nodes := must[*corev1.NodeList](t)(core.Nodes().List(ctx, metav1.ListOptions{})).Items
	if len(nodes) != 2 || nodes[0].Status.Allocatable.Cpu().Value() != 64 || nodes[1].Status.Conditions[0].Status != corev1.ConditionUnknown {
		t.Errorf("nodes: %v", nodes)
	}
	if service := must[*corev1.Service](t)(core.Services("shop").Get(ctx, "web", metav1.GetOptions{})); service.Spec.ClusterIP != "127.96.0.2" {
		t.Errorf("cluster IP = %q", service.Spec.ClusterIP)
	}
	repairs := must[*corev1.EventList](t)(core.Events("shop").List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Service"}))
	if len(repairs.Items) > 0 {
		t.Errorf("the Service needed repair: %v", repairs.Items)
	}
	sandboxtest.Eventually(t, func() error {
		databases := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "databases"}
		_, err := c.Dynamic.Resource(databases).List(ctx, metav1.ListOptions{})
		return err
	})
}

// checkUnchangedManifest applies what the snapshot was cut from, and wants no new
// generation. The second time, the fields have other owners.
func checkUnchangedManifest(t *testing.T, c *sandboxtest.Cluster) {
	ctx, deployments := t.Context(), c.Client.AppsV1().Deployments("shop")
	const manifest = `{apiVersion: apps/v1, kind: Deployment, spec: {
  selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {
    serviceAccountName: web, nodeSelector: {topology.kubernetes.io/zone: east}, volumes: [{name: info, downwardAPI: {}}],
    containers: [{name: app, image: "web:1", env: [{name: MODE, value: new}], envFrom: [{secretRef: {name: keys}}]}]}}}}`
	before := must[*appsv1.Deployment](t)(deployments.Get(ctx, "web", metav1.GetOptions{}))
	for range 2 {
		after := must[*appsv1.Deployment](t)(deployments.Patch(ctx, "web", types.ApplyPatchType, []byte(manifest), metav1.PatchOptions{FieldManager: "kubectl"}))
		if after.Generation != before.Generation {
			t.Errorf("the spec changed: %s", cmp.Diff(before.Spec, after.Spec))
		}
	}
}

// checkRehearsal applies a manifest that drops a field, and wants it to roll out.
func checkRehearsal(t *testing.T, c *sandboxtest.Cluster) {
	ctx, deployments := t.Context(), c.Client.AppsV1().Deployments("shop")
	const manifest = `{apiVersion: apps/v1, kind: Deployment, spec: {
  selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {serviceAccountName: web, containers: [
    {name: app, image: "web:2", env: [{name: KEY, valueFrom: {secretKeyRef: {name: keys, key: any}}}]}]}}}}`
	web, err := deployments.Patch(ctx, "web", types.ApplyPatchType, []byte(manifest), metav1.PatchOptions{FieldManager: "kubectl"})
	if err != nil {
		t.Fatal(err)
	}
	if selector := web.Spec.Template.Spec.NodeSelector; selector != nil {
		t.Errorf("the dropped node selector stayed: %v", selector)
	}
	sandboxtest.Eventually(t, func() error {
		pods, err := c.Client.CoreV1().Pods("shop").List(ctx, metav1.ListOptions{LabelSelector: "app=web"})
		if err == nil && (len(pods.Items) != 1 || pods.Items[0].Spec.Containers[0].Image != "web:2" || pods.Items[0].Status.Phase != corev1.PodRunning) {
			return fmt.Errorf("pods: %v", pods.Items)
		}
		return err
	})
}
