package chart

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/source/document"
)

// Values are Helm's values flags. As in Helm, each field overrides those above
// it, wherever the flags stood on the command line.
type Values struct {
	Files      []string
	SetJSON    []string
	Set        []string
	SetString  []string
	SetFile    []string
	SetLiteral []string

	// Layers are flags that take the place, in the order, of those Files whose names they have.
	Layers map[string]Values

	// SkipSchema leaves values.schema.json unused, as when it refers to a host that is out of reach.
	SkipSchema bool

	// ReadFile, if set, replaces reading from disk. A caller that renders more
	// than once needs it, since a pipe can be read only once.
	ReadFile func(path string) ([]byte, error)
}

// Given reports whether there is any flag.
func (v Values) Given() bool { return len(v.Files) > 0 || v.Sets() }

// Sets reports whether there is --set or any of its variants.
func (v Values) Sets() bool {
	return len(v.SetJSON)+len(v.Set)+len(v.SetString)+len(v.SetFile)+len(v.SetLiteral) > 0
}

// merge mirrors Helm's values.Options.MergeValues, whose package would bring in
// Helm's registry client and plugin runtime. It leaves base as it is.
func (v Values) merge(base map[string]any) (merged map[string]any, doubts []document.Doubt, err error) {
	if v.ReadFile == nil {
		v.ReadFile = os.ReadFile
	}
	merged = cloneTable(base)
	for _, path := range v.Files {
		if layer, ok := v.Layers[path]; ok {
			layer.ReadFile = v.ReadFile
			if merged, _, err = layer.merge(merged); err != nil {
				return nil, nil, refuse(ruleValues, manifest.Position{File: path}, "%v", err)
			}
			continue
		}
		values, written, err := v.load(path)
		if err != nil {
			return nil, nil, err
		}
		merged, doubts = loader.MergeMaps(merged, values), append(stillInDoubt(doubts, values), written...)
	}
	for _, flag := range []struct {
		name  string
		given []string
		parse func(string, map[string]any) error
	}{
		{"--set-json", v.SetJSON, parseJSON},
		{"--set", v.Set, strvals.ParseInto},
		{"--set-string", v.SetString, strvals.ParseIntoString},
		{"--set-file", v.SetFile, v.parseFile},
		{"--set-literal", v.SetLiteral, strvals.ParseLiteralInto},
	} {
		for _, text := range flag.given {
			if err := flag.parse(text, merged); err != nil {
				return nil, nil, refuse(ruleValues, manifest.Position{File: flag.name}, "%s", explainSet(text, err))
			}
		}
	}
	return merged, append(doubts, doubtsInJSON(v.SetJSON)...), nil
}

func (v Values) load(path string) (map[string]any, []document.Doubt, error) {
	if strings.Contains(path, "://") {
		return nil, nil, refuse(ruleValues, manifest.Position{File: "--values"}, "values are not fetched from a URL: download the file first")
	}
	data, err := v.ReadFile(path)
	if err != nil {
		return nil, nil, refuse(ruleValues, manifest.Position{File: path}, "%s", document.Unreadable(err))
	}
	text, lossy := document.Text(data)
	decoded := []byte(text)
	if lossy {
		// The parser then refuses it, rather than take U+FFFD for the value.
		decoded = data
	}
	values, err := loader.LoadValues(bytes.NewReader(decoded))
	// YAML has no surrogate pairs, which JSON writes an emoji with.
	if err != nil && (lossy || json.Unmarshal(decoded, &values) != nil) {
		return nil, nil, explainYAML(ruleValues, path, data, err)
	}
	return values, document.Doubts(path, data), nil
}

func (v Values) parseFile(text string, into map[string]any) error {
	return strvals.ParseIntoFile(text, into, func(path []rune) (any, error) {
		data, err := v.ReadFile(string(path))
		return string(data), err
	})
}

func parseJSON(text string, into map[string]any) error {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return strvals.ParseJSON(text, into)
	}
	var values map[string]any
	if err := json.Unmarshal([]byte(text), &values); err != nil {
		return err
	}
	maps.Copy(into, loader.MergeMaps(into, values))
	return nil
}

// explainSet names only the first key: after an unescaped comma, what the
// parser takes for a key is the rest of a value, perhaps of a password.
func explainSet(text string, err error) string {
	key, _, assigns := strings.Cut(text, "=")
	switch {
	case strings.HasPrefix(strings.TrimSpace(text), "{"):
		return "not valid JSON"
	case !assigns:
		return "expected key=value"
	case strings.Contains(err.Error(), "has no value"):
		return fmt.Sprintf(`%s=...: a comma starts another key=value: write \, for a comma in a value, or use --set-literal`, key)
	}
	return fmt.Sprintf("%s=...: %v", key, err)
}

// explainYAML places the error of Helm's YAML parser in the file that it is about.
func explainYAML(rule, path string, data []byte, err error) refusal {
	at, message := manifest.Position{File: path}, err.Error()
	switch fault, found := document.Fault(path, data); {
	case found:
		at, message = fault.Position, fault.Message
	case strings.Contains(message, "UTF-16"):
		message = "Helm reads only UTF-8: save the file as UTF-8"
	case strings.Contains(message, "into Go value of type map"):
		message = "expected a mapping of keys to values"
	}
	return refuse(rule, at, "%s", message)
}

// cloneTable copies values deeply, since templates may change them with set.
func cloneTable(table map[string]any) map[string]any {
	clone := make(map[string]any, len(table))
	for key, value := range table {
		clone[key] = cloneValue(value)
	}
	return clone
}

func cloneValue(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return cloneTable(value)
	case []any:
		clone := make([]any, len(value))
		for i, item := range value {
			clone[i] = cloneValue(item)
		}
		return clone
	}
	return value
}
