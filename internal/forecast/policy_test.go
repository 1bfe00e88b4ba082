package forecast_test

import (
	"fmt"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/forecast/sample"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

const newPods = `{resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}`

func namespace(name, labels string) *unstructured.Unstructured {
	return written("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: %s}}", name, labels)
}

// bound returns a policy of either kind, and its binding to the namespaces that have some labels.
func bound(kind, name, namespaces, policy, binding string) objects {
	const head = "{apiVersion: admissionregistration.k8s.io/v1, kind: %sAdmissionPolicy%s, metadata: {name: %s}, spec: {%s}}"
	return objects{
		written(head, kind, "", name, "matchConstraints: "+newPods+", "+policy),
		written(head, kind, "Binding", name, "policyName: "+name+", matchResources: {namespaceSelector: {matchLabels: "+namespaces+"}}, "+binding),
	}
}

func validating(name, namespaces string, rules ...string) objects {
	var list string
	for _, rule := range rules {
		list += fmt.Sprintf("{expression: %q}, ", rule)
	}
	return bound("Validating", name, namespaces, "validations: ["+list+"]", "validationActions: [Deny]")
}

// onWorkloads is validating for pods and for some resources of the group apps, of which the rule is asked.
func onWorkloads(name, namespaces, resources, rule string) objects {
	all := validating(name, namespaces, "request.resource.resource == 'pods' ? !has(object.metadata.labels.canary) : "+rule)
	policy := all[0].(*unstructured.Unstructured).Object["spec"].(map[string]any)
	policy["matchConstraints"] = written(`{kind: Holder, spec: {resourceRules: [
		{apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, %s]}]}}`, resources).Object["spec"]
	return all
}

// mutating adds a sidecar.
func mutating(name, namespaces, cpu string) objects {
	patch := `Object{spec: Object.spec{containers: [Object.spec.containers{name: "proxy", image: "registry.example/proxy:1",
		resources: Object.spec.containers.resources{requests: {"cpu": "` + cpu + `"}}}]}}`
	return bound("Mutating", name, namespaces, fmt.Sprintf("reinvocationPolicy: Never, mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: %q}}]", patch), "")
}

func webhook(name string, namespaces map[string]string) *admissionregistrationv1.MutatingWebhookConfiguration {
	return &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}, Webhooks: []admissionregistrationv1.MutatingWebhook{{
		Name: "sidecar.example.com", NamespaceSelector: &metav1.LabelSelector{MatchLabels: namespaces},
		SideEffects: new(admissionregistrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}}}
}

// dryRun has the server accept the last object's pod, after an edit.
func dryRun(edit func(*corev1.PodSpec)) adjustment {
	return func(s *snapshot.Snapshot, c *forecast.Change, _ *forecast.Options) {
		o := c.Apply[len(c.Apply)-1]
		pod, _ := sample.Pod(s, o)
		edit(&pod.Spec)
		c.Admitted = map[manifest.ID]*corev1.Pod{o.ID(): pod}
	}
}

func refused(refusal forecast.Refusal) adjustment {
	return func(s *snapshot.Snapshot, c *forecast.Change, _ *forecast.Options) {
		o := c.Apply[len(c.Apply)-1]
		refusal.Pod, _ = sample.Pod(s, o)
		c.Refused = map[manifest.ID]forecast.Refusal{o.ID(): refusal}
	}
}

func asWritten(*corev1.PodSpec) {}

// managed says which manager has set an object's fields.
func managed[T interface {
	runtime.Object
	metav1.Object
}](o T, manager, fields string) T {
	operation := metav1.ManagedFieldsOperationUpdate
	if manager == "berth" {
		operation = metav1.ManagedFieldsOperationApply
	}
	o.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: manager, Operation: operation, FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(fields)}})
	return o
}

