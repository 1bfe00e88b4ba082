package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

// Findings writes each finding with an excerpt of its source.
func Findings(w io.Writer, style Style, findings []manifest.Finding) {
	fmt.Fprint(w, findingsSection(style, findings))
}

func findingsSection(style Style, findings []manifest.Finding) string {
	var b strings.Builder
	for _, finding := range findings {
		writeFinding(&b, style, finding)
	}
	return b.String()
}

// CheckSummary is the line that ends a check's text.
func CheckSummary(style Style, objects int, findings []manifest.Finding) string {
	return fmt.Sprintf("Checked %s: %s.", phrase.Count(objects, "object"), Tally(style, findings))
}

// Tally counts errors and warnings.
func Tally(style Style, findings []manifest.Finding) string {
	failures := countFunc(findings, isError)
	var counts []string
	if failures > 0 {
		counts = append(counts, style.Red(phrase.Count(failures, "error")))
	}
	if warnings := len(findings) - failures; warnings > 0 {
		counts = append(counts, style.Yellow(phrase.Count(warnings, "warning")))
	}
	if len(counts) == 0 {
		counts = []string{style.Green("no findings")}
	}
	return strings.Join(counts, ", ")
}

func isError(finding manifest.Finding) bool { return finding.Severity == manifest.Error }

// CheckJSON writes the document of check -o json.
func CheckJSON(w io.Writer, objects int, findings []manifest.Finding) error {
	return JSON(w, result.Check{Objects: objects, Findings: append([]manifest.Finding{}, findings...)})
}

func writeFinding(b *strings.Builder, style Style, finding manifest.Finding) {
	paint := style.Red
	var parts []string
	if place := finding.Position.String(); place != "" {
		parts = append(parts, style.Bold(defuse(place)))
	}
	if finding.Severity == manifest.Warning {
		paint = style.Yellow
		parts = append(parts, paint("warning"))
	}
	for _, name := range []string{finding.Object, finding.Field} {
		if name != "" {
			parts = append(parts, defuse(style.Text(name)))
		}
	}
	lines := style.Lines(finding.Message)
	head := strings.Join(append(parts, lines[0]), ": ")
	if finding.Rule != "" {
		head += " " + style.Dim("["+finding.Rule+"]")
	}
	b.WriteString(style.wrap(head) + "\n")
	for _, line := range lines[1:] {
		b.WriteString(strings.TrimRight("    "+line, " ") + "\n")
	}

	writeExcerpt(b, style, paint, finding.Location)
	for _, related := range finding.Related {
		if place := related.Position.String(); place != "" {
			b.WriteString("  see also " + style.Text(place) + "\n")
			writeExcerpt(b, style, style.Dim, related)
		}
	}
}

func writeExcerpt(b *strings.Builder, style Style, paint func(string) string, at manifest.Location) {
	if len(at.Excerpt) == 0 {
		return
	}
	if at.Rendered {
		b.WriteString("  " + style.Dim("as rendered:") + "\n")
	}
	gutter := max(5, len(strconv.Itoa(at.Excerpt[len(at.Excerpt)-1].Number))+1)
	for _, line := range at.Excerpt {
		column := at.Caret(line)
		before, after := window(line.Text, column)
		text := strings.TrimRight(style.Text(before+after), " ")
		b.WriteString(strings.TrimRight(style.Dim(fmt.Sprintf("%*d |", gutter, line.Number))+" "+text, " ") + "\n")
		if column > 0 {
			indent := strings.Repeat(" ", cellsOf(style.Text(before)))
			b.WriteString(style.Dim(fmt.Sprintf("%*s |", gutter, "")) + " " + indent + paint("^") + "\n")
		}
	}
}

// window splits a line at a column, and cuts both parts short, since minified
// JSON has the whole file on one line.
func window(line string, column int) (before, after string) {
	const reach = 100
	runes := []rune(line)
	at := min(max(column-1, 0), len(runes))
	start, end := max(at-reach, 0), min(at+reach, len(runes))
	before, after = string(runes[start:at]), string(runes[at:end])
	if start > 0 {
		before = "..." + before
	}
	if end < len(runes) {
		after += "..."
	}
	return before, after
}

// findingText is a finding without its place, for formats that carry that apart.
func findingText(finding manifest.Finding) string {
	parts := slices.DeleteFunc([]string{finding.Object, finding.Field}, func(part string) bool { return part == "" })
	return cleanText(strings.Join(append(parts, finding.Message), ": "), "")
}

// placeInFile returns the position that a viewer of the file can go to. A line
// of a template's output is not a line of the template.
func placeInFile(at manifest.Location) manifest.Position {
	if at.Rendered {
		return manifest.Position{File: at.File}
	}
	return at.Position
}
