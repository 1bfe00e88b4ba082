package forecast_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/sandboxtest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// liveStory is the part of a scenario that moves, or that admission decides.
type liveStory struct {
	injector *injector
	// admission is put in force before the stage of setup of that index.
	admission objects
	before    int
	// neighbours are applied just before the forecast, and not waited for.
	neighbours objects
}

var liveThemes = []struct {
	name  string
	write func(*author)
}{
	{"busy-job", (*author).busyJob}, {"busy-surge", (*author).busySurge}, {"hook", (*author).hook},
	{"validating-policy", (*author).validating}, {"mutating-policy", (*author).mutating}, {"webhook", (*author).webhook},
	{"late-binding", (*author).lateBinding}, {"quota-change", (*author).quotaChange}, {"class-change", (*author).classChange},
	{"namespace-change", (*author).namespaceChange},
}

func (a *author) goLive(seed int, injector *injector) {
	if a.after.Spec.PriorityClassName == "missing" {
		// A check refuses that before any forecast.
		a.after.Spec.PriorityClassName = ""
	}
	theme := liveThemes[seed%len(liveThemes)]
	a.live, a.themes = &liveStory{injector: injector}, append(a.themes, theme.name)
	theme.write(a)
}

// shared returns the objects of a story's that are in no namespace, and so must be deleted one by one.
func (s story) shared() objects {
	if s.live == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Concat(s.live.admission, s.setup[0], s.change), func(o runtime.Object) bool {
		return o.(metav1.Object).GetNamespace() != "" || o.GetObjectKind().GroupVersionKind().Kind == "Namespace"
	})
}

// namedQuota can stand beside that of the theme "quota".
func namedQuota(name corev1.ResourceName, hard string) *corev1.ResourceQuota {
	return with(quota(name, hard), func(q *corev1.ResourceQuota) { q.Name = "team" })
}

// leave fills the nodes or a quota with the workload, but for room for some pods.
// It returns the size of such a pod.
func (a *author) leave(pods int) string {
	if a.kind = "Deployment"; a.chance(50) {
		a.setup[2] = append(a.setup[2], namedQuota("pods", fmt.Sprint(int(a.replicas)+pods)))
		return "100m"
	}
	setCPU(a.before, "900m")
	setCPU(a.after, "900m")
	a.replicas = int32(2*len(a.nodes) - pods)
	return "900m"
}

func (a *author) busyJob() {
	t := a.template("report", "1", a.leave(1))
	if a.chance(25) {
		a.live.neighbours = objects{deployment("report", 1, t)}
		return
	}
	t.Annotations["sandbox.berth.dev/run-time"] = "8s"
	a.live.neighbours = objects{job("report", 1, t)}
}

func (a *author) busySurge() {
	size := a.leave(2)
	a.setup[0] = append(a.setup[0], deployment("search", 1, a.template("search", "1", size)))
	next := a.template("search", "2", size)
	next.Annotations["sandbox.berth.dev/start-delay"] = "8s"
	a.live.neighbours = objects{deployment("search", pick(a, int32(1), 1, 1, 2), next)}
}

func (a *author) hook() {
	hook := job("migrate", 1, a.template("migrate", "1", pick(a, "100m", "900m", "1900m")))
	hook.Annotations = map[string]string{manifest.HookAnnotation: pick(a, "pre-install,pre-upgrade", "pre-install,pre-upgrade", "post-install,post-upgrade")}
	if a.change = append(a.change, hook); a.chance(60) {
		a.setup[1] = append(a.setup[1], namedQuota("pods", fmt.Sprint(int(a.replicas)+pick(a, 0, 0, 1))))
		a.change = append(a.change, namedQuota("pods", fmt.Sprint(int(a.replicas)+pick(a, 1, 9))))
	}
}

func (a *author) ownNamespace() string {
	return fmt.Sprintf("{%s: %s}", corev1.LabelMetadataName, a.name)
}

func (a *author) validating() {
	rule := pick(a,
		"object.spec.containers.all(c, has(c.resources.limits))",
		"object.spec.containers.all(c, !c.image.endsWith(':2'))",
		"object.spec.serviceAccountName == 'default'",
		"'team' in object.metadata.labels",
		"object.metadata.ownerReferences[0].kind != 'StatefulSet'",
	)
	if a.chance(40) {
		a.after.Labels["team"] = "shop"
	}
	policy := validating(a.name, a.ownNamespace(), "!has(object.metadata.labels.canary)", rule)
	if a.chance(20) {
		policy = onWorkloads(a.name, a.ownNamespace(), "replicasets", "request.operation == 'UPDATE' || 'team' in object.metadata.labels")
	}
	if a.live.admission, a.live.before = policy, 2; a.chance(25) {
		a.change = append(a.change, validating(a.name, a.ownNamespace(), "true")...)
	}
}

// roomForSidecars returns the size of a sidecar with which the pods only just fit, or do not.
func (a *author) roomForSidecars() string {
	setCPU(a.before, "600m")
	setCPU(a.after, "600m")
	a.live.before = pick(a, 1, 1, 2)
	return pick(a, "100m", "300m", "500m", "1500m")
}

func (a *author) mutating() {
	a.live.admission = mutating(a.name, a.ownNamespace(), a.roomForSidecars())
}

