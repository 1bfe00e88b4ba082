package chart

import (
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/source/document"
	"github.com/berth-k8s/berth/internal/source/generated"
)

// stillInDoubt drops the doubts about what a later file overrides.
func stillInDoubt(doubts []document.Doubt, later map[string]any) []document.Doubt {
	return slices.DeleteFunc(doubts, func(d document.Doubt) bool { return d.Path.In(later) != nil })
}

// doubtsInJSON covers --set-json, whose numbers are floats as a file's are.
func doubtsInJSON(flags []string) (doubts []document.Doubt) {
	for _, text := range flags {
		values := map[string]any{}
		if parseJSON(text, values) != nil {
			continue
		}
		for _, typed := range numberText.FindAllString(text, -1) {
			number, err := strconv.ParseFloat(typed, 64)
			document.Walk(values, nil, func(path manifest.Path, value any) {
				if err == nil && value == number && fmt.Sprint(number) != typed {
					doubts = append(doubts, document.Doubt{Position: manifest.Position{File: "--set-json"}, Path: path, Typed: typed, Number: number})
				}
			})
		}
	}
	return doubts
}

var numberText = regexp.MustCompile(`-?\d+(\.\d+)*([eE][-+]?\d+)?`)

// checkDoubts refuses each value that reaches an object otherwise than it was
// typed. To tell it from a text that only looks the same, it renders with another.
func (r *renderer) checkDoubts(ctx context.Context, p pass, doubts []document.Doubt, objects []*manifest.Object) (findings []manifest.Finding) {
	with := func(path manifest.Path, value any) ([]*manifest.Object, bool) {
		p.values = cloneTable(r.values)
		path.Set(p.values, value)
		var last Result
		_, err := generated.NewGuesses(r.sprig).Render(r.template(ctx, p, &last))
		return last.Objects, err == nil
	}
	for _, d := range doubts {
		finding := manifest.ErrorAt(ruleValues, d.Position, "")
		finding.Field = ".Values." + d.Path.String()
		switch value := d.Path.In(r.values); {
		case d.Swallowed != "" && (value == nil || value == d.Left):
			const mark = "markOfASwallowedValue"
			if others, _ := with(d.Path, mark); slices.ContainsFunc(others, func(o *manifest.Object) bool {
				return o.GroupKind() == manifest.Secret && strings.Contains(textOf(o), mark)
			}) {
				finding.Rule, finding.Message = document.RuleSwallowed, d.Swallowed
			}
		case d.Swallowed == "" && value == d.Number:
			finding.Message = misprint(d, objects, func() ([]*manifest.Object, bool) { return with(d.Path, d.Number+1+math.Round(math.Abs(d.Number)/1000)) })
		}
		if finding.Message != "" {
			findings = append(findings, finding)
		}
	}
	return findings
}

// misprint says how a number was printed, if an object's text has it from this value.
func misprint(d document.Doubt, objects []*manifest.Object, withAnother func() ([]*manifest.Object, bool)) string {
	// The first is how a template prints it, and the second how toYaml and int do.
	for _, printed := range slices.Compact([]string{fmt.Sprint(d.Number), strconv.FormatFloat(d.Number, 'f', -1, 64)}) {
		pattern := regexp.MustCompile(`(^|[^\d.])` + regexp.QuoteMeta(printed) + `\D`)
		count := func(o *manifest.Object) int { return len(pattern.FindAllStringIndex(textOf(o), -1)) }
		if printed == d.Typed || !slices.ContainsFunc(objects, func(o *manifest.Object) bool { return count(o) > 0 }) {
			continue
		}
		others, rendered := withAnother()
		for i, o := range objects {
			switch {
			case count(o) == 0, rendered && len(others) == len(objects) && count(others[i]) >= count(o):
			case o.GroupKind() == manifest.Secret:
				return fmt.Sprintf("YAML reads this as a number, which %s gets otherwise than it is written here: quote it", o)
			default:
				return fmt.Sprintf("YAML reads %s as a number, which %s gets as %s: quote it", d.Typed, o, printed)
			}
		}
	}
	return ""
}

// textOf returns an object's strings, a line each, with a Secret's decoded.
func textOf(o *manifest.Object) string {
	var text strings.Builder
	document.Walk(o.Object, nil, func(path manifest.Path, value any) {
		if s, ok := value.(string); ok {
			if decoded, err := base64.StdEncoding.DecodeString(s); err == nil && path[0].Key == "data" && o.GroupKind() == manifest.Secret {
				s = string(decoded)
			}
			text.WriteString(s + "\n\n")
		}
	})
	return text.String()
}
