package forecast_test

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{"cpu": resource.MustParse(amount)}
}

func gap(kind snapshot.Kind, reason snapshot.GapReason) func(*snapshot.Snapshot, *forecast.Change, *forecast.Options) {
	return func(s *snapshot.Snapshot, _ *forecast.Change, _ *forecast.Options) {
		s.Gaps = map[snapshot.Kind]snapshot.Gap{kind: {Reason: reason}}
	}
}

func TestAdmission(t *testing.T) {
	one := []objects{workers(1)}
	plain := objects{web(func(*corev1.PodSpec) {})}
	old := running(deployment("web", 1, template("web", "1", "100m")), "n1")
	full := []objects{workers(1), old, {quota("pods", "1")}}
	restricted := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}}
	sandboxed := objects{web(func(s *corev1.PodSpec) { s.RuntimeClassName = new("vm") })}
	account := web(func(s *corev1.PodSpec) { s.ServiceAccountName = "shop" })
	sidecar := corev1.Container{Name: "proxy", Resources: corev1.ResourceRequirements{Requests: cpu("1")}}
	injected := running(deployment("web", 1, template("web", "1", "100m")), "n1")
	injected[2] = with(injected[2].(*corev1.Pod), func(p *corev1.Pod) { p.Spec.Containers = append(p.Spec.Containers, sidecar) })
	runSituations(t, []situation{
		{
			name: "a limit implies a request", cluster: one, want: result.Wedges, says: "it asks for 3",
			apply: objects{web(func(s *corev1.PodSpec) { s.Containers[0].Resources = corev1.ResourceRequirements{Limits: cpu("3")} })},
		},
		{name: "a full quota", cluster: full, apply: plain, want: result.Wedges, says: "none is even Pending", remedies: []string{"raise pods to 2", "maxUnavailable to 1"}},
		{
			name: "a rollout inside a full quota", cluster: full, want: result.Completes, says: "backs off",
			apply: objects{with(web(func(*corev1.PodSpec) {}), func(d *appsv1.Deployment) { d.Spec.Strategy = rolling("1", "1") })},
		},
		{name: "the change raises the quota", cluster: full, apply: append(objects{quota("pods", "2")}, plain...), want: result.Completes},
		{
			name: "a quota of another scope", apply: plain, want: result.Completes,
			cluster: []objects{workers(1), old, {with(quota("pods", "0"), func(q *corev1.ResourceQuota) { q.Spec.Scopes = []corev1.ResourceQuotaScope{"BestEffort"} })}},
		},
		{
			name: "a quota that demands limits", cluster: []objects{workers(1), {quota("limits.cpu", "9")}}, apply: plain,
			want: result.Wedges, says: "must specify limits.cpu", remedies: []string{"set limits.cpu to 100m in container web"},
		},
		{
			name: "two quotas make demands of an init container", want: result.Wedges,
			cluster:  []objects{workers(1), {quota("cpu", "9"), with(quota("limits.memory", "9Gi"), func(q *corev1.ResourceQuota) { q.Name = "other" })}},
			apply:    objects{web(func(s *corev1.PodSpec) { s.InitContainers = []corev1.Container{{Name: "setup", Image: "setup"}} })},
			remedies: []string{"limits.memory to 128Mi and requests.cpu to 100m in container setup, and limits.memory to 64Mi in container web"},
		},
		{
			name: "a quota demands limits of a sidecar", cluster: []objects{workers(2), injected, {quota("limits.cpu", "9")}}, apply: plain,
			want: result.Wedges, remedies: []string{"take limits.cpu out of ResourceQuota/shop/budget"},
		},
		{
			name: "a remedy outdates the dry run", cluster: one, apply: objects{deployment("web", 1, template("web", "1", "2500m"))},
			adjust: func(_ *snapshot.Snapshot, c *forecast.Change, _ *forecast.Options) {
				c.Admitted = map[manifest.ID]*corev1.Pod{c.Apply[0].ID(): podOf(template("web", "1", "2500m"), "web", "", "", "", nil)}
			},
			want: result.Wedges, remedies: []string{"lower the cpu request"},
		},
		{name: "a quota of ReplicaSets", cluster: []objects{workers(1), old, {quota("count/replicasets.apps", "1")}}, apply: plain, want: result.Wedges, says: "count/replicasets.apps"},
		{
			name: "a default limit under the request", apply: plain, want: result.Wedges, says: "must be less than or equal to cpu limit",
			cluster: []objects{workers(1), {limitRange(corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Default: cpu("50m")})}},
		},
		{name: "Pod Security", cluster: one, apply: append(objects{restricted}, plain...), want: result.Wedges, says: `violates PodSecurity "restricted:latest"`},
		{name: "a missing RuntimeClass", cluster: one, apply: sandboxed, want: result.Wedges, says: `RuntimeClass "vm" not found`},
		{name: "one that a dump may lack", cluster: one, apply: sandboxed, adjust: gap(snapshot.RuntimeClass, snapshot.NotInDump), want: result.Unknown},
		{
			name: "a RuntimeClass's overhead", apply: sandboxed, want: result.Wedges, says: "it asks for 2100m",
			cluster: []objects{workers(1), {&nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "vm"}, Overhead: &nodev1.Overhead{PodFixed: cpu("2")}}}},
		},
		{name: "a missing ServiceAccount", cluster: one, apply: objects{account}, want: result.Wedges, says: `serviceaccount "shop" not found`},
		{name: "one in the change", cluster: one, apply: objects{account, &corev1.ServiceAccount{ObjectMeta: meta("shop")}}, want: result.Completes},
		{name: "the running pods' sidecar", cluster: []objects{workers(1), injected}, apply: plain, want: result.Wedges, says: "it asks for 1100m"},
	})
}

