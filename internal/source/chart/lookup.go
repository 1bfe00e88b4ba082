package chart

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"helm.sh/helm/v4/pkg/engine"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/mask"
)

type lookupFunc func(apiVersion, kind, namespace, name string) (map[string]any, error)

// lookups answers the lookup function. It asks the cluster each question once,
// so that two renders differ only by what the templates generate. Without a
// cluster it is never asked, and stays empty.
type lookups struct {
	ask     lookupFunc
	preview bool
	// hidden is the run's, and read has only what these lookups found.
	hidden, read *mask.Set
	answers      map[[4]string]map[string]any
	refused      map[[4]string]bool

	// secrets are those that were found by name.
	secrets []*manifest.Object
	// forbidden names what a preview was not allowed to read, and so did not find.
	forbidden   []string
	unreachable error
}

func newLookups(ctx context.Context, target Target) *lookups {
	return &lookups{
		ask: foreseeing(engine.NewLookupFunction(target.Config), target.Provided), preview: target.Preview, hidden: mask.From(ctx), read: mask.New(),
		answers: map[[4]string]map[string]any{}, refused: map[[4]string]bool{},
	}
}

func (l *lookups) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	question := [4]string{apiVersion, kind, namespace, name}
	if answer, ok := l.answers[question]; ok {
		return cloneTable(answer), nil
	}
	answer, err := l.ask(apiVersion, kind, namespace, name)
	what := strings.TrimRight(strings.ReplaceAll(kind+"/"+namespace+"/"+name, "//", "/"), "/")
	var refused apierrors.APIStatus
	switch {
	case err == nil:
		l.hidden.Learn(answer)
		l.read.Learn(answer)
		if found := manifest.New(answer, nil); found.GroupKind() == manifest.Secret {
			l.secrets = append(l.secrets, found)
		}
	case apierrors.IsNotFound(err):
		// The kind is not served yet: its CRD may be in this chart's crds/.
	case apierrors.IsForbidden(err) && l.preview:
		l.forbidden, l.refused[question] = append(l.forbidden, what), true
	case errors.As(err, &refused):
		return nil, err
	default:
		l.unreachable = fmt.Errorf("looking up %s: %w", what, err)
		return nil, err
	}
	l.answers[question] = answer
	return cloneTable(answer), nil
}
