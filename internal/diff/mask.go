package diff

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/mask"
)

// HiddenChanged stands in for a secret value that differs. Like manifest.Hidden, it tells nothing of its length.
const HiddenChanged = "(hidden, changed)"

// secret wraps a value until both sides have been seen.
type secret struct{ value any }

var (
	// copyAnnotation matches the keys under which tools keep a whole object.
	copyAnnotation = regexp.MustCompile(`last-applied|/original|/applied`)
	// Charts restart pods through an annotation that hashes a Secret, and a
	// short password can be found from its hash.
	digestAnnotation = regexp.MustCompile(`(?i)checksum|hash|secret|sha\d`)
	digest           = regexp.MustCompile(`[0-9a-fA-F]{32}`)
)

// Masked returns a copy of an object without its Secrets' values and their checksums.
func Masked(object map[string]any) map[string]any {
	object = runtime.DeepCopyJSON(object)
	hide(nil, object)
	return object
}

// hide replaces what is secret in both objects, and keeps whether it differs.
func hide(before, after map[string]any) {
	var values *mask.Set
	if isSecret(before) || isSecret(after) {
		values = mask.New()
		values.Learn(before)
		values.Learn(after)
	}
	wrap(before, values)
	wrap(after, values)
	settle(after, before)
	settle(before, nil)
}

func isSecret(object map[string]any) bool {
	version, _ := object["apiVersion"].(string)
	return object["kind"] == "Secret" && !strings.Contains(version, "/")
}

// wrap marks the secret values at any depth, since a custom resource may embed
// a Secret and a pod template has annotations of its own.
func wrap(value any, values *mask.Set) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			wrap(item, values)
		}
	case map[string]any:
		if isSecret(v) {
			wrapData(v)
		}
		wrapMetadata(child(v, "metadata"), isSecret(v), values)
		for _, item := range v {
			wrap(item, values)
		}
	}
}

// wrapData folds stringData into data, as the server does, and marks it all.
func wrapData(object map[string]any) {
	data := child(object, "data")
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range child(object, "stringData") {
		data[key] = base64.StdEncoding.EncodeToString(fmt.Append(nil, value))
	}
	for key, value := range data {
		data[key] = secret{value}
	}
	for _, key := range []string{"data", "stringData"} {
		if value := object[key]; value != nil && child(object, key) == nil {
			object[key] = secret{value}
		} else {
			delete(object, key)
		}
	}
	if len(data) > 0 {
		object["data"] = data
	}
}

func wrapMetadata(metadata map[string]any, ofSecret bool, values *mask.Set) {
	for _, field := range []string{"annotations", "labels"} {
		entries := child(metadata, field)
		for key, value := range entries {
			text := fmt.Sprint(value)
			hashes := digest.MatchString(text) && (ofSecret || digestAnnotation.MatchString(key))
			copies := copyAnnotation.MatchString(key) && strings.Contains(text, "{")
			if hashes || copies || values.Message(text) != text {
				entries[key] = secret{value}
			}
		}
	}
}

// settle replaces each marked value by its stand-in. One that differs from its
// counterpart in other says so.
func settle(value, other any) any {
	switch v := value.(type) {
	case secret:
		if old, ok := other.(secret); ok && !equal(old.value, v.value) {
			return HiddenChanged
		}
		return manifest.Hidden
	case map[string]any:
		others, _ := other.(map[string]any)
		for key, item := range v {
			v[key] = settle(item, others[key])
		}
	case []any:
		others, _ := other.([]any)
		for i, item := range v {
			var counterpart any
			if i < len(others) {
				counterpart = others[i]
			}
			v[i] = settle(item, counterpart)
		}
	}
	return value
}
