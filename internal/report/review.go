package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

// A page is read from the top, so Markdown and HTML put the worst first.

// explanation is a forecast as what follows the object's name, and the sentences after that.
func explanation(workload result.Forecast) (headline string, sentences []sentence) {
	details := slices.Clone(workload.Details)
	for _, victim := range workload.Victims[:min(len(workload.Victims), maxVictims)] {
		text := fmt.Sprintf("It preempts %s on %s", victim.Pod, victim.Node)
		if victim.Stranded {
			text += ", which does not run again"
		}
		details = append(details, text+".")
	}
	if rest := len(workload.Victims) - maxVictims; rest > 0 {
		details = append(details, fmt.Sprintf("It preempts %s.", phrase.Count(rest, "more pod")))
	}
	return cmp.Or(workload.Headline, workload.Reason), nest(append(details, workload.Notes...))
}

// sentence is a line of an explanation, with those that enlarge on it.
type sentence struct {
	Text  string
	Under []sentence
}

// nest puts each line under the last one that is indented less.
func nest(lines []string) []sentence {
	indent := func(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
	var sentences []sentence
	for len(lines) > 0 {
		end := 1
		for end < len(lines) && indent(lines[end]) > indent(lines[0]) {
			end++
		}
		sentences, lines = append(sentences, sentence{strings.TrimLeft(lines[0], " "), nest(lines[1:end])}), lines[end:]
	}
	return sentences
}

func byVerdict(workloads []result.Forecast) []result.Forecast {
	return ranked(workloads, worstFirst, func(w result.Forecast) result.Verdict { return w.Verdict })
}

func errorsFirst(findings []manifest.Finding) []manifest.Finding {
	order := []manifest.Severity{manifest.Error, manifest.Warning}
	return ranked(findings, order, func(f manifest.Finding) manifest.Severity { return f.Severity })
}

// byDanger leaves out the changes that have nothing to say.
func byDanger(changes []result.Change) []result.Change {
	order := []result.Action{result.Delete, result.Replace, result.Keep, result.Update, result.Create, result.NotCompared, result.Unchanged}
	sorted := ranked(changes, order, func(c result.Change) result.Action { return c.Action })
	return slices.DeleteFunc(sorted, func(c result.Change) bool { return !noteworthy(c) })
}
