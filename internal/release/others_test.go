package release

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/sandboxtest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// noVerdict stands for a plan in which no workload moves.
const noVerdict result.Verdict = ""

// planOffline plans on a snapshot that has been through a file.
func (b *bench) planOffline(documents ...string) *result.Plan {
	b.Helper()
	taken, err := b.client.Snapshot(b.Context(), cluster.SnapshotOptions{})
	b.must(err)
	var file bytes.Buffer
	b.must(taken.Write(&file))
	read, err := snapshot.Read("file", &file)
	b.must(err)
	var options plan.Options
	options.Check.Namespace = b.ns
	planned, err := PlanOffline(b.Context(), read, "app", b.input(documents...), options)
	b.must(err)
	return planned
}

// agree checks that the cluster and its snapshot both give a verdict, and returns the snapshot's.
func (b *bench) agree(want result.Verdict, documents ...string) (forecast result.Forecast) {
	b.Helper()
	live := b.plan(b.input(documents...), func(r *Release) { r.TakeOwnership = true })
	for i, planned := range []*result.Plan{live, b.planOffline(documents...)} {
		if forecast = (result.Forecast{}); len(planned.Forecast) > 0 {
			forecast = planned.Forecast[0]
		}
		if forecast.Verdict != want || planned.Refused != (want == result.Wedges) {
			b.Fatalf("%s: want %q, got %q (%s) and the findings %+v", []string{"cluster", "snapshot"}[i], want, forecast.Verdict, forecast.Reason, planned.Findings)
		}
	}
	return forecast
}

// patchTemplate changes Deployment web as someone else, and waits for its rollout.
func (b *bench) patchTemplate(manager, template string) {
	b.Helper()
	deployments := b.sandbox.Client.AppsV1().Deployments(b.ns)
	patch := func(spec string) {
		_, err := deployments.Patch(b.Context(), "web", types.StrategicMergePatchType, []byte(`{"spec": `+spec+"}"), metav1.PatchOptions{FieldManager: manager})
		b.must(err)
	}
	// This rollout needs no room to surge, and the next one does.
	patch(`{"strategy": {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}, "template": ` + template + "}")
	defer patch(`{"strategy": {"rollingUpdate": {"maxUnavailable": "25%", "maxSurge": "25%"}}}`)
	sandboxtest.Eventually(b.T, func() error {
		d, err := deployments.Get(b.Context(), "web", metav1.GetOptions{})
		if err != nil {
			return err
		}
		pods, err := b.sandbox.Client.CoreV1().Pods(b.ns).List(b.Context(), metav1.ListOptions{})
		if s, n := d.Status, *d.Spec.Replicas; err == nil &&
			(s.ObservedGeneration != d.Generation || s.UpdatedReplicas != n || s.AvailableReplicas != n || s.Replicas != n || len(pods.Items) != int(n)) {
			return fmt.Errorf("still rolling out: %+v", s)
		}
		return err
	})
}

// limit has the namespace's quota allow so much.
func (b *bench) limit(hard string) {
	b.Helper()
	b.create("admin", "{apiVersion: v1, kind: ResourceQuota, metadata: {name: limit}, spec: {hard: {"+hard+"}}}")
	sandboxtest.Eventually(b.T, func() error {
		quota, err := b.sandbox.Client.CoreV1().ResourceQuotas(b.ns).Get(b.Context(), "limit", metav1.GetOptions{})
		if err == nil && len(quota.Status.Used) == 0 {
			return errors.New("not counted yet")
		}
		return err
	})
}

