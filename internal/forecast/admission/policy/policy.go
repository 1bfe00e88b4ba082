// Package policy puts objects to a snapshot's admission policies and its webhooks' conditions, with
// the API server's own matching, CEL and patching. It uses no network.
package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Answer is what the policies of one kind say of a request.
type Answer struct {
	// Refusal is the server's message, or empty.
	Refusal string
	// Unjudged names a policy that matches and could not be evaluated, and says why.
	Unjudged string
}

// Mutate applies the MutatingAdmissionPolicies to the object, in place, but for those that its dry run has applied.
func Mutate(ctx context.Context, r Request) Answer {
	bound, applied := r.mutators(), r.Rehearsed().mutators()
	if len(bound)+len(applied) == 0 {
		return Answer{}
	}
	for _, b := range applied {
		if !b.in(bound) {
			return Answer{Unjudged: "admission policy " + b.name + " may not do what it did in the dry run"}
		}
	}
	bound = slices.DeleteFunc(bound, func(b mutator) bool { return b.in(applied) })
	answer, mutated := evaluate(r, bound, compileMutating, func(rights authorizer.UnconditionalAuthorizer, a admission.Attributes, hooks []mutating.PolicyHook) error {
		dispatcher := mutating.NewDispatcher(rights, r.matcher(), builtInTypes{})
		err := dispatcher.Dispatch(ctx, a, interfaces, hooks)
		if again := a.GetReinvocationContext(); err == nil && again.ShouldReinvoke() {
			again.SetIsReinvoke()
			err = dispatcher.Dispatch(ctx, a, interfaces, hooks)
		}
		return err
	})
	if name := r.Object.GetName(); mutated != nil {
		utilruntime.Must(legacyscheme.Scheme.Convert(mutated, r.Object, nil))
		r.Object.SetName(name)
	}
	return answer
}

// Mutators tells apart the MutatingAdmissionPolicies that match a request, by all that they go by beside its object.
func Mutators(r Request) (keys []string) {
	for _, b := range r.mutators() {
		keys = append(keys, b.key)
	}
	return keys
}

// Mentions reports whether a policy that matches a request has a word in it, in any case.
func Mentions(r Request, word string) bool {
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), word) }
	return slices.ContainsFunc(r.mutators(), func(b mutator) bool { return has(b.text) }) ||
		slices.ContainsFunc(r.validators(), func(b validator) bool { return has(b.text) })
}

// MutatedAlike reports whether the MutatingAdmissionPolicies go by the same as in the request's dry run.
func MutatedAlike(r Request) bool { return slices.Equal(Mutators(r), Mutators(r.Rehearsed())) }

// Validate asks the ValidatingAdmissionPolicies that can deny.
func Validate(ctx context.Context, r Request) Answer {
	passed := r.Rehearsed().validators()
	bound := slices.DeleteFunc(r.validators(), func(b validator) bool {
		// A pod is asked about again where it can be, since a remedy or an autoscaler may have altered it.
		return b.in(passed) && (r.Kind != manifest.Pod || b.lacking != "")
	})
	answer, _ := evaluate(r, bound, compileValidating, func(rights authorizer.UnconditionalAuthorizer, a admission.Attributes, hooks []validating.PolicyHook) error {
		return validating.NewDispatcher(rights, generic.NewPolicyMatcher(r.matcher())).Dispatch(ctx, a, interfaces, hooks)
	})
	return answer
}

type (
	mutator   = match[*snapshot.MutatingPolicy, *snapshot.MutatingBinding, mutating.PolicyEvaluator]
	validator = match[*snapshot.ValidatingPolicy, *snapshot.ValidatingBinding, validating.Validator]
)

func (r Request) mutators() []mutator {
	if r.Cluster == nil {
		return nil
	}
	return matching[mutating.PolicyEvaluator](r, r.Cluster.MutatingPolicies, r.Cluster.MutatingBindings,
		mutating.NewMutatingAdmissionPolicyAccessor, mutating.NewMutatingAdmissionPolicyBindingAccessor)
}

func (r Request) validators() []validator {
	if r.Cluster == nil {
		return nil
	}
	denying := slices.DeleteFunc(slices.Clone(r.Cluster.ValidatingBindings), func(b *snapshot.ValidatingBinding) bool {
		return !slices.Contains(b.Spec.ValidationActions, admissionregistrationv1.Deny)
	})
	return matching[validating.Validator](r, r.Cluster.ValidatingPolicies, denying,
		validating.NewValidatingAdmissionPolicyAccessor, validating.NewValidatingAdmissionPolicyBindingAccessor)
}

// evaluate runs the policies that read only what berth has, and notes one of the others.
// It returns the object that they leave, in its internal version, or nil if none has run.
func evaluate[P, B runtime.Object, E generic.Evaluator](r Request, bound []match[P, B, E], compile func(P) E,
	dispatch func(authorizer.UnconditionalAuthorizer, admission.Attributes, []generic.PolicyHook[P, B, E]) error,
) (answer Answer, object runtime.Object) {
	const unseen = "admission policy %s reads what berth cannot see: %s"
	var hooks []generic.PolicyHook[P, B, E]
	var asksRights string
	for _, b := range bound {
		if b.lacking != "" {
			answer.Unjudged = fmt.Sprintf(unseen, b.name, b.lacking)
			continue
		}
		if asksAuthorizer.MatchString(b.text) {
			asksRights = b.name
		}
		b.Evaluator = compiled(b.name+b.text, func() E { return compile(b.Policy) })
		hooks = append(hooks, b.PolicyHook)
	}
	if len(hooks) == 0 {
		return answer, nil
	}
	sent := r.attributes()
	err := dispatch(authorizerfactory.NewAlwaysDenyAuthorizer(), sent, hooks)
	// The sender's rights do not matter if it fares the same with all as with none.
	if asksRights != "" {
		allowed := r.attributes()
		if other := dispatch(authorizerfactory.NewAlwaysAllowAuthorizer(), allowed, hooks); (err == nil) != (other == nil) ||
			!equality.Semantic.DeepEqual(sent.GetObject(), allowed.GetObject()) {
			answer.Unjudged, err = cmp.Or(answer.Unjudged, fmt.Sprintf(unseen, asksRights, "the rights of whoever sends the request")), nil
		}
	}
	if err != nil {
		// The server's message starts with a name that is only the simulation's.
		answer.Refusal = strings.TrimPrefix(err.Error(), fmt.Sprintf("%s %q is forbidden: ", sent.GetResource().GroupResource(), sent.GetName()))
	}
	return answer, sent.GetObject()
}

// builtInTypes stands in for the server's OpenAPI schemas.
type builtInTypes struct{}

var typeConverter = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

func (builtInTypes) GetTypeConverter(schema.GroupVersionKind) managedfields.TypeConverter {
	return typeConverter()
}

func (builtInTypes) Run(context.Context) {}
