package simulate

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/internal/batch"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/readiness"
	"github.com/berth-k8s/berth/internal/snapshot"
)

const revisionLabel = appsv1.ControllerRevisionHashLabelKey

func (p *plan) planStatefulSet(set *appsv1.StatefulSet) {
	p.revision = set.Name + "-" + p.revision + "x"
	for _, revision := range p.sim.index.revisions[p.ID] {
		if p.matches(revision) {
			p.revision = revision.Name
		}
	}
	if live, ok := p.Live.(*appsv1.StatefulSet); ok && p.SameTemplate {
		p.revision = live.Status.UpdateRevision
	}
}

// statefulSet mirrors the StatefulSet controller's updateStatefulSet. Pods are
// known by index, which is their ordinal less ordinals.start.
type statefulSet struct {
	*tracker
	object          *appsv1.StatefulSet
	replicas, first int
	ordered         bool
	byIndex         map[int]*pod
}

func newStatefulSet(t *tracker, o *appsv1.StatefulSet) controller {
	s := &statefulSet{
		tracker: t, object: o, replicas: int(*o.Spec.Replicas), byIndex: map[int]*pod{},
		ordered: o.Spec.PodManagementPolicy != appsv1.ParallelPodManagement,
	}
	if o.Spec.Ordinals != nil {
		s.first = int(o.Spec.Ordinals.Start)
	}
	for _, object := range t.plan.pods {
		if ordinal, err := strconv.Atoi(strings.TrimPrefix(object.Name, o.Name+"-")); err == nil {
			s.byIndex[ordinal-s.first] = t.adopt(object, t.revision == "" || object.Labels[revisionLabel] == t.revision, s)
		}
	}
	return s
}

func (s *statefulSet) rolls() bool {
	return s.object.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
}

func (s *statefulSet) partition() int {
	return batch.Partition(s.object, s.replicas, s.target(s.replicas))
}

func (s *statefulSet) sync() {
	if !s.started {
		return
	}
	if s.Unsticks && s.rolls() {
		s.unstick()
	}
	maps.DeleteFunc(s.byIndex, func(_ int, p *pod) bool { return p.state == gone })
	if !s.fill() || !s.trim() {
		return
	}
	if s.rolls() {
		s.update()
	}
	if s.settled(s.partition()) {
		s.reach()
	}
}

// unstick mirrors readiness.Stuck.
func (s *statefulSet) unstick() {
	if slices.ContainsFunc(s.pods, func(p *pod) bool { return p.state == terminating || p.isNew && p.state < ready }) {
		return
	}
	for i := s.partition(); i < s.replicas; i++ {
		if p := s.byIndex[i]; p != nil && p.state < ready && !p.created && readiness.IsBroken(p.Pod, s.plan.pods) {
			s.run.delete(p)
			return
		}
	}
}

// fill mirrors processReplica, and reports whether the sync goes on.
func (s *statefulSet) fill() bool {
	for i := range s.replicas {
		if s.byIndex[i] == nil && !s.createPod(i) {
			return false
		}
		if s.ordered && s.byIndex[i].state != ready {
			return false
		}
	}
	return true
}

// trim mirrors processCondemned, and reports whether the sync goes on.
func (s *statefulSet) trim() bool {
	condemned := slices.DeleteFunc(slices.Sorted(maps.Keys(s.byIndex)), func(i int) bool { return i >= 0 && i < s.replicas })
	firstDown := slices.IndexFunc(condemned, func(i int) bool { return s.byIndex[i].state != ready })
	for position, i := range slices.Backward(condemned) {
		p := s.byIndex[i]
		if !s.ordered || p.state == ready || position == firstDown {
			s.run.delete(p)
		}
		if s.ordered {
			return false
		}
	}
	return true
}

func (s *statefulSet) update() {
	// Until MaxUnavailableStatefulSet was on by default, one pod went at a time.
	if !s.run.since(36, 37) {
		for i := s.replicas - 1; i >= s.partition(); i-- {
			if p := s.byIndex[i]; !isUpdated(p) {
				if !p.isNew {
					s.run.delete(p)
				}
				return
			}
		}
		return
	}

	// updateStatefulSetAfterInvariantEstablished.
	room := s.maxUnavailable()
	for i := range s.replicas {
		if s.byIndex[i].state != ready {
			room--
		}
	}
	for i := s.replicas - 1; i >= s.partition(); i-- {
		switch p := s.byIndex[i]; {
		case !isOld(p):
		case p.state != ready:
			s.run.delete(p)
		case room > 0:
			room--
			s.run.delete(p)
		}
	}
}