// onePod is Deployment web, with more fields for its container and for its pod.
func onePod(version int, container, pod string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: "web:%d", %s}], %s}}}}`, version, container, pod)
}

// It has a sandbox to itself, since a snapshot holds every test's policies, and KEDA's kind has one name.
func TestSnapshotAgreesOnWhatOthersAdded(t *testing.T) {
	t.Parallel()
	sandbox := sandboxtest.New(t, sandboxtest.Options{})
	run := func(name string, test func(*bench)) {
		t.Run(name, func(t *testing.T) { test(benchOn(t, sandbox)) })
	}
	const (
		pinned   = `{"spec": {"nodeSelector": {"kubernetes.io/hostname": "worker-1"}}}`
		hostPort = "ports: [{containerPort: 80, hostPort: %d}]"
		sidecar  = `{"spec": {"containers": [{"name": "proxy", "image": "proxy:1", "args": ["a"], "volumeMounts": [{"name": "info", "mountPath": "/info"}],
			"resources": {"requests": {"cpu": "100m"}}}], "volumes": [{"name": "info", "downwardAPI": {}}]}}`
		reloaded = `{"metadata": {"annotations": {"reloaded": "now"}}, "spec": {"containers": [{"name": "web", "env": [{"name": "RELOADED", "value": "now"}]}]}}`
		small    = "resources: {requests: {cpu: 10m}}"
	)

	run("a node selector stays", func(b *bench) {
		port := fmt.Sprintf(hostPort, 8001)
		b.apply(b.input(onePod(1, port, "")))
		b.patchTemplate("kubectl-patch", pinned)
		b.agree(noVerdict, onePod(1, port, ""))
		b.contains(strings.Join(b.agree(result.Wedges, onePod(2, port, "")).Notes, " "), "others added: nodeSelector")
		b.agree(result.Completes, onePod(2, port, "nodeSelector: {kubernetes.io/os: linux}"))
	})
	run("a strategy stays", func(b *bench) {
		b.apply(b.input(onePod(1, "", "")))
		b.limit("pods: 1")
		b.agree(result.Wedges, onePod(2, "", ""))
		b.edit("kubectl-patch", "Deployment/web", `{"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}}`)
		b.agree(result.Completes, onePod(2, "", ""))
		b.agree(result.Wedges, strings.Replace(onePod(2, "", ""), "replicas: 1", "replicas: 1, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}", 1))
	})
	run("a return to the older pods' template is not refused", func(b *bench) {
		b.apply(b.input(onePod(1, "", "")))
		b.patchTemplate("Reloader", reloaded)
		b.limit("pods: 2")
		b.apply(b.input(onePod(2, "", "nodeSelector: {pool: absent}")), func(r *Release) { r.NoWait, r.Forecast.Ignore = true, true })
		sandboxtest.Eventually(b.T, func() error {
			if pods, err := b.sandbox.Client.CoreV1().Pods(b.ns).List(b.Context(), metav1.ListOptions{}); err != nil || len(pods.Items) < 2 {
				return errors.Join(err, errors.New("no new pod yet"))
			}
			return nil
		})
		b.verdict(b.plan(b.input(onePod(1, "", ""))), result.Completes)
		b.contains(b.verdict(b.planOffline(onePod(1, "", "")), result.Unknown).Reason, "may go back")
		b.agree(result.Wedges, onePod(3, "", "nodeSelector: {pool: gone}"))
	})
	run("a sidecar stays", func(b *bench) {
		b.apply(b.input(onePod(1, small, "")))
		b.patchTemplate("operator", sidecar)
		b.limit("requests.cpu: 200m")
		b.agree(noVerdict, onePod(1, small, ""))
		b.agree(result.Wedges, onePod(2, small, ""))
	})
	run("resources stay, but go with their container", func(b *bench) {
		b.apply(b.input(onePod(1, small, "")))
		b.patchTemplate("kubectl-set", `{"spec": {"containers": [{"name": "web", "resources": {"limits": {"cpu": "1"}}}]}}`)
		b.create("admin", "{apiVersion: v1, kind: LimitRange, metadata: {name: limit}, spec: {limits: [{type: Container, default: {cpu: 100m}}]}}")
		b.limit("limits.cpu: 1500m")
		b.agree(result.Wedges, onePod(2, small, ""))
		b.agree(result.Completes, strings.Replace(onePod(2, small, ""), "name: web, image", "name: main, image", 1))
	})
	run("what a snapshot cuts is no change", func(b *bench) {
		const env = "env: [{name: MODE, value: %s}]"
		b.apply(b.input(onePod(1, fmt.Sprintf(env, "slow"), "")))
		b.patchTemplate("Reloader", reloaded)
		b.patchTemplate("kubectl-rollout", `{"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "2020-01-01T00:00:00Z"}}}`)
		b.limit("pods: 1")
		b.agree(noVerdict, onePod(1, fmt.Sprintf(env, "slow"), ""))
		b.agree(result.Wedges, onePod(1, fmt.Sprintf(env, "fast"), ""))

		b.patchTemplate("kubectl-set", `{"spec": {"containers": [{"name": "web", "env": [{"name": "MODE", "value": "fast"}]}]}}`)
		b.agree(noVerdict, onePod(1, fmt.Sprintf(env, "fast"), ""))
		b.agree(result.Wedges, onePod(1, fmt.Sprintf(env, "slow"), ""))
	})
	run("a manifest takes over part of what was set by hand", func(b *bench) {
		b.apply(b.input(onePod(1, "", "")))
		b.patchTemplate("kubectl-set", `{"spec": {"containers": [{"name": "web", "env": [{"name": "POOL", "value": "5"}, {"name": "DEBUG", "value": "1"}]}]}}`)
		b.patchTemplate("kubectl-patch", `{"spec": {"containers": [{"name": "web", "args": ["--debug"]}]}}`)
		b.limit("pods: 1")
		committed := onePod(1, "env: [{name: POOL, value: '5'}]", "")
		if planned := b.plan(b.input(committed)); len(planned.Forecast) > 0 {
			b.Fatalf("it rolls out: %+v", planned.Forecast)
		}
		b.contains(b.verdict(b.planOffline(committed), result.Unknown).Reason, "some of the fields that others set")
		b.agree(result.Wedges, onePod(2, "env: [{name: POOL, value: '5'}]", ""))
		b.agree(result.Wedges, onePod(1, "args: []", ""))
	})
	run("a remedy keeps their tolerations", func(b *bench) {
		const pinned = "nodeSelector: {pool: tainted}"
		node := b.input(`{apiVersion: v1, kind: Node, metadata: {name: $NS, labels: {pool: tainted}}, spec: {taints: [{key: a, effect: NoSchedule}, {key: b, effect: NoSchedule}]}}`).Objects[0]
		_, err := b.sandbox.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).Create(b.Context(), &node.Unstructured, metav1.CreateOptions{})
		b.must(err)
		b.tidy("Node/$NS")
		b.apply(b.input(onePod(1, "", "")))
		b.patchTemplate("kubectl-patch", `{"spec": {"tolerations": [{"key": "a", "operator": "Exists"}]}}`)
		sandboxtest.Eventually(b.T, func() error {
			if remedies := fmt.Sprint(b.plan(b.input(onePod(2, "", pinned))).Forecast[0].Remedies); !strings.Contains(remedies, "and with it those that only the running workload has") {
				return errors.New(remedies)
			}
			return nil
		})
		remedies := fmt.Sprint(b.agree(result.Wedges, onePod(2, "", pinned+", tolerations: [{key: a, operator: Exists}]")).Remedies)
		if !strings.Contains(remedies, "add the toleration {key: b") || strings.Contains(remedies, "and with it") {
			b.Errorf("got %s", remedies)
		}
	})
	for i, creator := range []struct {
		manager, marks string
		want           result.Verdict
	}{
		{"kubectl-create", "", result.Wedges},
		{"kubectl-client-side-apply", "", result.Completes},
		{"helm", "meta.helm.sh/release-name: other", result.Completes},
		{"argocd-controller", "argocd.argoproj.io/tracking-id: other", result.Completes},
	} {
		run("created by "+creator.manager, func(b *bench) {
			container := fmt.Sprintf(hostPort, 8010+i) + ", args: [a]"
			first := onePod(1, container, "nodeSelector: {kubernetes.io/hostname: worker-1}")
			b.create(creator.manager, strings.Replace(first, "{name: web}", "{name: web, annotations: {"+creator.marks+"}}", 1))
			b.patchTemplate("Reloader", reloaded)
			b.agree(noVerdict, first)
			b.agree(creator.want, onePod(2, container, ""))
		})
	}

	run("a ScaledObject stays paused", func(b *bench) {
		b.create("admin", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: scaledobjects.keda.sh},
  spec: {group: keda.sh, scope: Namespaced, names: {kind: ScaledObject, plural: scaledobjects},
    versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
		scalers := b.client.Dynamic.Resource(schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"}).Namespace(b.ns)
		sandboxtest.Eventually(b.T, func() error {
			b.client = b.connect(cluster.Options{})
			_, err := b.client.Resource(schema.FromAPIVersionAndKind("keda.sh/v1alpha1", "ScaledObject"))
			return err
		})
		scaler := func(floor int, annotations string) string {
			return fmt.Sprintf(`{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: web, annotations: {%s}},
  spec: {scaleTargetRef: {name: web}, minReplicaCount: %d, triggers: [{type: cron}]}}`, annotations, floor)
		}
		b.apply(b.input(onePod(1, "", ""), scaler(1, "autoscaling.keda.sh/paused: 'true'")), func(r *Release) { r.NoWait = true })
		b.patchTemplate("admin", "{}")
		b.limit("pods: 3")
		b.agree(result.Wedges, onePod(2, "", ""), scaler(6, ""))

		_, err := scalers.Patch(b.Context(), "web", types.MergePatchType, []byte(`{"metadata": {"annotations": {"autoscaling.keda.sh/paused-replicas": "1"}}}`),
			metav1.PatchOptions{FieldManager: "kubectl-annotate"})
		b.must(err)
		b.agree(result.Completes, onePod(2, "", ""), scaler(6, ""))
		b.agree(noVerdict, onePod(1, "", ""), scaler(6, ""))

		live, err := scalers.Get(b.Context(), "web", metav1.GetOptions{})
		b.must(err)
		b.create("keda", fmt.Sprintf(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: keda-hpa-web,
  ownerReferences: [{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, name: web, uid: %s, controller: true}]},
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 1}}`, live.GetUID()))
		// Once it is pruned, the manifest's count holds.
		b.agree(result.Wedges, strings.Replace(onePod(1, "", ""), "replicas: 1", "replicas: 6", 1))
	})

	run("a ServiceAccount keeps its pull secrets", func(b *bench) {
		const account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, %s}"
		first, next, bare := onePod(1, "", "serviceAccountName: web"), onePod(2, "", "serviceAccountName: web"), fmt.Sprintf(account, "")
		b.apply(b.input(first, fmt.Sprintf(account, "imagePullSecrets: [{name: old}]"), "{apiVersion: v1, kind: Secret, metadata: {name: old}}"))
		b.create("admin", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  validations: [{expression: "has(object.spec.imagePullSecrets) && size(object.spec.containers) > 0"}]}}`)
		b.create("admin", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS}, spec: {policyName: $NS,
  validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}}`)
		// The server takes a moment to notice a policy.
		sandboxtest.Eventually(b.T, func() error {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "c"}}}}
			if _, err := b.sandbox.Client.CoreV1().Pods(b.ns).Create(b.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err == nil {
				return errors.New("the policy is not enforced yet")
			}
			return nil
		})
		b.agree(result.Wedges, next, bare)
		b.edit("registry-operator", "ServiceAccount/web", `{"imagePullSecrets": [{"name": "registry"}]}`)
		b.agree(result.Completes, next, bare)

		b.patchTemplate("operator", sidecar)
		b.contains(b.verdict(b.planOffline(next, bare), result.Unknown).Reason, "only part of the one that others added")
	})
}