func TestPolicies(t *testing.T) {
	one, plain := workers(1), objects{web(asWritten)}
	limits := validating("limits", "{}", "object.spec.containers.all(c, has(c.resources.limits))")
	asking := func(rule string) []objects { return []objects{one, validating("rule", "{}", rule)} }
	withParameters := bound("Validating", "most", "{}", `paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: "params.data.open == 'yes'"}]`,
		"validationActions: [Deny], paramRef: {name: gate, parameterNotFoundAction: Deny}")
	gate := &corev1.ConfigMap{ObjectMeta: meta("gate"), Data: map[string]string{"open": "no"}}
	mesh := mutating("mesh", "{mesh: 'on'}", "3")
	bySender := mutating("sender", "{}", "3")
	bySender[0].(*unstructured.Unstructured).Object["spec"].(map[string]any)["matchConditions"] = []any{
		map[string]any{"name": "sender", "expression": "request.userInfo.username.endsWith(':replicaset-controller')"},
	}
	sidecar := func(s *corev1.PodSpec) {
		s.Containers = append(s.Containers, corev1.Container{Name: "proxy", Resources: corev1.ResourceRequirements{Requests: cpu("3")}})
	}
	restricted := func() *unstructured.Unstructured {
		return namespace("shop", "{pod-security.kubernetes.io/enforce: restricted}")
	}
	const level = `{"f:metadata": {"f:labels": {"f:pod-security.kubernetes.io/enforce": {}}}}`
	opened := objects{namespace("shop", "{}"), plain[0]}
	labelled := with(web(asWritten), func(d *appsv1.Deployment) { d.Labels = map[string]string{"team": "shop"} })
	live := running(oneOf("web", "1", "100m"), "n1")
	mending := with(webhook("mend", nil), func(c *admissionregistrationv1.MutatingWebhookConfiguration) {
		c.Webhooks[0].Rules[0].APIGroups, c.Webhooks[0].Rules[0].Resources = []string{"apps"}, []string{"deployments"}
	})
	const team = "has(object.metadata.labels) && 'team' in object.metadata.labels"
	runSituations(t, []situation{
		{name: "a policy on Deployments", cluster: []objects{one, onWorkloads("team", "{}", "deployments", team)}, apply: plain, want: result.Wedges, says: "refuses the Deployment: Validating"},
		{name: "that it meets", cluster: []objects{one, live, onWorkloads("team", "{}", "deployments", team)}, apply: objects{labelled}, want: result.Completes},
		{name: "but its ReplicaSet does not", cluster: []objects{one, onWorkloads("team", "{}", "deployments, replicasets", team)}, apply: objects{labelled}, want: result.Wedges, says: "its new ReplicaSet"},
		{name: "nor when it is applied again", cluster: []objects{one, {labelled}, onWorkloads("team", "{}", "replicasets", team)}, apply: objects{labelled}, want: result.Wedges, says: "its new ReplicaSet"},
		{name: "that a webhook may meet for it", cluster: []objects{one, {mending}, onWorkloads("team", "{}", "deployments", team)}, apply: plain, want: result.Unknown, says: "may mend"},
		{name: "that reads the old object", cluster: []objects{one, live, onWorkloads("same", "{}", "deployments", "object.spec == oldObject.spec")}, apply: plain, want: result.Unknown, says: "as it is now"},
		{name: "a policy denies", cluster: []objects{one, limits}, apply: plain, want: result.Wedges, says: "ValidatingAdmissionPolicy 'limits'"},
		{name: "one that is not bound", cluster: []objects{one, limits[:1]}, apply: plain, want: result.Completes},
		{name: "one that only warns", cluster: []objects{one, bound("Validating", "w", "{}", "validations: [{expression: 'false'}]", "validationActions: [Warn]")}, apply: plain, want: result.Completes},
		{name: "a limit range satisfies it", apply: plain, want: result.Completes, cluster: []objects{one, limits, {limitRange(corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Default: cpu("1")})}}},
		{name: "it sees the controller", cluster: asking("request.userInfo.username.endsWith(':replicaset-controller')"), apply: plain, want: result.Completes},
		{name: "and so does one that adds a sidecar", cluster: []objects{one, bySender}, apply: plain, adjust: dryRun(asWritten), want: result.Wedges, says: "it asks for 3100m"},
		{
			name: "but not one that has no account", apply: plain, want: result.Unknown, says: "who sends the request",
			cluster: append(asking("request.userInfo.username != 'admin'"), objects{written("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: kube-system}}")}),
		},
		{name: "and the default account's token", cluster: asking("object.spec.serviceAccountName == 'default' && size(object.spec.volumes) == 1"), apply: plain, want: result.Completes},
		{name: "it asks the authorizer", cluster: asking("authorizer.group('').resource('pods').check('get').allowed()"), apply: plain, want: result.Unknown, says: "the rights of"},
		{name: "its parameters are out of sight", cluster: []objects{one, withParameters}, apply: plain, want: result.Unknown, says: "of kind ConfigMap"},
		{name: "a dry run makes up for that", cluster: []objects{one, withParameters}, apply: plain, adjust: dryRun(asWritten), want: result.Completes},
		{name: "the change holds them", cluster: []objects{one, withParameters}, apply: objects{gate, plain[0]}, want: result.Wedges, says: "params.data.open"},
		{name: "the change relaxes it", cluster: []objects{one, limits}, apply: append(validating("limits", "{}", "true"), plain...), want: result.Completes},
		{name: "the change binds it after the workload", cluster: []objects{one}, apply: append(limits[:2:2], plain...), want: result.MayWedge, says: "'limits'"},
		{
			name: "the change prunes it last", cluster: []objects{one, limits}, apply: plain, want: result.Wedges, remedies: []string{"remove ValidatingAdmissionPolicyBinding/limits"},
			adjust: func(_ *snapshot.Snapshot, c *forecast.Change, _ *forecast.Options) {
				c.Delete = []manifest.ID{manifests(t, limits[1])[0].ID()}
			},
		},
		{name: "a webhook may satisfy it", cluster: []objects{one, limits, {webhook("defaults", nil)}}, apply: plain, want: result.Unknown, says: "may mend them first"},
		{name: "an older snapshot has none", cluster: []objects{one}, apply: plain, adjust: gap(snapshot.ValidatingAdmissionPolicy, snapshot.NotRead), want: result.Completes, says: "older berth and holds no ValidatingAdmissionPolicy"},

		{
			name: "a new label outdates the dry run", cluster: []objects{one, mesh, {namespace("shop", "{}")}}, apply: objects{namespace("shop", "{mesh: 'on'}"), plain[0]},
			adjust: dryRun(asWritten), want: result.Wedges, says: "it asks for 3100m",
		},
		{
			name: "and so does one that is turned off", cluster: []objects{one, mesh, {namespace("shop", "{mesh: 'on'}")}}, apply: objects{namespace("shop", "{mesh: 'off'}"), plain[0]},
			adjust: dryRun(sidecar), want: result.Completes,
		},
		{name: "berth's own label goes", cluster: []objects{one, {managed(restricted(), "berth", level)}}, apply: opened, want: result.Completes},
		{name: "another's stays", cluster: []objects{one, {managed(restricted(), "kubectl-label", level)}}, apply: opened, want: result.Wedges},
		{name: "a dump does not say whose it is", cluster: []objects{one, {restricted()}}, apply: opened, want: result.Unknown, says: "keeps the labels"},

		{
			name: "a refusal that the change cures", cluster: []objects{one, {managed(restricted(), "berth", level)}}, apply: opened,
			adjust: refused(forecast.Refusal{Message: "violates PodSecurity", Policy: true}), want: result.Completes,
		},
		{
			name: "one that nothing in sight explains", cluster: []objects{one}, apply: opened,
			adjust: refused(forecast.Refusal{Message: "violates PodSecurity", Policy: true}), want: result.Unknown, says: "violates PodSecurity",
		},
	})
}

