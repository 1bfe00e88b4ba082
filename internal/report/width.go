package report

import (
	"io"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

// minWrapColumns is the narrowest terminal on which an indent is worth its room.
const minWrapColumns = 40

var colourCode = regexp.MustCompile("\x1b\\[[0-9]+m")

// TerminalSize returns zeros if w is not a terminal.
func TerminalSize(w io.Writer) (columns, lines int) {
	if file, ok := w.(interface{ Fd() uintptr }); ok {
		if columns, lines, err := term.GetSize(int(file.Fd())); err == nil {
			return columns, lines
		}
	}
	return 0, 0
}

// cellsOf counts the terminal cells that text takes up. Colours take none.
func cellsOf(text string) int {
	cells := 0
	for _, r := range colourCode.ReplaceAllString(text, "") {
		cells += runeCells(r)
	}
	return cells
}

func runeCells(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

// fit cuts clean text to a number of terminal columns.
func fit(text string, columns int) string {
	used, cut := 0, 0
	for i, r := range text {
		if used < columns {
			cut = i
		}
		// What has no width counts too, so that the result's size is bounded.
		if used += max(runeCells(r), 1); used > columns {
			return text[:cut] + "…"
		}
	}
	return text
}

// wrap breaks lines of prose, which a Style has made, between words, and indents
// what runs over. It is not for commands or values, which people copy.
func (s Style) wrap(text string) string { return s.breakLines(text, "    ") }

// Paragraph cleans text, and breaks it between words at the terminal's edge.
func (s Style) Paragraph(text string) string { return s.breakLines(clean(text), "") }

func (s Style) breakLines(text, hanging string) string {
	if s.columns < minWrapColumns {
		return text
	}
	var wrapped []string
	for line := range strings.SplitSeq(text, "\n") {
		words := strings.TrimLeft(line, " ")
		indent := line[:len(line)-len(words)]
		row := indent
		for i, word := range strings.Split(words, " ") {
			switch {
			case i == 0:
				row += word
			case cellsOf(row)+1+cellsOf(word) <= s.columns:
				row += " " + word
			default:
				wrapped, row = append(wrapped, row), defuse(indent+hanging+word)
			}
		}
		wrapped = append(wrapped, row)
	}
	return strings.Join(wrapped, "\n")
}
