package manifest

import (
	"cmp"
	"fmt"
	"slices"
)

// Severity says whether a finding stops the command.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one thing wrong with the input. Its JSON form is part of the
// command line's contract. No part of it may hold a Secret's value.
type Finding struct {
	Severity Severity `json:"severity"`
	Rule     string   `json:"rule"`
	Location
	Object  string `json:"object"`
	Field   string `json:"field"`
	Message string `json:"message"`

	// Related are the other places involved, such as a repeated key's first use.
	Related []Location `json:"related,omitempty"`
}

// Errorf returns an error finding at the place where path was written.
func (o *Object) Errorf(rule string, path Path, format string, args ...any) Finding {
	return o.finding(Error, rule, path, fmt.Sprintf(format, args...))
}

// Warnf returns a warning finding at the place where path was written.
func (o *Object) Warnf(rule string, path Path, format string, args ...any) Finding {
	return o.finding(Warning, rule, path, fmt.Sprintf(format, args...))
}

func (o *Object) finding(severity Severity, rule string, path Path, message string) Finding {
	return Finding{
		Severity: severity, Rule: rule, Location: o.Locate(path),
		Object: o.String(), Field: path.String(), Message: message,
	}
}

// ErrorAt returns an error finding about a place in a file, and about no object.
func ErrorAt(rule string, at Position, message string) Finding {
	return Finding{Severity: Error, Rule: rule, Location: Location{Position: at}, Message: message}
}

// HasErrors reports whether any finding is an error.
func HasErrors(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error })
}

// SortFindings puts findings in file order.
func SortFindings(findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column),
			cmp.Compare(a.Object, b.Object), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message),
		)
	})
}