func TestARefusedControllerMayLoseEveryShareOfAQuota(t *testing.T) {
	t.Parallel()
	db := func(version string) *appsv1.StatefulSet { return statefulSet("db", 12, template("db", version, "10m")) }
	snap := snapshotOf(t, workers(1), running(oneOf("web", "1", "100m"), "n1"), running(db("1"), slices.Repeat([]string{"n1"}, 12)...), objects{quota("pods", "13")})
	all, err := forecast.Run(t.Context(), snap, forecast.Change{Apply: manifests(t, oneOf("web", "2", "100m"), db("2"))}, forecast.Options{VerdictsOnly: true})
	must(t, err)
	if web := all.Workloads[0]; web.Verdict != result.MayWedge {
		t.Errorf("got %s: %s", web.Verdict, web.Reason)
	}
}

func TestWhatAdmissionAddsWithNoDryRun(t *testing.T) {
	mutated := func(node string, mutate func(*corev1.PodSpec)) objects {
		all := running(deployment("web", 1, template("web", "1", "100m")), node)
		mutate(&all[2].(*corev1.Pod).Spec)
		return all
	}
	plain, dedicated := objects{web(func(*corev1.PodSpec) {})}, objects{tainted("t", "a")}
	gpus := corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	gpuNode := func(version string) []objects {
		return []objects{{with(node("g", "2"), func(n *corev1.Node) {
			n.Spec.Taints = []corev1.Taint{{Key: "nvidia.com/gpu", Value: "present", Effect: corev1.TaintEffectNoSchedule}}
			n.Status.NodeInfo.KubeletVersion, n.Status.Allocatable["nvidia.com/gpu"] = version, gpus["nvidia.com/gpu"]
		})}}
	}
	trainer := objects{web(func(s *corev1.PodSpec) { s.Containers[0].Resources.Limits = gpus })}
	runSituations(t, []situation{
		{
			name: "a toleration", apply: plain, want: result.Completes,
			cluster: []objects{dedicated, mutated("t", func(s *corev1.PodSpec) { s.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: "Exists"}} })},
		},
		{
			name: "a node selector", apply: plain, want: result.Wedges, says: "nodeSelector team=shop",
			cluster: []objects{workers(1), {node("own", "150m", "team", "shop")}, mutated("own", func(s *corev1.PodSpec) { s.NodeSelector = map[string]string{"team": "shop"} })},
		},
		{
			name: "a scheduler", apply: plain, want: result.Unknown, says: "fargate-scheduler",
			cluster: []objects{dedicated, mutated("t", func(s *corev1.PodSpec) { s.SchedulerName = "fargate-scheduler" })},
		},
		{name: "GKE tolerates a device's taint", cluster: gpuNode("v1.34.1-gke.100"), apply: trainer, want: result.Completes},
		{name: "a plain server does not", cluster: gpuNode("v1.34.1"), apply: trainer, want: result.Wedges},
	})
}

