// Package report turns results and progress events into what people read:
// text, JSON, SARIF, Markdown and HTML. It uses no network and decides nothing.
//
// Names, labels and messages come from files and clusters that berth does not
// trust. Every format keeps them as text.
package report

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Style makes text safe for a terminal, and colours it. The zero value is
// plain. Every method cleans its argument as Text does, so calls do not nest.
type Style struct {
	colour  bool
	columns int
}

// NewStyle returns a style that uses ANSI colours only if colour is set.
func NewStyle(colour bool) Style { return Style{colour: colour} }

// Wrapped returns a style that keeps prose within a terminal's columns. With
// zero, a sentence stays on one line, as a log or a search needs it.
func (s Style) Wrapped(columns int) Style { return Style{colour: s.colour, columns: columns} }

// Text returns text on one line, with whatever could move the cursor, restyle
// the terminal or reorder the line written as an escape such as \x1b.
func (Style) Text(text string) string { return clean(text) }

// Lines splits text at its line breaks, and cleans each line as Text does.
func (Style) Lines(text string) []string { return cleanLines(text) }

// Bold is for names and headings.
func (s Style) Bold(text string) string { return s.paint("1", text) }

// Dim is for what may be skipped.
func (s Style) Dim(text string) string { return s.paint("2", text) }

// Red is for errors and removals.
func (s Style) Red(text string) string { return s.paint("31", text) }

// Green is for successes and additions.
func (s Style) Green(text string) string { return s.paint("32", text) }

// Yellow is for warnings and changes.
func (s Style) Yellow(text string) string { return s.paint("33", text) }

// Cyan is for commands to type, and work under way.
func (s Style) Cyan(text string) string { return s.paint("36", text) }

func (s Style) paint(code, text string) string {
	if text = clean(text); !s.colour || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// runnerCommand starts a command wherever it stands in a line of a GitHub
// Actions or Azure Pipelines log.
var runnerCommand = strings.NewReplacer("##[", `##\x5b`, "##vso[", `##vso\x5b`)

func clean(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\t':
			b.WriteByte(' ')
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return runnerCommand.Replace(b.String())
}

func cleanLines(text string) []string {
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	for i, line := range lines {
		lines[i] = defuse(clean(strings.TrimSuffix(line, "\r")))
	}
	return lines
}

// cleanText keeps the line breaks, and indents the lines after the first.
func cleanText(text, indent string) string { return strings.Join(cleanLines(text), "\n"+indent) }

// defuse keeps text that starts a line from being taken for a GitHub Actions
// workflow command, which may follow any indentation.
func defuse(line string) string {
	if strings.HasPrefix(strings.TrimSpace(line), "::") {
		return strings.Replace(line, "::", `\x3a:`, 1)
	}
	return line
}