func TestWebhooks(t *testing.T) {
	plain := objects{web(asWritten)}
	injected := func(name, size string) objects {
		all := running(deployment(name, 1, template(name, "1", "100m")), "n1")
		spec := &all[2].(*corev1.Pod).Spec
		spec.Containers = append(spec.Containers, corev1.Container{Name: "proxy", Resources: corev1.ResourceRequirements{Requests: cpu(size)}})
		return all
	}
	bare := func(name string) objects { return running(deployment(name, 1, template(name, "1", "100m")), "n1") }
	everywhere, optIn := objects{webhook("mesh", nil)}, objects{webhook("mesh", map[string]string{"mesh": "on"})}
	on, off := namespace("shop", "{mesh: 'on'}"), namespace("shop", "{mesh: 'off'}")
	guard := objects{written(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard},
		webhooks: [{name: guard.example.com, rules: [{operations: [CREATE], apiGroups: [""], apiVersions: ["*"], resources: [pods]}]}]}`)}
	resized := bare("web")
	resized[2].(*corev1.Pod).Spec.Containers[0].Resources.Requests = cpu("1500m")
	vertical := func(mode string) objects {
		return objects{written(`{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: web, namespace: shop},
			spec: {targetRef: {kind: Deployment, name: web}, updatePolicy: {updateMode: %q}},
			status: {recommendation: {containerRecommendations: [{containerName: web, target: {cpu: 1950m}}]}}}`, mode)}
	}
	capped := func(of corev1.LimitType) objects {
		return objects{limitRange(corev1.LimitRangeItem{Type: of, Max: cpu("1")})}
	}
	limited := objects{web(func(s *corev1.PodSpec) { s.Containers[0].Resources.Limits = cpu("200m") })}
	full := objects{quota("requests.cpu", "599m")}
	onDeployments := objects{with(webhook("place", nil), func(c *admissionregistrationv1.MutatingWebhookConfiguration) {
		rule := &c.Webhooks[0].Rules[0]
		rule.Operations[0], rule.APIGroups, rule.Resources = admissionregistrationv1.OperationAll, []string{"apps"}, []string{"deployments"}
	})}
	placed := running(with(deployment("web", 1, template("web", "1", "100m")), func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.NodeSelector = map[string]string{"team": "shop"}
	}), "own")
	sameSecond := append(bare("web"), webhook("mesh", nil))
	for _, o := range sameSecond {
		o.(metav1.Object).SetCreationTimestamp(metav1.Unix(1e9, 0))
	}
	one := workers(1)
	runSituations(t, []situation{
		{name: "one may alter a new Deployment", cluster: []objects{one, onDeployments}, apply: plain, want: result.Unknown, says: "may alter the Deployment"},
		{name: "it has left the running one alone", cluster: []objects{one, onDeployments, bare("web")}, apply: plain, want: result.Completes},
		{
			name: "it may have placed the running one", cluster: []objects{one, {node("own", "150m", "team", "shop")}, onDeployments, placed},
			apply: plain, want: result.Unknown, says: "the running template has",
		},
		{
			name: "one may go by a class that the dry run lacked", cluster: []objects{one, everywhere}, want: result.Unknown,
			apply: objects{
				written("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, handler: vm}"),
				web(func(s *corev1.PodSpec) { s.RuntimeClassName = new("vm") }),
			},
			adjust: dryRun(func(s *corev1.PodSpec) { s.RuntimeClassName = nil }),
		},
		{
			name: "a recommendation is fitted to the container's range", cluster: []objects{one, everywhere, bare("web"), vertical("Initial"), capped(corev1.LimitTypeContainer)},
			apply: limited, want: result.Completes,
		},
		{
			name: "and to the pod's", cluster: []objects{one, everywhere, bare("web"), vertical("Initial"), capped(corev1.LimitTypePod), full},
			apply: limited, want: result.Wedges, says: "requested: requests.cpu=500m",
		},
		{
			name: "a dry run has the last word on it", cluster: []objects{one, everywhere, bare("web"), vertical("Initial")}, apply: plain, want: result.Completes,
			adjust: dryRun(func(s *corev1.PodSpec) { s.Containers[0].Resources.Requests = cpu("1") }),
		},
		{name: "the change turns one on", cluster: []objects{one, optIn, {off}, bare("web")}, apply: objects{on, plain[0]}, want: result.Unknown, says: "no running pod shows how"},
		{name: "after the dry run", cluster: []objects{one, optIn, {off}}, apply: objects{on, plain[0]}, adjust: dryRun(asWritten), want: result.Unknown},
		{
			name: "with no right to list them", cluster: []objects{one, {off}}, apply: objects{on, plain[0]}, want: result.Unknown, says: "no right to list",
			adjust: func(s *snapshot.Snapshot, c *forecast.Change, o *forecast.Options) {
				dryRun(asWritten)(s, c, o)
				gap(snapshot.MutatingWebhookConfiguration, snapshot.Forbidden)(s, c, o)
			},
		},
		{name: "the change turns one off", cluster: []objects{one, optIn, {on}, injected("web", "1")}, apply: objects{off, plain[0]}, want: result.Completes},
		{name: "the label is newer than the pods", cluster: []objects{one, optIn, {on}, bare("web")}, apply: plain, want: result.Unknown},
		{
			name: "an annotation turns one on", cluster: []objects{one, everywhere, bare("web")}, want: result.Unknown,
			apply: objects{with(web(asWritten), func(d *appsv1.Deployment) {
				d.Spec.Template.Annotations = map[string]string{"linkerd.io/inject": "enabled"}
			})},
		},
		{name: "it may have come just after the pods", cluster: []objects{one, sameSecond}, apply: plain, want: result.Unknown, says: "no running pod shows how"},
		{name: "it leaves other pods alone", cluster: []objects{one, everywhere, bare("api")}, apply: plain, want: result.Completes},
		{name: "its sidecar would fit", cluster: []objects{one, everywhere, injected("api", "100m")}, apply: plain, want: result.Completes},
		{name: "its sidecar would not", cluster: []objects{one, everywhere, injected("api", "1")}, apply: plain, want: result.Unknown, says: "what pod shop/api-old-0 has"},
		{name: "it raises requests", cluster: []objects{one, everywhere, resized}, apply: plain, want: result.Wedges, says: "it asks for 1500m"},
		{
			name: "one that is gone adds nothing", cluster: []objects{one, injected("web", "1")}, apply: plain, want: result.Completes,
			adjust: func(s *snapshot.Snapshot, _ *forecast.Change, _ *forecast.Options) { s.Taken = time.Unix(1e9, 0) },
		},
		{name: "one may refuse a first install", cluster: []objects{one, guard}, apply: plain, want: result.Unknown, says: "guard.example.com may refuse"},
		{name: "it has let another template in", cluster: []objects{one, guard, bare("web")}, apply: plain, want: result.Unknown, says: "would find nodes, but webhook guard"},
		{
			name: "one may refuse the Deployment", apply: plain, want: result.Unknown, says: "may refuse the Deployment itself",
			cluster: []objects{one, {written(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard},
				webhooks: [{name: guard.example.com, rules: [{operations: [CREATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}]}]}`)}},
		},
		{name: "it has let this one in", cluster: []objects{one, guard, bare("web")}, apply: objects{deployment("web", 2, template("web", "1", "100m"))}, want: result.Completes},
		{name: "what it may refuse fits nowhere", cluster: []objects{one, guard, bare("web")}, apply: objects{oneOf("web", "2", "3")}, want: result.Wedges},
		{
			name: "an annotation sizes its sidecar", cluster: []objects{one, everywhere, injected("web", "100m")}, want: result.Unknown,
			apply: objects{with(web(asWritten), func(d *appsv1.Deployment) {
				d.Spec.Template.Annotations = map[string]string{"sidecar.istio.io/proxyCPU": "4"}
			})},
		},
		{name: "a VerticalPodAutoscaler", cluster: []objects{one, everywhere, bare("web"), vertical("Initial")}, apply: plain, want: result.Wedges, says: "it asks for 1950m"},
		{name: "one that only recommends", cluster: []objects{one, everywhere, bare("web"), vertical("Off")}, apply: plain, want: result.Completes},
	})
}

