package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

// maxQuiet is how many uneventful workloads get a line each, and maxVictims how
// many preempted pods do.
const (
	maxQuiet   = 10
	maxVictims = 10
)

// Forecast writes each workload's verdict, with those that need attention last.
func Forecast(w io.Writer, style Style, workloads []result.Forecast) {
	var quiet, rest strings.Builder
	n := 0
	for i := range workloads {
		if f := &workloads[i]; f.Verdict == result.Completes && len(f.Victims)+len(f.Notes) == 0 {
			n++
			writeVerdict(&quiet, style, f)
		} else {
			writeVerdict(&rest, style, f)
		}
	}
	if n > maxQuiet {
		quiet.Reset()
		fmt.Fprintf(&quiet, "%s %s\n", style.Bold(phrase.Count(n, "workload")), style.Green("would complete."))
	}
	fmt.Fprint(w, style.wrap(quiet.String()+rest.String()))
}

// Why writes why a workload or a pod is stuck.
func Why(w io.Writer, style Style, e result.Explanation) {
	var b strings.Builder
	writeVerdict(&b, style, &e.Forecast)
	for _, p := range e.Pods {
		fmt.Fprintf(&b, "  %s\n", style.Text(fmt.Sprintf("Pod %s on %s: %s.", p.Pod, p.Node, p.Reason)))
	}
	fmt.Fprint(w, style.wrap(b.String()))
}

func writeVerdict(b *strings.Builder, style Style, f *result.Forecast) {
	paint := style.Yellow
	switch f.Verdict {
	case result.Completes:
		paint = style.Green
	case result.Wedges:
		paint = style.Red
	}
	fmt.Fprintf(b, "%s %s\n", style.Bold(f.Object), paint(f.Headline))
	for _, detail := range f.Details {
		text := strings.TrimLeft(detail, " ")
		fmt.Fprintf(b, "  %s%s\n", detail[:len(detail)-len(text)], style.Text(text))
	}
	writeVictims(b, style, f.Victims)
	switch len(f.Remedies) {
	case 0:
	case 1:
		b.WriteString("  This was simulated and completes:\n")
	default:
		b.WriteString("  Each of these was simulated and completes:\n")
	}
	for _, remedy := range f.Remedies {
		fmt.Fprintf(b, "    %s\n", style.Cyan(remedy))
	}
	for _, note := range f.Notes {
		fmt.Fprintf(b, "  %s\n", style.Dim(note))
	}
}

func writeVictims(b *strings.Builder, style Style, victims []result.Victim) {
	if len(victims) == 0 {
		return
	}
	fmt.Fprintf(b, "  %s\n", style.Yellow("It preempts "+phrase.Count(len(victims), "pod")+" of lower priority:"))
	for _, v := range victims[:min(len(victims), maxVictims)] {
		fate := "which finds another node"
		if v.Stranded {
			fate = "which does not run again"
		}
		fmt.Fprintf(b, "    %s\n", style.Text(fmt.Sprintf("%s on %s, %s", v.Pod, v.Node, fate)))
	}
	if rest := len(victims) - maxVictims; rest > 0 {
		fmt.Fprintf(b, "    and %d more\n", rest)
	}
}