func (a *author) webhook() {
	size, selector := a.roomForSidecars(), map[string]string{"inject": a.name}
	a.live.admission = objects{a.live.injector.configuration(a.name, size, selector)}
	a.setup[0] = append(a.setup[0], namespace(a.name, "{inject: "+a.name+"}"))
	if a.live.before = pick(a, 1, 1, 1, 1, 1, 2); a.chance(15) {
		a.live.before = 1
		a.setup[1] = append(a.setup[1], namespace(a.name, "{inject: "+a.name+"}"))
		a.change = append(a.change, namespace(a.name, "{inject: none}"))
	}
}

func (a *author) lateBinding() {
	a.kind, a.claims, a.class = "StatefulSet", true, &a.name
	const class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, volumeBindingMode: WaitForFirstConsumer, %s}"
	if a.chance(50) {
		a.fresh = true
		zones := fmt.Sprintf("[{matchLabelExpressions: [{key: %s, values: [%s]}]}]", corev1.LabelTopologyZone, pick(a, "zone-0", "zone-0", "zone-1"))
		a.change = append(a.change, written(class, a.name, "provisioner: disk.example.com, allowedTopologies: "+zones))
		setCPU(a.after, "900m")
		return
	}
	a.setup[0] = append(a.setup[0], written(class, a.name, "provisioner: kubernetes.io/no-provisioner"))
	for _, n := range a.nodes[a.IntN(2):] {
		a.setup[0] = append(a.setup[0], written(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {
			storageClassName: %[2]s, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /data},
			nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[1]s]}]}]}}}}`, n.Name, a.name))
	}
}

func (a *author) quotaChange() {
	a.setup[1] = append(a.setup[1], namedQuota("pods", fmt.Sprint(int(a.replicas)+pick(a, 0, 5))))
	a.change = append(a.change, namedQuota("pods", fmt.Sprint(int(a.replicas)+pick(a, 0, 0, 1, 2))))
}

func (a *author) classChange() {
	setCPU(a.before, "600m")
	setCPU(a.after, "600m")
	if a.chance(50) {
		const class = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: vm, overhead: {podFixed: {cpu: %s}}}"
		if a.after.Spec.RuntimeClassName = &a.name; a.chance(50) {
			a.before.Spec.RuntimeClassName = &a.name
			a.setup[1] = append(a.setup[1], written(class, a.name, "300m"))
		}
		a.change = append(a.change, written(class, a.name, pick(a, "100m", "500m", "1500m")))
		return
	}
	a.setup[0] = append(a.setup[0], deployment("ballast", int32(len(a.nodes)), a.template("ballast", "1", "1200m")))
	a.after.Spec.PriorityClassName = a.name
	a.change = append(a.change, written("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: %d}", a.name, pick(a, 100, 100, -1)))
}

func (a *author) namespaceChange() {
	level := func(name string) runtime.Object { return namespace(a.name, "{team: shop"+name+"}") }
	const restricted, baseline = ", pod-security.kubernetes.io/enforce: restricted", ", pod-security.kubernetes.io/enforce: baseline"
	if a.fresh = a.chance(50); a.fresh {
		a.setup[1] = append(a.setup[1], level(restricted))
	}
	a.change = append(a.change, level(pick(a, "", baseline, restricted)))
}

// injector is a webhook on loopback that adds a sidecar, of the size in its URL.
type injector struct{ *httptest.Server }

func newInjector(t *testing.T) *injector {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: fmt.Appendf(nil, `[{"op": "add", "path": "/spec/containers/-", "value":
				{"name": "proxy", "image": "registry.example/proxy:1", "resources": {"requests": {"cpu": %q}}}}]`, path.Base(r.URL.Path)),
		}
		// A server that has hung up says so itself.
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	return &injector{server}
}

func (i *injector) configuration(name, size string, namespaces map[string]string) runtime.Object {
	return with(webhook(name, namespaces), func(c *admissionregistrationv1.MutatingWebhookConfiguration) {
		authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Certificate().Raw})
		c.Webhooks[0].ClientConfig = admissionregistrationv1.WebhookClientConfig{URL: new(i.URL + "/" + size), CABundle: authority}
	})
}

// enforce puts the story's admission in force if its turn has come, and waits until a pod meets it.
func (b *bench) enforce(stage int) {
	live := b.story.live
	if live == nil || len(live.admission) == 0 || live.before != stage {
		return
	}
	b.apply(b.inNamespace(live.admission))
	canary := podOf(template("canary", "1", "1m"), "canary", "", "", "", map[string]string{"canary": ""})
	canary.Namespace, canary.UID = b.story.name, ""
	sandboxtest.Eventually(b, func() error {
		pod, err := b.lab.Client.CoreV1().Pods(b.story.name).Create(b.Context(), canary, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && len(pod.Spec.Containers) == 1 || err != nil && !cluster.IsDenied(err) && !apierrors.IsInvalid(err) {
			return fmt.Errorf("admission is not in force: %w", err)
		}
		return nil
	})
}

// startNeighbours returns once their new pods have what room they will get.
func (b *bench) startNeighbours() {
	if len(b.story.live.neighbours) == 0 {
		return
	}
	b.apply(b.inNamespace(b.story.live.neighbours))
	image := snapshot.TemplateOf(b.story.live.neighbours[0].(metav1.Object)).Spec.Containers[0].Image
	b.await(restAfter, func(runtime.Object) bool {
		return slices.ContainsFunc(b.objects(), func(o runtime.Object) bool {
			pod, ok := o.(*corev1.Pod)
			if !ok || pod.Spec.Containers[0].Image != image {
				return false
			}
			_, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
			return scheduled != nil
		})
	})
}
