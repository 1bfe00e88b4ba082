package report

import (
	"fmt"
	"strings"

	"github.com/berth-k8s/berth/internal/result"
)

// hookLines lists the hooks in the order in which they run.
func hookLines(style Style, hooks []result.Hook) string {
	var b strings.Builder
	for _, hook := range hooks {
		fmt.Fprintf(&b, "%s %s %s\n", style.Cyan("> run    "), style.Bold(hook.Object), style.Dim("("+hook.Event+" hook)"))
	}
	return b.String()
}

func hookNote(hook result.Hook) string {
	return fmt.Sprintf("%s runs as a %s hook.", hook.Object, hook.Event)
}
