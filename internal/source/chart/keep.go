package chart

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"text/template"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/mask"
	"github.com/berth-k8s/berth/internal/source/generated"
)

// keep renders with the values that the release has generated before.
func (r *renderer) keep(ctx context.Context, p pass) (Result, error) {
	if !p.target.Preview || !p.target.Blind {
		var last Result
		kept, err := generated.Render(ctx, r.template(ctx, p, &last), r.sprig, *p.target.Keep)
		if len(r.cluster.forbidden) == 0 {
			last.Notes, last.Memory, last.Keys, last.Fresh = kept.Notes, kept.Memory, kept.Keys, kept.Fresh
			last.Hidden = append(r.cluster.read.Within(kept.Text+"\n"+kept.Notes), kept.Hashed...)
			last.Findings = append(last.Findings, kept.Findings...)
			return last, err
		}
	}
	return r.preview(ctx, p)
}

// template gives package generated a way to render, and keeps the last result that it got.
func (r *renderer) template(ctx context.Context, p pass, last *Result) generated.Template {
	return func(funcs template.FuncMap) (generated.Output, error) {
		p.funcs = funcs
		result, err := r.render(ctx, p)
		if err != nil {
			return generated.Output{}, err
		}
		*last = result
		return generated.Output{
			Objects: result.Objects, Files: result.files, Text: strings.Join(result.written, "\n"), Notes: result.Notes, LookedUp: r.cluster.secrets,
		}, nil
	}
}

// preview renders without the right to read all that decides the result. It
// renders as if what it may not look up were missing, and as if it were there
// with one content and with another. What differs is not known.
func (r *renderer) preview(ctx context.Context, p pass) (Result, error) {
	var outputs []generated.Output
	var result Result
	guesses := generated.NewGuesses(r.sprig)
	try := func(p pass) error {
		var last Result
		output, err := guesses.Render(r.template(ctx, p, &last))
		if err == nil {
			if outputs = append(outputs, output); len(outputs) == 1 {
				result = last
			}
		}
		return err
	}
	err := try(p)
	if err == nil && guesses.Any() {
		err = try(p)
	}
	if len(r.cluster.forbidden) > 0 {
		keys := r.likelyKeys(ctx, p, result)
		for _, content := range madeUp {
			p.lookup = r.cluster.pretend(keys, content)
			// A chart that finds fault with made-up content is left with the other renders.
			_ = try(p)
		}
	}
	if p.target.Blind && len(outputs) > 0 {
		// An unchanged chart is rendered as the current revision was, which is not known either.
		p.target.Revision, p.target.IsUpgrade = max(p.target.Revision-1, 1), false
		_ = try(p)
	}
	if len(outputs) == 0 || r.cluster.unreachable != nil {
		if problems, ok := errors.AsType[refusal](err); ok && len(r.cluster.forbidden) > 0 {
			err = append(problems, refuse(ruleLookup, r.position(""),
				"no right to look up %s, which may be why the chart failed", strings.Join(r.cluster.forbidden, ", "))...)
		}
		return Result{}, cmp.Or(r.cluster.unreachable, err)
	}
	result.Unread = r.cluster.forbidden
	result.Objects, result.NotCompared, err = generated.Borrow(ctx, outputs, *p.target.Keep)
	return result, err
}

// madeUp are the contents that a preview gives to what it may not look up.
var madeUp = []string{"notKnownToThisPlan0", "alsoUnknownHere1111"}

// buildingMadeUp returns Sprig's buildCustomCert, but for made-up content it gives a new authority where that would fail.
func buildingMadeUp(sprig template.FuncMap) any {
	build := reflect.ValueOf(sprig["buildCustomCert"])
	return reflect.MakeFunc(build.Type(), func(in []reflect.Value) []reflect.Value {
		if content, _ := base64.StdEncoding.DecodeString(in[0].String()); !slices.Contains(madeUp, string(content)) {
			return build.Call(in)
		}
		key := sprig["genPrivateKey"].(func(string) string)("ecdsa")
		return reflect.ValueOf(sprig["genCAWithKey"]).Call([]reflect.Value{in[0], reflect.ValueOf(1), reflect.ValueOf(key)})
	}).Interface()
}

// pretend answers a forbidden lookup with an object that has the content under each key.
func (l *lookups) pretend(keys []string, content string) lookupFunc {
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		answer, err := l.lookup(apiVersion, kind, namespace, name)
		if !l.refused[[4]string{apiVersion, kind, namespace, name}] {
			return answer, err
		}
		data, text := map[string]any{}, content
		if kind == manifest.Secret.Kind {
			text = base64.StdEncoding.EncodeToString([]byte(content))
		}
		for _, key := range keys {
			data[key] = text
		}
		answer = map[string]any{"apiVersion": apiVersion, "kind": kind, "data": data, "metadata": map[string]any{
			"name": cmp.Or(name, strings.ToLower(content)), "namespace": namespace, "uid": content, "labels": map[string]any{}, "annotations": map[string]any{},
		}}
		if name == "" {
			answer = map[string]any{"apiVersion": apiVersion, "kind": kind + "List", "items": []any{answer}}
		}
		return answer, nil
	}
}

var keyInTemplate = regexp.MustCompile(`"([\w.-]+)"|\.data\.(\w+)`)

// likelyKeys returns the keys that the chart may read from a Secret: those of its
// own Secrets, and the words in its values and in the templates that use lookup.
func (r *renderer) likelyKeys(ctx context.Context, p pass, rendered Result) []string {
	if rendered.Objects == nil {
		// A chart that insists on finding its password does so only in an upgrade.
		p.target.IsUpgrade, p.funcs = false, nil
		rendered, _ = r.render(ctx, p)
	}
	keys := slices.Concat(mask.Leaves(r.values), mask.Leaves(rendered.merged))
	for _, o := range rendered.Objects {
		for _, field := range []string{"data", "stringData"} {
			if data, ok := o.Object[field].(map[string]any); ok && o.GroupKind() == manifest.Secret {
				keys = slices.AppendSeq(keys, maps.Keys(data))
			}
		}
	}
	var search func(*helmchart.Chart)
	search = func(chart *helmchart.Chart) {
		keys = append(keys, mask.Leaves(chart.Values)...)
		for _, file := range chart.Templates {
			if text := string(file.Data); strings.Contains(text, "lookup") {
				for _, match := range keyInTemplate.FindAllStringSubmatch(text, -1) {
					keys = append(keys, match[1]+match[2])
				}
			}
		}
		for _, sub := range chart.Dependencies() {
			search(sub)
		}
	}
	search(r.loaded)
	return slices.DeleteFunc(keys, func(key string) bool { return !secretKey.MatchString(key) })
}

var secretKey = regexp.MustCompile(`^[A-Za-z.][\w.-]{0,62}$`)
