package chart

import (
	"maps"
	"strings"
	"text/template"

	"github.com/berth-k8s/berth/internal/source/watchdog"
)

// withSizeLimit adds versions of Sprig's functions that multiply text, which
// refuse a result of over limit bytes. The watchdog cannot stop a single
// allocation: Go ends the process when the system refuses the memory.
func withSizeLimit(funcs template.FuncMap, limit uint64) template.FuncMap {
	if limit == 0 {
		return funcs
	}
	exceeds := func(count, each int) bool { return float64(count)*float64(each) > float64(limit) }
	indent := func(spaces int, text string) (string, error) {
		if exceeds(spaces, strings.Count(text, "\n")+1) {
			return "", watchdog.MemoryError(limit)
		}
		pad := strings.Repeat(" ", spaces)
		return pad + strings.ReplaceAll(text, "\n", "\n"+pad), nil
	}
	limited := template.FuncMap{
		"indent": indent,
		"nindent": func(spaces int, text string) (string, error) {
			indented, err := indent(spaces, text)
			return "\n" + indented, err
		},
		"repeat": func(count int, text string) (string, error) {
			if exceeds(count, len(text)) {
				return "", watchdog.MemoryError(limit)
			}
			return strings.Repeat(text, count), nil
		},
	}
	maps.Copy(limited, funcs)
	return limited
}