func TestWebhooksThatGoByTheSender(t *testing.T) {
	const controller = "request.userInfo.username.startsWith('system:serviceaccount:kube-system:')"
	one, plain := workers(1), objects{web(asWritten)}
	only := func(condition string) []objects {
		return []objects{one, {with(webhook("mesh", nil), func(c *admissionregistrationv1.MutatingWebhookConfiguration) {
			c.Webhooks[0].MatchConditions = []admissionregistrationv1.MatchCondition{{Name: "sender", Expression: condition}}
		})}}
	}
	byDeployer := func(edit func(*corev1.PodSpec)) adjustment {
		return func(s *snapshot.Snapshot, c *forecast.Change, o *forecast.Options) {
			s.Reader = &authenticationv1.UserInfo{Username: "deployer", Groups: []string{"platform"}}
			dryRun(edit)(s, c, o)
		}
	}
	const byRight = "!authorizer.group('').resource('nodes').check('delete').allowed()"
	bare, resized := running(oneOf("web", "1", "100m"), "n1"), running(oneOf("web", "1", "100m"), "n1")
	resized[2].(*corev1.Pod).Spec.Containers[0].Resources.Requests = cpu("1500m")
	huge := func(s *corev1.PodSpec) { s.Containers[0].Resources.Requests = cpu("9") }
	runSituations(t, []situation{
		{name: "it gets only the controller's pods", cluster: only(controller), apply: plain, adjust: byDeployer(asWritten), want: result.Unknown, says: "may alter its pods"},
		{name: "it gets only the dry run", cluster: only("!" + controller), apply: plain, adjust: byDeployer(huge), want: result.Completes},
		{name: "and so does not count without one", cluster: only("!" + controller), apply: plain, want: result.Completes},
		{name: "it gets both", cluster: only("!('system:nodes' in request.userInfo.groups)"), apply: plain, adjust: byDeployer(huge), want: result.Wedges},
		{name: "the deployer's group is exempt", cluster: only("!('platform' in request.userInfo.groups)"), apply: plain, adjust: byDeployer(asWritten), want: result.Unknown},
		{name: "the deployer is not known", cluster: only("!('system:nodes' in request.userInfo.groups)"), apply: plain, adjust: dryRun(asWritten), want: result.Unknown},
		{name: "a right exempts", cluster: only(byRight), apply: plain, adjust: byDeployer(asWritten), want: result.Unknown},
		{name: "and may exempt only the controller", cluster: append(only(byRight), bare), apply: plain, adjust: byDeployer(huge), want: result.Completes},
		{name: "it has resized the running pods", cluster: append(only(controller), resized), apply: plain, adjust: byDeployer(asWritten), want: result.Wedges, says: "it asks for 1500m"},
		{name: "it goes by the object", cluster: only("has(object.spec)"), apply: plain, adjust: dryRun(asWritten), want: result.Completes},
	})
}

