package snapshot

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
)

// DigestAnnotation holds, on a snapshot's workloads and revisions, a salted
// digest of the pod template as it was before it was cut down.
const DigestAnnotation = "snapshot.berth.dev/template-digest"

const (
	// restartedAt is what kubectl rollout restart adds to a template. An apply
	// leaves it there, so it follows the digest instead of going into it.
	restartedAt      = "kubectl.kubernetes.io/restartedAt"
	restartSeparator = "@"
	digestBytes      = 16
)

// generatedLabels are added to templates by controllers and the API server.
var generatedLabels = []string{
	appsv1.DefaultDeploymentUniqueLabelKey,
	batchv1.ControllerUidLabel, batchv1.JobNameLabel, "controller-uid", "job-name",
}

// SameTemplate reports whether applying template would leave the pod template
// of one of the snapshot's workloads, ReplicaSets or ControllerRevisions as it
// is. The template must be whole, and need not be defaulted.
func (s *Snapshot) SameTemplate(o metav1.Object, template *corev1.PodTemplateSpec) bool {
	have, want := o.GetAnnotations()[DigestAnnotation], s.digest(template)
	return want != "" && (have == want || strings.HasPrefix(have, want+restartSeparator))
}

// SameRevision reports whether two of one snapshot's objects had the same pod
// template, as a Deployment and its newest ReplicaSet do.
func SameRevision(a, b metav1.Object) bool {
	digest := a.GetAnnotations()[DigestAnnotation]
	return digest != "" && digest == b.GetAnnotations()[DigestAnnotation]
}

// SameWhenCut reports whether a template is that of one of a snapshot's objects in all that the snapshot keeps.
func SameWhenCut(o metav1.Object, template *corev1.PodTemplateSpec) bool {
	kept := func(t *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
		t = canonical(new(cutTemplate(t)))
		// A merge may put what others added in another place.
		slices.SortFunc(t.Spec.Containers, func(a, b corev1.Container) int { return cmp.Compare(a.Name, b.Name) })
		slices.SortFunc(t.Spec.Volumes, func(a, b corev1.Volume) int { return cmp.Compare(a.Name, b.Name) })
		return t
	}
	own := TemplateOf(o)
	return own != nil && equality.Semantic.DeepEqual(kept(own), kept(template))
}

// HasTemplateOf is SameRevision for a workload that may be whole, and so have no digest.
func (s *Snapshot) HasTemplateOf(o, workload metav1.Object) bool {
	if workload.GetAnnotations()[DigestAnnotation] == "" {
		return s.SameTemplate(o, TemplateOf(workload))
	}
	return SameRevision(o, workload)
}

// TemplateOf returns the pod template of a workload or ControllerRevision, or
// nil if the object has none.
func TemplateOf(o metav1.Object) *corev1.PodTemplateSpec {
	switch o := o.(type) {
	case *appsv1.Deployment:
		return &o.Spec.Template
	case *appsv1.ReplicaSet:
		return &o.Spec.Template
	case *appsv1.StatefulSet:
		return &o.Spec.Template
	case *appsv1.DaemonSet:
		return &o.Spec.Template
	case *corev1.ReplicationController:
		return o.Spec.Template
	case *batchv1.Job:
		return &o.Spec.Template
	case *batchv1.CronJob:
		return &o.Spec.JobTemplate.Spec.Template
	case *appsv1.ControllerRevision:
		var patch revisionPatch
		if utiljson.Unmarshal(o.Data.Raw, &patch) == nil && len(patch.Spec.Template.Spec.Containers) > 0 {
			return &patch.Spec.Template.PodTemplateSpec
		}
	}
	return nil
}

// revisionPatch is the data of a StatefulSet's or DaemonSet's revision.
type revisionPatch struct {
	Spec struct {
		Template struct {
			Patch                  string `json:"$patch"`
			corev1.PodTemplateSpec `json:",inline"`
		} `json:"template"`
	} `json:"spec"`
}

func (s *Snapshot) digest(template *corev1.PodTemplateSpec) string {
	if template == nil {
		return ""
	}
	mac := hmac.New(sha256.New, s.Salt)
	if err := json.NewEncoder(mac).Encode(canonical(template)); err != nil {
		return ""
	}
	digest := hex.EncodeToString(mac.Sum(nil)[:digestBytes])
	if at, ok := template.Annotations[restartedAt]; ok {
		digest += restartSeparator + at
	}
	return digest
}

// canonical returns a copy that reads the same for any two templates that the
// controllers take to be equal.
func canonical(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	holder := corev1.PodTemplate{Template: *template.DeepCopy()}
	coredefaults.SetObjectDefaults_PodTemplate(&holder)
	t := &holder.Template
	for _, key := range generatedLabels {
		delete(t.Labels, key)
	}
	delete(t.Annotations, restartedAt)
	t.Spec.ServiceAccountName = cmp.Or(t.Spec.ServiceAccountName, t.Spec.DeprecatedServiceAccount)
	t.Spec.DeprecatedServiceAccount = ""
	for _, containers := range [][]corev1.Container{t.Spec.InitContainers, t.Spec.Containers} {
		for _, c := range containers {
			toDecimal(c.Resources.Requests)
			toDecimal(c.Resources.Limits)
		}
	}
	return t
}

// toDecimal makes 1Gi and 1073741824 print alike.
func toDecimal(list corev1.ResourceList) {
	for name, quantity := range list {
		list[name] = *resource.NewDecimalQuantity(*quantity.AsDec(), resource.DecimalSI)
	}
}