func TestWhatPodsNeedToStart(t *testing.T) {
	one := []objects{workers(1)}
	needs := func(optional bool) *appsv1.Deployment {
		return web(func(s *corev1.PodSpec) {
			s.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "keys"}, Optional: &optional}}}
		})
	}
	synced := needs(false)
	synced.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "vault", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "secrets-store.csi.k8s.io"}}}}
	keys := objects{&corev1.Secret{ObjectMeta: meta("keys")}}
	hook := func(events string) objects {
		j := job("migrate", 1, &needs(false).Spec.Template)
		j.Annotations = map[string]string{manifest.HookAnnotation: events}
		return objects{j, keys[0]}
	}
	role := func(verb string) *rbacv1.Role {
		return &rbacv1.Role{ObjectMeta: meta("web"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{verb}}}}
	}
	recorded := func(_ *snapshot.Snapshot, c *forecast.Change, _ *forecast.Options) { c.Attempt = forecast.Fresh }
	runSituations(t, []situation{
		{name: "a hook runs before its Secret", cluster: one, apply: hook("pre-install"), adjust: recorded, want: result.Wedges, says: "applied only once this has finished"},
		{name: "on any operation", cluster: one, apply: hook("pre-install,pre-upgrade"), want: result.Wedges},
		{name: "a hook that may not run", cluster: one, apply: hook("pre-upgrade"), want: result.Completes},
		{name: "a hook that may run last", cluster: one, apply: hook("post-install,pre-upgrade"), adjust: recorded, want: result.Completes},
		{name: "a hook finds the last revision's", cluster: []objects{workers(1), keys}, apply: hook("pre-upgrade"), adjust: recorded, want: result.Completes},
		{name: "a missing Secret", cluster: one, apply: objects{needs(false)}, want: result.Wedges, says: "Secret/shop/keys is in neither"},
		{
			name: "a node would not make up for it", cluster: []objects{{node("small", "10m", "agentpool", "a")}, {tainted("t", "a")}}, apply: objects{needs(false)},
			want: result.Wedges, says: "Secret/shop/keys is in neither",
			check: func(t *testing.T, w result.Forecast) {
				if len(w.Remedies) > 0 {
					t.Errorf("%q would not let the pods start", w.Remedies)
				}
			},
		},
		{name: "one that a pod has the right to make", cluster: one, apply: objects{role("create"), needs(false)}, want: result.Unknown, says: "Role/shop/web may create it"},
		{name: "one that its volume's driver may make", cluster: one, apply: objects{synced}, want: result.Unknown, says: "CSI driver may create it"},
		{name: "a right to read is not that", cluster: one, apply: objects{role("get"), needs(false)}, want: result.Wedges},
		{name: "an optional one", cluster: one, apply: objects{needs(true)}, want: result.Completes},
		{name: "one in the cluster", cluster: []objects{workers(1), keys}, apply: objects{needs(false)}, want: result.Completes},
		{name: "one in the input", cluster: one, apply: append(objects{needs(false)}, keys...), want: result.Completes},
		{name: "no right to look", cluster: one, apply: objects{needs(false)}, adjust: gap(snapshot.Secret, snapshot.Forbidden), want: result.Completes, says: "could not be looked up"},
		{
			name: "one that a custom resource may make", cluster: one, apply: objects{needs(false)}, want: result.Unknown, says: "Certificate/shop/web may create it",
			adjust: func(_ *snapshot.Snapshot, c *forecast.Change, _ *forecast.Options) {
				c.Apply = append(c.Apply, manifest.New(map[string]any{
					"apiVersion": "example.com/v1", "kind": "Certificate", "metadata": map[string]any{"namespace": "shop", "name": "web"},
				}, nil))
			},
		},
		{
			name: "one that the change deletes", cluster: []objects{workers(1), keys}, apply: objects{needs(false)}, want: result.MayWedge, says: "which this change deletes",
			adjust: func(_ *snapshot.Snapshot, c *forecast.Change, _ *forecast.Options) {
				c.Delete = []manifest.ID{{Kind: "Secret", Namespace: "shop", Name: "keys"}}
			},
		},
	})
}

func mounting(t *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	t.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	return t
}