func TestAdmissionOfNewNamespacesAndClaims(t *testing.T) {
	on := func(resource string, admission objects) objects {
		spec := admission[0].(*unstructured.Unstructured).Object["spec"].(map[string]any)
		spec["matchConstraints"].(map[string]any)["resourceRules"].([]any)[0].(map[string]any)["resources"] = []any{resource}
		return admission
	}
	setting := func(resource, patch string) objects {
		return on(resource, bound("Mutating", "set", "{}",
			fmt.Sprintf("reinvocationPolicy: Never, mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: %q}}]", patch), ""))
	}
	hook := func(resource string) objects {
		return objects{with(webhook("set", nil), func(c *admissionregistrationv1.MutatingWebhookConfiguration) {
			c.Webhooks[0].Rules[0].Resources = []string{resource}
		})}
	}
	restrict := setting("namespaces", `Object{metadata: Object.metadata{labels: {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	reclass := setting("persistentvolumeclaims", `Object{spec: Object.spec{storageClassName: "absent"}}`)
	class := objects{written(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: disk.example.com, volumeBindingMode: WaitForFirstConsumer,
		metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`)}
	claim := func(name string) *unstructured.Unstructured {
		return written("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: shop}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}", name)
	}
	mounted := objects{claim("data"), web(func(s *corev1.PodSpec) {
		s.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	})}
	migrate := job("migrate", 1, template("migrate", "1", "100m"))
	migrate.Annotations = map[string]string{manifest.HookAnnotation: "pre-install"}
	one, plain, shop := workers(1), objects{web(asWritten)}, objects{namespace("shop", "{}")}
	runSituations(t, []situation{
		{name: "a policy labels the namespace", cluster: []objects{one, restrict}, apply: objects{shop[0], plain[0]}, want: result.Wedges, says: "violates PodSecurity"},
		{name: "and one that has no manifest", cluster: []objects{one, restrict}, apply: plain, want: result.Wedges, says: "violates PodSecurity"},
		{name: "before a hook", cluster: []objects{one, restrict}, apply: objects{shop[0], migrate}, want: result.Wedges, says: "violates PodSecurity"},
		{
			name: "a policy refuses the pods' account", cluster: []objects{one, on("serviceaccounts", validating("none", "{}", "false"))}, want: result.Unknown, says: "a policy refuses ServiceAccount web",
			apply: objects{&corev1.ServiceAccount{ObjectMeta: meta("web")}, web(func(s *corev1.PodSpec) { s.ServiceAccountName = "web" })},
		},
		{name: "it leaves alone a namespace that exists", cluster: []objects{one, restrict, shop}, apply: objects{shop[0], plain[0]}, want: result.Completes},
		{name: "a webhook may alter it", cluster: []objects{one, hook("namespaces")}, apply: plain, want: result.Unknown, says: "may alter Namespace shop"},
		{name: "a claim as it is written", cluster: []objects{one, class}, apply: mounted, want: result.Completes},
		{name: "a policy gives it another class", cluster: []objects{one, class, reclass}, apply: mounted, want: result.Wedges, says: "can serve claim data"},
		{name: "but not one that is there", cluster: []objects{one, class, reclass, {claim("data")}}, apply: mounted, want: result.Completes},
		{
			name: "a policy refuses it", cluster: []objects{one, class, on("persistentvolumeclaims", validating("class", "{}", "object.spec.storageClassName != 'standard'"))},
			apply: mounted, want: result.Unknown, says: "a policy refuses PersistentVolumeClaim data",
		},
		{name: "a webhook may alter the claim", cluster: []objects{one, class, hook("persistentvolumeclaims")}, apply: mounted, want: result.Unknown, says: "may alter PersistentVolumeClaim data"},
		{name: "but it is another's", cluster: []objects{one, class, hook("persistentvolumeclaims")}, apply: objects{claim("other"), plain[0]}, want: result.Completes},
	})
}

func TestSamplePodHasARealOwner(t *testing.T) {
	t.Parallel()
	snap := snapshotOf(t, running(deployment("web", 1, template("web", "1", "1")), "n1"), running(statefulSet("db", 1, template("db", "1", "1")), "n1"))
	for i, want := range [][2]string{{"web-old", ""}, {"db", "db-1"}} {
		pod, err := sample.Pod(snap, manifests(t, web(asWritten), statefulSet("db", 1, template("db", "2", "1")))[i])
		must(t, err)
		if got := [2]string{pod.OwnerReferences[0].Name, pod.Name}; got != want || len(pod.Labels) < 2 {
			t.Errorf("owner and name are %q, not %q; labels %v", got, want, pod.Labels)
		}
	}
}
