package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/order"
	"github.com/berth-k8s/berth/internal/result"
)

// provisions is what a change brings that the server has not seen yet, and that
// could turn a refusal into an acceptance.
type provisions struct {
	// kinds have a new or changed CRD, and groups an APIService.
	kinds  map[schema.GroupKind]bool
	groups map[string]bool
	// webhooks is set if the release registers any.
	webhooks bool
	// changed are the new or changed objects, and services all its Services.
	changed, services []manifest.ID
}

func provisionsOf(set Set, provided []*manifest.Object) provisions {
	p := provisions{kinds: map[schema.GroupKind]bool{}, groups: map[string]bool{}}
	objects := slices.Clone(set.All)
	for _, m := range provided {
		objects = append(objects, &ObjectPlan{Change: result.Change{Action: result.Update}, ID: m.ID(), Manifest: m, Desired: &m.Unstructured})
	}
	for _, o := range objects {
		changes := o.Action != result.Unchanged && o.Action != result.Keep
		switch kind := o.ID.GroupKind(); {
		case kind == manifest.APIService:
			group, _, _ := unstructured.NestedString(o.Desired.Object, "spec", "group")
			p.groups[group] = true
		case kind == manifest.Service:
			p.services = append(p.services, o.ID)
		case order.IsInterceptor(kind):
			p.webhooks = true
		case changes:
			p.changed = append(p.changed, o.ID)
		}
		if kind, ok := o.Manifest.DefinedKind(); ok && changes {
			p.kinds[kind] = true
		}
	}
	return p
}

// excuse reports whether the change itself may cure the object's refusal.
func (p provisions) excuse(o *ObjectPlan) bool {
	err := o.Refusal
	var conflict *cluster.ConflictError
	switch {
	case cluster.IsUnauthorised(err) || errors.As(err, &conflict):
		return false
	case p.kinds[o.ID.GroupKind()]:
		return !cluster.IsDenied(err) && !cluster.IsImmutable(err)
	case cluster.IsNotServed(err):
		return p.groups[o.ID.Group]
	case cluster.IsWebhookDown(err):
		return p.webhooks || slices.ContainsFunc(p.services, func(service manifest.ID) bool { return cluster.NamesService(err, service) })
	}
	return slices.ContainsFunc(p.changed, func(other manifest.ID) bool { return cluster.Blames(err, other) })
}

// explain turns a object's refusal into findings, a replacement, or a local
// comparison. invalid says that the offline checks have errors for the object,
// which say the same as the server with better positions.
func (r *Request) explain(ctx context.Context, o *ObjectPlan, provided provisions, invalid bool) error {
	err := o.Refusal
	var conflict *cluster.ConflictError
	switch {
	case err == nil:
	case r.Preview && cluster.IsUnauthorised(err):
		return r.compareUnauthorised(ctx, o)
	case provided.excuse(o):
		return r.compareLocally(ctx, o)
	case errors.As(err, &conflict):
		o.reportConflicts(conflict)
	case apierrors.IsInvalid(err) && o.Live != nil:
		return r.explainInvalidUpdate(ctx, o, invalid)
	// Admission, and not validation, refuses a claim a size that its class cannot give.
	case r.Restores && o.Live != nil && o.ID.GroupKind() == manifest.PersistentVolumeClaim && !cluster.IsUnauthorised(err):
		return r.returnPartly(ctx, o, []string{"spec.resources"}, "")
	case invalid:
	case cluster.IsAbsentKind(err):
		o.report(o.Manifest.Errorf(ruleNotServed, manifest.PathOf("kind"), "%v, and the input has no CRD for it", err))
	default:
		o.reportRefusal(err)
	}
	return nil
}

func (o *ObjectPlan) reportConflicts(conflict *cluster.ConflictError) {
	for _, c := range conflict.Conflicts {
		o.reportField(ruleConflict, c.Field, "%q manages this field and has set another value: remove it from the manifest, or pass --force-conflicts", c.Manager)
	}
}

// reportField reports an error at a field, which keeps the server's name for it.
func (o *ObjectPlan) reportField(rule, field, format string, args ...any) {
	finding := o.Manifest.Errorf(rule, check.PathIn(o.Manifest, field), format, args...)
	finding.Field = field
	o.report(finding)
}

func (o *ObjectPlan) reportRefusal(err error) { o.report(ServerRefusal(o.Manifest, err)...) }

// ServerRefusal gives the server's own words, at the fields that it blames.
func ServerRefusal(m *manifest.Object, err error) []manifest.Finding {
	findings := check.ServerRefusal(m, fmt.Errorf("the server refuses it: %w", err))
	for i := range findings {
		findings[i].Rule = RuleServer
	}
	return findings
}
