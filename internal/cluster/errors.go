package cluster

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/manifest"
)

// This is the one file that matches the server's wording, and only where no status field says the same.

// Causes returns the fields that the server blames in an error, if any.
func Causes(err error) []metav1.StatusCause {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Details == nil {
		return nil
	}
	return status.Status().Details.Causes
}

// IsUnauthorised reports whether the user lacks the right to make a request,
// as opposed to admission having refused it. Both are a 403.
func IsUnauthorised(err error) bool {
	return apierrors.IsForbidden(err) && says(err, " cannot ") && says(err, " resource ")
}

// IsWebhookDown reports whether the server could not get a webhook's answer.
// A denial is an answer.
func IsWebhookDown(err error) bool {
	return !IsDenied(err) && says(err, "failed calling webhook", "conversion webhook for")
}

// IsPolicyDenial reports whether a webhook or a policy refused a request, as it may not do for another user.
func IsPolicyDenial(err error) bool {
	return says(err, "admission webhook", "AdmissionPolicy", "security context constraint")
}

// IsPassingRefusal reports whether a request may be admitted later as it is.
func IsPassingRefusal(err error) bool {
	return says(err, "exceeded quota", "status unknown for quota", "error looking up service account", "is being terminated")
}

// says reports whether the error has any of the phrases.
func says(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// NamesWebhook reports whether a refusal comes from the webhook of that name.
func NamesWebhook(err error, name string) bool { return says(err, "webhook "+strconv.Quote(name)) }

// NamesService reports whether a webhook that could not be called is behind the Service.
func NamesService(err error, service manifest.ID) bool {
	return says(err, "//"+service.Name+"."+service.Namespace+".svc")
}

// IsDenied reports whether a webhook or an admission policy has refused a request.
func IsDenied(err error) bool { return says(err, "denied the request", "denied request") }

// IsImmutable reports whether an update is refused for changing what cannot be.
func IsImmutable(err error) bool { return says(err, "immutable") }

// IsSchemaRefusal reports whether server-side apply refused a field or a type,
// which it does with no more exact a status than 500.
func IsSchemaRefusal(err error) bool { return says(err, "failed to create typed patch object") }

// undeclaredField is in the 500 of an apply that met a field which some version's schema lacks.
const undeclaredField = "field not declared in schema"

// isUndeclaredField reports whether that version is a field manager's, and not the manifest's own.
func isUndeclaredField(err error) bool { return says(err, undeclaredField) && !IsSchemaRefusal(err) }

// IsQuotaExceeded reports whether a ResourceQuota has no room for an object.
func IsQuotaExceeded(err error) bool {
	return apierrors.IsForbidden(err) && says(err, "exceeded quota")
}

// IsQuotaRequired reports whether the server demands a quota for a pod's
// priority class, as GKE does for the system's.
func IsQuotaRequired(err error) bool { return says(err, "insufficient quota to match these scopes") }

// IsPodSecurityRefusal reports whether a pod falls short of its namespace's level.
func IsPodSecurityRefusal(err error) bool { return says(err, "violates PodSecurity") }

// IsInProcessRefusal reports whether a pod is refused by Pod Security or an
// admission policy, which the server evaluates itself, and not by a webhook.
func IsInProcessRefusal(err error) bool {
	return !says(err, "admission webhook") && (IsPodSecurityRefusal(err) || says(err, "denied request"))
}

// IsAdmissionRefusal reports whether a pod is refused by admission that a cluster
// adds to the default: a webhook, a policy, OpenShift's constraints, or the
// PodNodeSelector and PodTolerationRestriction plugins.
func IsAdmissionRefusal(err error) bool {
	return IsDenied(err) || IsWebhookDown(err) || IsPolicyDenial(err) || says(err, "pod node label selector", "pod tolerations")
}

// Allocated returns the address or port that a cause says is taken, if it says so.
func Allocated(cause metav1.StatusCause) (value string, found bool) {
	value, _, _ = strings.Cut(strings.TrimPrefix(cause.Message, "Invalid value: "), ": ")
	return strings.Trim(value, `[]"`), strings.Contains(cause.Message, "already allocated")
}

// admissionWords are how refusals mention the kinds that admission consults.
var admissionWords = map[string]string{
	"Namespace": "namespace", "ServiceAccount": "serviceaccount", "PriorityClass": "priorityclass",
	"RuntimeClass": "runtimeclass", "Role": "role", "ClusterRole": "role", "ResourceQuota": "quota",
}

var nameToken = regexp.MustCompile(`[a-z0-9][a-z0-9.:-]*[a-z0-9]|[a-z0-9]`)

// Blames reports whether admission has refused a request on account of another object.
func Blames(err error, other manifest.ID) bool {
	word := admissionWords[other.Kind]
	if word == "" || !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return false
	}
	message := strings.ToLower(err.Error())
	if _, cause, found := strings.Cut(message, " is forbidden: "); found {
		message = cause
	}
	return strings.Contains(message, word) && slices.Contains(nameToken.FindAllString(message, -1), other.Name)
}

// conflictsIn reads causes of the form: conflict with "manager" using apps/v1.
func conflictsIn(err error) []Conflict {
	var conflicts []Conflict
	for _, cause := range Causes(err) {
		if cause.Type != metav1.CauseTypeFieldManagerConflict {
			continue
		}
		manager := strings.TrimPrefix(cause.Message, "conflict with ")
		if quoted, err := strconv.QuotedPrefix(manager); err == nil {
			// QuotedPrefix has checked the syntax.
			manager, _ = strconv.Unquote(quoted)
		}
		conflicts = append(conflicts, Conflict{Manager: manager, Field: strings.TrimPrefix(cause.Field, ".")})
	}
	return conflicts
}
