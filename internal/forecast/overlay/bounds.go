package overlay

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

var scaledObject = schema.GroupKind{Group: "keda.sh", Kind: "ScaledObject"}

// Bounds is a workload, and the fewest and most replicas that an autoscaler gives it whatever the load.
type Bounds struct {
	Target manifest.ID
	// Scaler is the autoscaler's kind and name.
	Scaler   string
	Min, Max int32
	// Idles says that a workload at zero stays there.
	Idles bool
	// Unseen says that the autoscaler may exist with a pause that the snapshot does not show.
	Unseen bool
}

// Clamp returns the count that the autoscaler makes of another.
func (b Bounds) Clamp(replicas int32) int32 {
	if replicas == 0 && b.Idles {
		return 0
	}
	return min(max(replicas, b.Min), b.Max)
}

func boundsOfHPA(hpa *autoscalingv2.HorizontalPodAutoscaler) Bounds {
	target := hpa.Spec.ScaleTargetRef
	id := manifest.ID{Group: manifest.Deployment.Group, Kind: target.Kind, Namespace: hpa.Namespace, Name: target.Name}
	if id.Kind == manifest.ReplicationController.Kind {
		id.Group = ""
	}
	return Bounds{Target: id, Scaler: manifest.HorizontalPodAutoscaler.Kind + " " + hpa.Name, Min: ptr.Deref(hpa.Spec.MinReplicas, 1), Max: hpa.Spec.MaxReplicas, Idles: true}
}

// BoundsOf returns the zero value for an object that scales nothing.
func BoundsOf(o *manifest.Object) Bounds {
	// One that does not decode is for the checks to report.
	switch o.GroupKind() {
	case manifest.HorizontalPodAutoscaler:
		if hpa, err := Decode[autoscalingv2.HorizontalPodAutoscaler](o); err == nil {
			return boundsOfHPA(hpa)
		}
	case scaledObject:
		scaler, _ := Decode[snapshot.ScaledObject](o)
		return boundsOfScaledObject(scaler)
	}
	return Bounds{}
}

// BoundsOver is BoundsOf for a manifest that is applied over a cluster, where others may
// have paused it. The guess and otherwise are as for Apply.
func BoundsOver(cluster *snapshot.Snapshot, o *manifest.Object, otherwise bool) (b Bounds, guess string) {
	if o.GroupKind() != scaledObject {
		return BoundsOf(o), ""
	}
	fresh, _ := Decode[snapshot.ScaledObject](o)
	i := slices.IndexFunc(cluster.ScaledObjects, func(live *snapshot.ScaledObject) bool {
		return live.Name == fresh.Name && live.Namespace == fresh.Namespace
	})
	if i >= 0 {
		guess = mergeScaledObject(fresh, cluster.ScaledObjects[i], otherwise)
	}
	b = boundsOfScaledObject(fresh)
	b.Unseen = i < 0 && fresh.UID == "" && !cluster.KnownIn(snapshot.KEDAScaledObject, fresh.Namespace)
	return b, guess
}

// BoundsIn returns those that a cluster's own autoscalers give a workload, or the zero value.
// A ScaledObject overrules the HPA that KEDA has made of it, and has none while it is paused.
func BoundsIn(cluster *snapshot.Snapshot, target manifest.ID, deleted []manifest.ID) Bounds {
	for _, o := range cluster.ScaledObjects {
		id := manifest.ID{Group: scaledObject.Group, Kind: scaledObject.Kind, Namespace: o.Namespace, Name: o.Name}
		if b := boundsOfScaledObject(o); b.Target == target && !slices.Contains(deleted, id) {
			return b
		}
	}
	for _, hpa := range cluster.HorizontalPodAutoscalers {
		// KEDA's goes with its ScaledObject.
		owner, _ := simulate.ControllerOf(hpa)
		if b := boundsOfHPA(hpa); b.Target == target && !slices.Contains(deleted, owner) {
			return b
		}
	}
	return Bounds{}
}

// boundsOfScaledObject mirrors KEDA's RequestScale, which unlike an HPA scales up from zero.
func boundsOfScaledObject(o *snapshot.ScaledObject) Bounds {
	// As in getBoolAnnotation, whatever is not false is true.
	isSet := func(key string) bool {
		text, given := o.Annotations[key]
		value, err := strconv.ParseBool(text)
		return given && (value || err != nil)
	}
	ref := o.Spec.ScaleTargetRef
	kind := schema.FromAPIVersionAndKind(cmp.Or(ref.APIVersion, "apps/v1"), cmp.Or(ref.Kind, manifest.Deployment.Kind))
	b := Bounds{
		Target: manifest.ID{Group: kind.Group, Kind: kind.Kind, Namespace: o.Namespace, Name: ref.Name}, Scaler: scaledObject.Kind + " " + o.Name,
		Min: ptr.Deref(o.Spec.MinReplicaCount, 0), Max: ptr.Deref(o.Spec.MaxReplicaCount, 100), Idles: ptr.Equal(o.Spec.IdleReplicaCount, new(int32(0))),
	}
	switch held, err := strconv.ParseUint(o.Annotations[snapshot.KEDAPausedReplicas], 10, 31); {
	case err == nil:
		b.Min, b.Max, b.Idles = int32(held), int32(held), false
	case isSet(snapshot.KEDAPaused):
		b.Min, b.Max = 0, math.MaxInt32
	case isSet(snapshot.KEDAForceActivation):
		// Of all that enforces the bounds, a pause of scaling out stops only an active workload's step up from zero.
		b.Min, b.Idles = max(b.Min, 1), isSet(snapshot.KEDAPausedScaleOut)
	}
	return b
}