func TestVolumes(t *testing.T) {
	class := objects{&storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "zonal", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: "disk.example.com", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}}
	db := objects{with(statefulSet("web", 2, template("web", "1", "100m")), func(s *appsv1.StatefulSet) {
		s.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{*claim("data")}
	})}
	data := func() *corev1.PersistentVolumeClaim {
		return with(claim("data"), func(c *corev1.PersistentVolumeClaim) { c.Namespace = "shop" })
	}
	oneZone := objects{node("n1", "2"), node("n2", "2")}
	driver := func(attaches bool) objects {
		return objects{&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: "disk.example.com"}, Spec: storagev1.CSIDriverSpec{AttachRequired: &attaches}}}
	}
	scratch := with(template("web", "2", "100m"), func(t *corev1.PodTemplateSpec) {
		source := &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: data().Spec}}
		t.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: source}}}
	})
	earlier := with(scratch.DeepCopy(), func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = "web:1" })
	oldScratch := with(data(), func(c *corev1.PersistentVolumeClaim) { c.Name = "web-old-0-scratch" })
	attached := objects{
		with(data(), func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeName = "disk" }),
		&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Spec: corev1.PersistentVolumeSpec{AccessModes: data().Spec.AccessModes}},
		&storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: storagev1.VolumeAttachmentSpec{
			NodeName: "n1", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("disk")},
		}},
	}
	runSituations(t, []situation{
		{name: "claim templates", cluster: []objects{workers(2), class}, apply: db, want: result.Completes},
		{
			name: "replicas share a new volume that attaches", cluster: []objects{oneZone, class, driver(true)},
			apply: objects{data(), deployment("web", 2, mounting(repelling("1")))}, want: result.Wedges, says: "attaches to one node at a time",
		},
		{
			name: "or one that does not", cluster: []objects{oneZone, class, driver(false)},
			apply: objects{data(), deployment("web", 2, mounting(repelling("1")))}, want: result.Completes,
		},
		{
			name: "a quota of ephemeral claims", cluster: []objects{workers(2), class, {quota("persistentvolumeclaims", "1")}}, apply: objects{deployment("web", 2, scratch)},
			want: result.Wedges, says: "ephemeral volume: exceeded quota", remedies: []string{"raise persistentvolumeclaims to 2"},
		},
		{
			name: "an old pod's goes with it", apply: objects{with(deployment("web", 1, scratch), func(d *appsv1.Deployment) { d.Spec.Strategy = rolling("1", "1") })},
			cluster: []objects{workers(2), class, {quota("persistentvolumeclaims", "1"), oldScratch}, running(deployment("web", 1, earlier), "n1")}, want: result.Completes,
		},
		{name: "no class serves them", cluster: []objects{workers(2)}, apply: db, want: result.Wedges, says: "claim data-web-0"},
		{name: "a dump with no classes", cluster: []objects{workers(2)}, apply: db, adjust: gap(snapshot.StorageClass, snapshot.NotInDump), want: result.Unknown},
		{
			name: "a quota of claims", cluster: []objects{workers(2), class, {quota("persistentvolumeclaims", "1")}}, apply: db,
			want: result.Wedges, remedies: []string{"raise persistentvolumeclaims to 2"},
		},
		{name: "a missing claim", cluster: []objects{workers(2)}, apply: objects{deployment("web", 1, mounting(template("web", "1", "1")))}, want: result.Wedges, says: `"data" not found`},
		{
			name: "the first pod pins the volume to its zone", cluster: []objects{workers(2), class},
			apply: objects{data(), deployment("web", 2, mounting(repelling("1")))}, want: result.Wedges, says: "cannot reach the volume of claim data",
		},
		{
			name: "the old pod holds a ReadWriteOnce volume", cluster: []objects{workers(2), attached, running(deployment("web", 1, mounting(repelling("1"))), "n1")},
			apply: objects{deployment("web", 1, mounting(repelling("2")))}, want: result.Wedges, says: "attaches to one node at a time", remedies: []string{"Recreate"},
		},
	})
}

func TestUnknown(t *testing.T) {
	one := []objects{workers(1)}
	plain := objects{web(func(*corev1.PodSpec) {})}
	runSituations(t, []situation{
		{name: "another scheduler", cluster: one, apply: objects{web(func(s *corev1.PodSpec) { s.SchedulerName = "volcano" })}, want: result.Unknown, says: "volcano"},
		{name: "a gate", cluster: one, apply: objects{web(func(s *corev1.PodSpec) { s.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}} })}, want: result.Unknown, says: "gate queue"},
		{name: "a device", cluster: one, apply: objects{web(func(s *corev1.PodSpec) { s.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} })}, want: result.Unknown, says: "resource claims"},
		{
			name: "namespaces that a dump lacks", cluster: one, adjust: gap(snapshot.Namespace, snapshot.NotInDump), want: result.Unknown, says: "namespaces' labels",
			apply: objects{web(func(s *corev1.PodSpec) {
				term := repel("cache", corev1.LabelHostname)
				term.NamespaceSelector = selecting("cache")
				s.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}}
			})},
		},
		{name: "too many pods", cluster: one, apply: objects{deployment("web", 1<<30, repelling("1"))}, want: result.Unknown, says: "more than berth simulates"},
		{name: "no right to nodes", cluster: one, apply: plain, adjust: gap(snapshot.Node, snapshot.Forbidden), want: result.Unknown, says: "no right to list nodes"},
		{name: "no right to quotas", cluster: one, apply: plain, adjust: gap(snapshot.ResourceQuota, snapshot.Forbidden), want: result.Unknown, says: "ResourceQuotas"},
	})
}
