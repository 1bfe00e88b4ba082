// Package sample makes what stands for a workload's pods, ReplicaSet and claims in a dry run. It uses no network.
package sample

import (
	"cmp"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kubecontroller "k8s.io/kubernetes/pkg/controller"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"github.com/berth-k8s/berth/internal/forecast/overlay"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// These stand in for what the server has yet to generate.
const (
	suffix = "x7k2p"
	noUID  = "00000000-0000-0000-0000-000000000000"
)

// ownerOf does not block the owner's deletion, since that takes a right which a deployer may lack.
func ownerOf(o *manifest.Object) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Name: cmp.Or(o.GetName(), o.GetGenerateName()+suffix), UID: cmp.Or(o.GetUID(), noUID), Controller: new(true),
	}
}

// Pod returns a pod like those that a workload's controller creates, for a
// server's dry run. Its owner exists wherever one does, since a webhook may look
// that up, as a VerticalPodAutoscaler's does.
func Pod(snap *snapshot.Snapshot, o *manifest.Object) (*corev1.Pod, error) {
	object, err := overlay.Workload(o)
	if err != nil {
		return nil, err
	}
	template := simulate.TemplateOf(object)
	if template == nil {
		return nil, fmt.Errorf("%s has no pod template", o)
	}
	hash := kubecontroller.ComputeHash(template, nil)
	owner := ownerOf(o)
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{Namespace: o.GetNamespace(), Annotations: template.Annotations}}
	var own labels.Set
	switch object := object.(type) {
	case *appsv1.Deployment:
		own, owner.Kind, owner.Name = labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash}, manifest.ReplicaSet.Kind, owner.Name+"-"+hash
		for _, rs := range snap.ReplicaSets {
			if id, _ := simulate.ControllerOf(rs); id == o.ID() && rs.DeletionTimestamp == nil {
				owner.Name, owner.UID = rs.Name, cmp.Or(rs.UID, owner.UID)
			}
		}
	case *appsv1.StatefulSet:
		// The name of a pod that exists would get the dry run refused.
		ordinal, taken := 0, map[string]bool{}
		for _, p := range snap.Pods {
			if p.Namespace == pod.Namespace {
				taken[p.Name] = true
			}
		}
		for taken[owner.Name+"-"+strconv.Itoa(ordinal)] {
			ordinal++
		}
		pod.Name = owner.Name + "-" + strconv.Itoa(ordinal)
		pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, object.Spec.ServiceName
		own = labels.Set{appsv1.ControllerRevisionHashLabelKey: owner.Name + "-" + hash, appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(ordinal)}
		simulate.MountClaims(&pod.Spec, object, pod.Name)
	case *appsv1.DaemonSet:
		own = labels.Set{appsv1.ControllerRevisionHashLabelKey: hash}
		daemonutil.AddOrUpdateDaemonPodTolerations(&pod.Spec)
	case *batchv1.Job:
		uid := string(owner.UID)
		own = labels.Set{batchv1.JobNameLabel: owner.Name, "job-name": owner.Name, batchv1.ControllerUidLabel: uid, "controller-uid": uid}
	}
	if pod.GenerateName, pod.Labels = owner.Name+"-", labels.Merge(template.Labels, own); o.GroupKind() != manifest.Pod {
		pod.OwnerReferences = []metav1.OwnerReference{owner}
	}
	return pod, nil
}
