package report

import (
	"fmt"
	"io"

	"github.com/berth-k8s/berth/internal/result"
)

// Tests writes how each test ended. The error is the caller's to print.
func Tests(w io.Writer, style Style, ran *result.Tests) {
	if testLines(w, style, ran.Tests); len(ran.Tests) == 0 && ran.Error == "" {
		fmt.Fprintf(w, "Revision %d of release %s has no tests.\n", ran.Revision, ran.Release)
	}
}

func testLines(w io.Writer, style Style, tests []result.Test) {
	paints := map[result.TestState]func(string) string{result.TestPassed: style.Green, result.TestFailed: style.Red, result.TestSkipped: style.Dim}
	indented := func(indent, text string) { fmt.Fprintln(w, indent+cleanText(text, indent)) }
	for _, test := range tests {
		fmt.Fprintln(w, paints[test.State](fmt.Sprintf("%-7s", test.State)), test.Object)
		if test.Reason != "" {
			indented("  ", test.Reason)
		}
		for _, log := range test.Logs {
			if log.Error != "" {
				indented("  ", fmt.Sprintf("no log of %s/%s: %s", log.Pod, log.Container, log.Error))
				continue
			}
			fmt.Fprintln(w, style.Dim(fmt.Sprintf("  log of %s/%s:", log.Pod, log.Container)))
			indented("    ", log.Text)
		}
	}
}
