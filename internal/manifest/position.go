package manifest

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Hidden stands for a Secret's value, and tells nothing of its length.
const Hidden = "(hidden)"

// Position is a place in a file. Lines and columns count from 1; 0 is unknown.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

// String is file:line:column, without the parts that are unknown.
func (p Position) String() string {
	text := p.File
	if p.Line > 0 {
		text += ":" + strconv.Itoa(p.Line)
		if p.Column > 0 {
			text += ":" + strconv.Itoa(p.Column)
		}
	}
	return text
}

// Line is one numbered line of an excerpt.
type Line struct {
	Number int
	Text   string
}

// Location is a position and the text round it.
type Location struct {
	Position

	// Excerpt holds the position's line, and perhaps its neighbours. It never
	// holds a Secret's value: such a line is masked or left out.
	Excerpt []Line `json:"-"`

	// Rendered says that File is a template, and that the line and the excerpt
	// are those of its output.
	Rendered bool `json:"rendered,omitempty"`
}

// Caret returns the column of an excerpt's line to point at, or 0 for none. A
// place in the masked end of a line is shown where the mask starts.
func (l Location) Caret(line Line) int {
	shown, masked := strings.CutSuffix(line.Text, Hidden)
	switch end := utf8.RuneCountInString(shown) + 1; {
	case line.Number != l.Line:
		return 0
	case l.Column <= end:
		return l.Column
	case masked || l.Column == end+1: // The end of a file is one past its last line break.
		return end
	}
	return 0
}

// Origin is where an object was written. Each source format has its own.
type Origin interface {
	// Locate returns where the value at path was written, or else where its
	// nearest ancestor was. It may be slow, so call it only for a finding. It
	// is safe for concurrent use.
	Locate(path Path) Location
}

// Locate returns where the value at path was written, or nothing if the object
// came from no file.
func (o *Object) Locate(path Path) Location {
	if o.Origin == nil {
		return Location{}
	}
	return o.Origin.Locate(path)
}
