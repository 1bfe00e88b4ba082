package check

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-k8s/berth/internal/manifest"
)

func (s *subject) reportErrors(errs field.ErrorList) {
	for _, p := range s.translate(errs) {
		s.add(p)
	}
}

// translate turns the server's errors into problems at real paths, without
// those that only follow from another.
func (s *subject) translate(errs field.ErrorList) []problem {
	if len(errs) == 0 {
		return nil
	}
	missing := map[string]bool{}
	for _, err := range errs {
		if err.Type == field.ErrorTypeRequired {
			missing[err.Field] = true
		}
	}
	var problems []problem
	said := map[string]bool{}
	for _, err := range errs {
		if missing[err.Field] && (err.Type != field.ErrorTypeRequired || said[err.Field]) || s.follows(err, len(errs), missing) {
			continue
		}
		said[err.Field] = true
		bad := scalarOf(err.BadValue)
		if err.Type == field.ErrorTypeRequired || err.Type == field.ErrorTypeForbidden {
			bad = nil
		}
		place := s.resolve(err.Field, bad)
		at := place.narrow(bad, err.Detail)
		if at == nil && s.damagedAt(place.path) || at != nil && s.damagedAt(at) {
			continue
		}
		problems = append(problems, problem{
			severity: manifest.Error, rule: ruleInvalid, field: place.path, at: at,
			message: s.describe(err, place, bad) + templateAdvice(bad),
		})
	}
	return problems
}

// follows reports whether an error is only the consequence of another.
func (s *subject) follows(err *field.Error, total int, missing map[string]bool) bool {
	switch {
	case s.kind.GroupKind() == manifest.CRD && strings.HasPrefix(err.Field, "status."):
		return total > 1
	case strings.HasPrefix(err.Detail, "some validation rules were not checked"):
		return true
	case err.Type == field.ErrorTypeNotFound:
		return s.damagedIn("volumes", "volumeClaimTemplates", "resourceClaims")
	case strings.Contains(err.Detail, " limit of 0"):
		return s.damagedIn("limits")
	case strings.Contains(err.Detail, "`selector` does not match"):
		return missing["spec.selector"] || s.damagedIn("selector", "labels")
	}
	return false
}

// patterns are compiled on first use, since valid input needs none.
var (
	regexNote    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`,? +regex used for validation is '.*?'\)`) })
	schemaPrefix = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\S* in body `) })
)

func (s *subject) describe(err *field.Error, place cursor, bad any) string {
	detail := regexNote().ReplaceAllString(err.Detail, ")")
	detail = strings.ReplaceAll(detail, ",  or ", ", or ")
	detail = schemaPrefix().ReplaceAllString(detail, "")
	if s.isSecret() && err.BadValue == "<secret contents redacted>" {
		// The JSON parser's own message quotes part of the value.
		detail = "must be a JSON object"
	}

	var message string
	switch err.Type {
	case field.ErrorTypeInvalid, field.ErrorTypeTypeInvalid:
		message = cmp.Or(detail, "invalid value")
	case field.ErrorTypeNotSupported:
		message = "unsupported value: " + strings.Replace(detail, "supported values: ", "use ", 1)
		if last := strings.LastIndex(message, `", "`); last >= 0 {
			message = message[:last] + `" or ` + message[last+len(`", `):]
		}
	default:
		message = strings.TrimSuffix(strings.ToLower(err.Type.String())+": "+detail, ": ")
	}
	switch shown := show(bad); {
	case shown == "" || bad == "" && !place.is(bad) || !s.mayShow(place.path) || err.Type == field.ErrorTypeTooLong:
	case detail == "" && (err.Type == field.ErrorTypeNotFound || err.Type == field.ErrorTypeDuplicate):
		message += ": " + shown
	case place.value == nil && place.goType != nil:
		if shown != "0" {
			message += " (it defaults to " + shown + ")"
		}
	case place.holds(bad) || place.goType != nil:
		message += " (found " + shown + ")"
	}
	return message
}

// reportWarnings takes the server's warnings, most of which start with a field.
func (s *subject) reportWarnings(warnings []string) {
	for _, warning := range warnings {
		var path manifest.Path
		first, rest, _ := strings.Cut(warning, " ")
		if name := strings.TrimRight(first, ":,"); name != first || strings.Contains(name, ".") {
			if path = s.resolve(name, nil).path; len(path) > 0 && strings.HasSuffix(first, ":") {
				warning = rest
			}
		}
		if s.isSecret() && strings.HasPrefix(warning, "tls: ") {
			// The parser's own message can quote the key's PEM headers.
			path, warning = s.resolve("data[tls.crt]", nil).path, "tls.crt and tls.key are not a certificate and its key, in PEM"
		}
		// Some of berth's own warnings say the same, and more.
		if !slices.ContainsFunc(s.problems, func(p problem) bool {
			return (p.rule == ruleNoSelector || p.rule == ruleNeverMatches) && len(path) >= len(p.field) && overlap(p.field, path)
		}) {
			s.warnf(ruleServerWarning, path, "%s", regexNote().ReplaceAllString(warning, ")"))
		}
	}
}

// scalarOf returns a Go value of the API as a JSON scalar, or nil if it is none.
func scalarOf(value any) any {
	v := reflect.Indirect(reflect.ValueOf(value))
	switch {
	case !v.IsValid():
		return nil
	case v.Kind() == reflect.String:
		return v.String()
	case v.Kind() == reflect.Bool:
		return v.Bool()
	case v.CanInt():
		return v.Int()
	case v.CanFloat():
		return v.Float()
	}
	switch value := v.Interface().(type) {
	case resource.Quantity:
		return value.String()
	case intstr.IntOrString:
		if value.Type == intstr.Int {
			return int64(value.IntVal)
		}
		return value.StrVal
	}
	return nil
}

// show writes a JSON scalar for a message, or returns "" for anything else.
func show(value any) string {
	const longest = 80
	switch value := value.(type) {
	case string:
		if runes := []rune(value); len(runes) > longest {
			value = string(runes[:longest]) + "..."
		}
		return strconv.Quote(value)
	case bool, int64, float64:
		return fmt.Sprint(value)
	}
	return ""
}
