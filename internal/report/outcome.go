package report

import (
	"fmt"
	"io"

	"github.com/berth-k8s/berth/internal/result"
)

// Outcome writes how a command ended and what to do next. The plan has been
// shown before, and the error is the caller's to print.
func Outcome(w io.Writer, style Style, outcome *result.Outcome) {
	testLines(w, style, outcome.Tests)
	if outcome.ChartNotes != "" {
		fmt.Fprintf(w, "\nNOTES:\n%s\n\n", cleanText(outcome.ChartNotes, ""))
	}
	if line := outcomeLine(style, outcome); line != "" {
		fmt.Fprintln(w, line)
	}
	if len(outcome.RollbackChanges) > 0 {
		fmt.Fprintln(w, "On the way back:")
	}
	for _, change := range outcome.RollbackChanges {
		change.Fields = nil
		fmt.Fprint(w, changeHead(style, change), "\n", changeBody(style, change, Brief))
	}
	if outcome.RolledBackTo > 0 {
		fmt.Fprintln(w, style.Yellow(fmt.Sprintf("Rolled back to revision %d.", outcome.RolledBackTo)))
	}
	for _, message := range outcome.Messages {
		fmt.Fprintln(w, cleanText(message, ""))
	}
}

func outcomeLine(style Style, outcome *result.Outcome) string {
	if outcome.Plan == nil || outcome.Refused {
		return ""
	}
	name := "Release " + outcome.Release
	switch {
	case outcome.State == result.Failed:
		return style.Red(fmt.Sprintf("%s failed at revision %d.", name, outcome.Revision))
	case outcome.State != "":
		return statePaint(style, outcome.State)(fmt.Sprintf("%s is %s at revision %d.", name, outcome.State, outcome.Revision))
	case outcome.Error != "":
		return ""
	case outcome.Operation == result.OperationDelete:
		return style.Green(name + " is deleted.")
	case outcome.Operation == result.OperationForget:
		return style.Green(name + " is forgotten. Its objects keep running.")
	}
	return ""
}

func statePaint(style Style, state result.State) func(string) string {
	switch state {
	case result.Ready:
		return style.Green
	case result.Failed:
		return style.Red
	case result.Paused:
		return style.Yellow
	}
	return style.Cyan
}
