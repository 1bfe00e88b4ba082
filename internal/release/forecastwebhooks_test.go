package release

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/sandboxtest"
)

// judge answers a webhook's request with a JSON patch, "deny" or "".
type judge func(*admissionv1.AdmissionRequest) string

func always(answer string) judge { return func(*admissionv1.AdmissionRequest) string { return answer } }

// intercept registers a webhook on loopback for the creates of a resource in the test's
// namespace and in $NS-new, and returns once the server calls it. The condition may be empty.
func (b *bench) intercept(kind, resource, condition string, answer judge) {
	b.Helper()
	var called atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if called.Store(true); review.Request.Name != "canary" {
			switch patch := answer(review.Request); patch {
			case "":
			case "deny":
				review.Response.Allowed, review.Response.Result = false, &metav1.Status{Message: "not here"}
			default:
				review.Response.PatchType, review.Response.Patch = new(admissionv1.PatchTypeJSONPatch), []byte(patch)
			}
		}
		// A server that has hung up says so itself.
		_ = json.NewEncoder(w).Encode(review)
	}))
	b.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	if condition != "" {
		condition = fmt.Sprintf("{name: sender, expression: %q}", "request.resource.resource == 'podtemplates' || "+condition)
	}
	b.create("operator", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: $NS}, webhooks: [{
  name: judge.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: %s},
  namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [$NS, $NS-new]}]}, matchConditions: [%s],
  rules: [{apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE], resources: [podtemplates, %s]}]}]}`, kind, server.URL, authority, condition, resource))
	b.tidy(kind + "WebhookConfiguration/$NS")
	canary := b.input("{apiVersion: v1, kind: PodTemplate, metadata: {name: canary, namespace: $NS}, template: {spec: {containers: [{name: a, image: a}]}}}").Objects[0]
	sandboxtest.Eventually(b, func() error {
		if _, err := b.client.DryRunCreate(b.Context(), &canary.Unstructured); !called.Load() {
			return errors.Join(err, errors.New("the server does not call the webhook yet"))
		}
		return nil
	})
}

func TestWebhooksThatAPodsDryRunDoesNotSpeakFor(t *testing.T) {
	t.Parallel()
	const (
		claim     = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
		hugeProxy = `[{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "proxy:1", "resources": {"requests": {"cpu": "100"}}}}]`
	)
	web := func(version int, pod string) string {
		return strings.Replace(deployment("web", fmt.Sprint("web:", version), "", ""), "spec: {containers:", "spec: {"+pod+" containers:", 1)
	}
	db := func(version, replicas int) string {
		spec := fmt.Sprintf("replicas: %d\n  serviceName: db\n  volumeClaimTemplates: [{metadata: {name: data}, %s}]", replicas, claim)
		return strings.Replace(deployment("db", fmt.Sprint("db:", version), spec, ""), "Deployment", "StatefulSet", 1)
	}
	scratch := "volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {" + claim + "}}}],"
	onAccount := func(r *admissionv1.AdmissionRequest) string {
		if bytes.Contains(r.Object.Raw, []byte(`"serviceAccountName":"web"`)) {
			return "deny"
		}
		return ""
	}
	for _, c := range []struct {
		name, kind, resource, condition string
		answer                          judge
		// before is running by the time the webhook comes.
		before string
		change []string
		// live and offline are the verdicts, says is in the first, and stalls is what then happens.
		live, offline result.Verdict
		says          string
		stalls        bool
		// endless is for a change that is not made, since its controller would create ReplicaSets for ever.
		endless bool
	}{
		{
			name: "a ReplicaSet is refused", kind: "Validating", resource: "replicasets", answer: always("deny"), change: []string{web(1, "")},
			live: result.Unknown, offline: result.Unknown, says: "its new ReplicaSet, and may well refuse its controller too: admission webhook", stalls: true,
		},
		{
			name: "a ReplicaSet is let in", kind: "Validating", resource: "replicasets", answer: always(""), change: []string{web(1, "")},
			live: result.Completes, offline: result.Unknown,
		},
		{
			name: "a ReplicaSet is altered", kind: "Mutating", resource: "replicasets", change: []string{web(1, "")},
			answer: always(`[{"op": "add", "path": "/spec/template/spec/nodeSelector", "value": {"pool": "absent"}}]`),
			live:   result.Unknown, offline: result.Unknown, says: "alters the template of its new ReplicaSet", endless: true,
		},
		{
			name: "no ReplicaSet is needed", kind: "Validating", resource: "replicasets", answer: always("deny"), before: web(1, ""),
			change: []string{deployment("web", "web:1", "replicas: 2", "")}, live: result.Completes, offline: result.Completes,
		},
		{
			name: "a StatefulSet's claim is refused", kind: "Validating", resource: "persistentvolumeclaims", answer: always("deny"), before: db(1, 1),
			change: []string{db(1, 2)}, live: result.Unknown, offline: result.Unknown, says: "its claim data-db-1, and may well refuse", stalls: true,
		},
		{
			name: "no claim is needed", kind: "Validating", resource: "persistentvolumeclaims", answer: always("deny"), before: db(1, 1),
			change: []string{db(2, 1)}, live: result.Completes, offline: result.Completes,
		},
		{
			name: "an ephemeral claim is refused", kind: "Validating", resource: "persistentvolumeclaims", answer: always("deny"),
			change: []string{web(1, scratch)}, live: result.Unknown, offline: result.Unknown, says: "not here", stalls: true,
		},
		{
			name: "an ephemeral claim is let in", kind: "Mutating", resource: "persistentvolumeclaims", answer: always(""),
			change: []string{web(1, scratch)}, live: result.Completes, offline: result.Unknown,
		},
		{
			name: "a claim gets another class", kind: "Mutating", resource: "persistentvolumeclaims", change: []string{db(1, 1)},
			answer: always(`[{"op": "add", "path": "/spec/storageClassName", "value": "absent"}]`),
			live:   result.Wedges, offline: result.Unknown, says: "can serve claim data-db-0", stalls: true,
		},
		{
			name: "only dry runs are altered", kind: "Mutating", resource: "pods", condition: "request.dryRun", answer: always(hugeProxy),
			change: []string{web(1, "")}, live: result.Completes, offline: result.Completes,
		},
		{
			name: "both senders are judged", kind: "Validating", resource: "pods", condition: "!('system:nodes' in request.userInfo.groups)", answer: always(""),
			change: []string{web(1, "")}, live: result.Completes, offline: result.Unknown,
		},
		{
			name: "dry runs are passed over", kind: "Validating", resource: "pods", condition: "!request.dryRun", answer: always("deny"),
			change: []string{web(1, "")}, live: result.Unknown, offline: result.Unknown, stalls: true,
		},
		{
			name: "a new account is refused", kind: "Validating", resource: "pods", answer: onAccount,
			change: []string{web(1, "serviceAccountName: web,"), "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}"},
			live:   result.Unknown, offline: result.Unknown, says: "may go by ServiceAccount web", stalls: true,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBench(t)
			if c.before != "" {
				b.apply(b.input(c.before))
			}
			b.intercept(c.kind, c.resource, c.condition, c.answer)
			b.verdict(b.planOffline(c.change...), c.offline)
			b.contains(b.verdict(b.plan(b.input(c.change...)), c.live).Reason, c.says)
			if c.stalls {
				b.apply(b.input(c.change...), func(r *Release) { r.NoWait, r.Forecast.Ignore = true, true })
				b.awaitWarning()
			} else if !c.endless {
				b.apply(b.input(c.change...))
			}
		})
	}
}

// awaitWarning returns once a controller or the scheduler has reported that it cannot go on.
func (b *bench) awaitWarning() {
	b.Helper()
	sandboxtest.Eventually(b, func() error {
		events, err := b.sandbox.Client.CoreV1().Events(b.ns).List(b.Context(), metav1.ListOptions{FieldSelector: "type=Warning"})
		if err != nil {
			return err
		}
		for _, e := range events.Items {
			if strings.Contains(e.Message, "not here") || strings.Contains(e.Message, `"absent" not found`) {
				return nil
			}
		}
		return fmt.Errorf("the warnings are %v", events.Items)
	})
}

func TestRunningPodsShowAWebhookThatGoesByTheSender(t *testing.T) {
	b := newBench(t)
	b.intercept("Mutating", "pods", "", func(r *admissionv1.AdmissionRequest) string {
		// The sandbox's controllers are the same user as berth.
		if *r.DryRun {
			return ""
		}
		return `[{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "proxy:1", "resources": {"requests": {"ephemeral-storage": "1Mi"}}}}]`
	})
	web := func(replicas int) plan.Input {
		return b.input(deployment("web", "web:1", fmt.Sprint("replicas: ", replicas), ""),
			"{apiVersion: v1, kind: ResourceQuota, metadata: {name: disk}, spec: {hard: {requests.ephemeral-storage: 2Mi}}}")
	}
	b.apply(web(1))
	b.verdict(b.plan(web(2)), result.Completes)
	b.contains(b.verdict(b.plan(web(3)), result.Unknown).Reason, "goes by the sender")
}

func TestANamespaceWithNoManifestIsDryRun(t *testing.T) {
	b := newBench(t)
	fresh := b.ns + "-new"
	b.intercept("Mutating", "namespaces", "", always(`[{"op": "add", "path": "/metadata/labels/pod-security.kubernetes.io~1enforce", "value": "restricted"}]`))
	planned := b.plan(b.input(deployment("web", "web:1", "", "")), func(r *Release) { r.Namespace, r.CreateNamespace = fresh, true })
	b.contains(b.verdict(planned, result.Wedges).Reason, "violates PodSecurity")
}

func TestADryRunThatIsNotAllowedIsNamed(t *testing.T) {
	b := newBench(t)
	b.intercept("Validating", "replicasets", "", always(""))
	planned := b.plan(b.input(deployment("web", "web:1", "", "")), b.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/replicasets") {
			r.Header.Set("Impersonate-User", "nobody")
		}
		next.ServeHTTP(w, r)
	}))
	b.verdict(planned, result.Unknown)
	b.contains(strings.Join(planned.Notes, " "), "You may not create ReplicaSets in "+b.ns)
}
