package diff

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	// A value shorter than minBare is removed only where it is quoted: blanking
	// every "1" in a message would ruin it, and give the value away.
	minBare = 4
	// minLine is the shortest line of a longer value that is removed by itself.
	minLine = 8
	// maxWord is the longest value that may be an ordinary word, such as a user's name.
	maxWord = 9
)

// Redact removes from text the values of the Secrets among objects, whether
// they stand plain, quoted or in base64. Nil objects are ignored.
func Redact(text string, objects ...*unstructured.Unstructured) string {
	var forms []string
	for _, object := range objects {
		if object != nil {
			forms = append(forms, secretForms(object.Object)...)
		}
	}
	return redact(text, forms)
}

// redact marks every match before replacing any, so that values which overlap
// leave nothing of each other.
func redact(text string, forms []string) string {
	hidden := make([]bool, len(text))
	for _, form := range forms {
		for from := 0; ; {
			i := strings.Index(text[from:], form)
			if i < 0 {
				break
			}
			start := from + i
			if from = start + len(form); isWordOfName(text, start, from) {
				continue
			}
			for j := start; j < from; j++ {
				hidden[j] = true
			}
		}
	}
	var b strings.Builder
	for i := range len(text) {
		switch {
		case !hidden[i]:
			b.WriteByte(text[i])
		case i == 0 || !hidden[i-1]:
			b.WriteString(Hidden)
		}
	}
	return b.String()
}

// isWordOfName reports whether text[start:end] is a short word that a hyphen
// joins to another, as in admin-password. Blanking it would ruin the name, and
// tell whoever knows the name what the value is.
func isWordOfName(text string, start, end int) bool {
	isLetter := func(i int) bool { return i >= 0 && i < len(text) && 'a' <= text[i] && text[i] <= 'z' }
	if end-start > maxWord || strings.Trim(text[start:end], "abcdefghijklmnopqrstuvwxyz") != "" {
		return false
	}
	return isLetter(start-2) && text[start-1] == '-' || isLetter(end+1) && text[end] == '-'
}

// secretForms returns each way in which a message may hold the object's values.
func secretForms(object map[string]any) []string {
	if !isSecret(object) {
		return nil
	}
	var forms []string
	for _, field := range []string{"data", "stringData"} {
		for _, value := range leaves(object[field]) {
			forms = append(forms, spellings(value)...)
			if decoded, err := base64.StdEncoding.DecodeString(value); err == nil && field == "data" {
				forms = append(forms, spellings(string(decoded))...)
			}
		}
	}
	return forms
}

// leaves returns the plain values under value, which is any shape in an invalid Secret.
func leaves(value any) []string {
	var found []string
	switch v := value.(type) {
	case nil:
	case map[string]any:
		for _, item := range v {
			found = append(found, leaves(item)...)
		}
	case []any:
		for _, item := range v {
			found = append(found, leaves(item)...)
		}
	default:
		found = append(found, fmt.Sprint(v))
	}
	return found
}

func spellings(value string) []string {
	trimmed := strings.TrimSpace(value)
	if trimmed == "" {
		return nil
	}
	unquote := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	forms := []string{
		base64.StdEncoding.EncodeToString([]byte(value)),
		fmt.Sprintf("%d", []byte(value)),
		strings.TrimPrefix(fmt.Sprintf("%#v", []byte(value)), "[]byte"),
	}
	if len(trimmed) < minBare {
		return append(forms, strconv.Quote(value), "'"+value+"'")
	}
	forms = append(forms, trimmed, unquote(strconv.Quote(trimmed)), unquote(Inline(trimmed)), htmlEscaped.Replace(unquote(Inline(trimmed))))
	for line := range strings.Lines(trimmed) {
		if line = strings.TrimSpace(line); len(line) >= minLine && line != trimmed {
			forms = append(forms, line)
		}
	}
	return forms
}

// htmlEscaped is what encoding/json adds by default.
var htmlEscaped = strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`)
