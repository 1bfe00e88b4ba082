package policy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"

	"github.com/berth-k8s/berth/internal/snapshot"
)

// SenderMeets evaluates those of a webhook's match conditions that go by the sender. The others
// are taken to hold, since earlier webhooks may alter the object that they read.
func SenderMeets(r Request, conditions []admissionregistrationv1.MatchCondition) (may, surely bool) {
	surely = true
	for _, c := range snapshot.SenderConditions(conditions) {
		if strings.Contains(c.Expression, "userInfo") && r.sender().Name == "" {
			surely = false
			continue
		}
		// The sender's rights do not matter if it fares the same with all as with none.
		outcomes := []matchconditions.MatchResult{meets(r, c, authorizerfactory.NewAlwaysAllowAuthorizer()), meets(r, c, authorizerfactory.NewAlwaysDenyAuthorizer())}
		if !slices.ContainsFunc(outcomes, func(m matchconditions.MatchResult) bool { return m.Matches || m.Error != nil }) {
			return false, false
		}
		surely = surely && outcomes[0].Matches && outcomes[1].Matches
	}
	return true, surely
}

func meets(r Request, condition admissionregistrationv1.MatchCondition, rights authorizer.UnconditionalAuthorizer) matchconditions.MatchResult {
	matcher := compiled("condition "+condition.Expression, func() matchconditions.Matcher {
		c, err := newCompiler(nil, nil)
		if err != nil {
			return nil
		}
		return c.matcher(condition.Name, []admissionregistrationv1.MatchCondition{condition}, nil)
	})
	sent, err := admission.NewVersionedAttributes(r.attributes(), r.Kind.WithVersion("v1"), interfaces)
	if err != nil || matcher == nil {
		return matchconditions.MatchResult{Error: fmt.Errorf("match condition %s cannot be evaluated", condition.Name)}
	}
	// CEL's cost limit bounds it.
	return matcher.Match(context.Background(), sent, nil, rights)
}
