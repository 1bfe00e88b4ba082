package apiserver

import (
	"context"

	"k8s.io/apimachinery/pkg/api/operation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
)

// uncopied is a strategy that spares a valid object the deep copy with which
// declarative validation begins. One with any fault takes the server's own path.
type uncopied struct {
	rest.RESTCreateStrategy
	rest.DeclarativeValidationStrategy
	version schema.GroupVersion
}

func (u uncopied) ValidateDeclaratively(ctx context.Context, object, old runtime.Object, errs field.ErrorList, op operation.Type, config rest.DeclarativeValidationConfig) field.ErrorList {
	if scheme := schemeFor(u.version.Group); len(errs) == 0 {
		if versioned, err := scheme.UnsafeConvertToVersion(object, u.version); err == nil && len(scheme.Validate(ctx, config.Options, versioned)) == 0 {
			return nil
		}
	}
	return u.DeclarativeValidationStrategy.ValidateDeclaratively(ctx, object, old, errs, op, config)
}