func (s *statefulSet) maxUnavailable() int {
	if rolling := s.object.Spec.UpdateStrategy.RollingUpdate; rolling != nil && rolling.MaxUnavailable != nil {
		// It fails only on a value that validation has refused.
		n, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, s.replicas, false)
		return max(1, n)
	}
	return 1
}

// createPod mirrors newVersionedStatefulSetPod and CreateStatefulPod.
func (s *statefulSet) createPod(index int) bool {
	ordinal := strconv.Itoa(s.first + index)
	name := s.object.Name + "-" + ordinal
	template, revision := s.template, s.revision
	if s.rolls() && index < s.partition() {
		template, revision = s.current()
	}
	b := s.blueprint(draft{
		key: name + revision, template: template, isNew: revision == s.revision, owner: owner(manifest.StatefulSet, s.object.Name),
		labels: map[string]string{revisionLabel: revision, appsv1.StatefulSetPodNameLabel: name, appsv1.PodIndexLabel: ordinal},
		finish: func(spec *corev1.PodSpec) { MountClaims(spec, s.object, name) },
	})
	for i := range s.object.Spec.VolumeClaimTemplates {
		if !s.createClaim(&s.object.Spec.VolumeClaimTemplates[i], name, b.pod) {
			return false
		}
	}
	p := s.create(s, b, name, nil)
	if p != nil {
		p.isNew, s.byIndex[index] = revision == s.revision, p
	}
	return p != nil
}

// current returns the template of the pods under the partition.
func (s *statefulSet) current() (*corev1.PodTemplateSpec, string) {
	live, ok := s.Live.(*appsv1.StatefulSet)
	if !ok || live.Status.CurrentRevision == s.revision {
		return s.template, s.revision
	}
	for _, revision := range s.sim.index.revisions[s.ID] {
		if template := snapshot.TemplateOf(revision); template != nil && revision.Name == live.Status.CurrentRevision {
			return template, revision.Name
		}
	}
	return &live.Spec.Template, live.Status.CurrentRevision
}

// MountClaims gives one of a StatefulSet's pods the volumes for its claims.
func MountClaims(spec *corev1.PodSpec, set *appsv1.StatefulSet, podName string) {
	for _, claim := range set.Spec.VolumeClaimTemplates {
		spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name })
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + podName},
		}})
	}
}

// ClaimOf is the claim that a StatefulSet's controller makes of a template for one pod.
func ClaimOf(set *appsv1.StatefulSet, template *corev1.PersistentVolumeClaim, podName string) *corev1.PersistentVolumeClaim {
	claim := *template
	claim.Namespace, claim.Name = set.Namespace, template.Name+"-"+podName
	if selector := set.Spec.Selector; selector != nil {
		claim.Labels = labels.Merge(claim.Labels, selector.MatchLabels)
	}
	return &claim
}

func (s *statefulSet) createClaim(template *corev1.PersistentVolumeClaim, podName string, sample *corev1.Pod) bool {
	if s.sim.scheduler.Claim(s.object.Namespace, template.Name+"-"+podName) != nil {
		return true
	}
	claim, denial := s.run.admitClaim(s.tracker, manifest.StatefulSet.Kind, template.Name, ClaimOf(s.object, template, podName))
	if denial != nil {
		s.deny(s, denial, sample)
		return false
	}
	if !s.charge(s, claim, sample) {
		return false
	}
	s.sim.scheduler.AddClaim(claim)
	return true
}

// settled reports whether there are just the pods wanted, and those from the
// partition up are new and ready.
func (s *statefulSet) settled(partition int) bool {
	for i := range s.replicas {
		switch p := s.byIndex[i]; {
		case p == nil || p.state == pending || !p.active():
			return false
		case i >= partition && s.rolls() && !isUpdated(p), p.created && p.state != ready:
			return false
		}
	}
	return count(s.pods, (*pod).active) == s.replicas
}

func (s *statefulSet) progress() Progress {
	return Progress{
		Replicas: s.replicas, Updated: min(count(s.pods, isUpdated), s.replicas),
		Done: s.settled(batch.Partition(s.object, s.replicas, s.replicas)),
	}
}

func (s *statefulSet) hold() string {
	if old := count(s.pods, isOld); old > 0 && s.rolls() {
		return fmt.Sprintf("A StatefulSet goes no further until that pod is ready, and leaves %d of its pods as they are.", old)
	}
	return ""
}
