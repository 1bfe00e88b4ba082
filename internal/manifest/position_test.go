package manifest

import "testing"

func TestCaretStaysInTheExcerpt(t *testing.T) {
	for _, c := range []struct {
		line         Line
		column, want int
	}{
		{Line{3, `{"é": ` + Hidden}, 2, 2},
		{Line{3, `{"é": ` + Hidden}, 9, 7},
		{Line{3, `{"é": ` + Hidden}, 80, 7},
		{Line{3, `{"a": 1`}, 8, 8},
		{Line{3, `{"a": 1`}, 9, 8},
		{Line{3, `{"a": "cut`}, 30, 0},
		{Line{2, "a neighbour"}, 2, 0},
	} {
		if got := (Location{Position: Position{Line: 3, Column: c.column}}).Caret(c.line); got != c.want {
			t.Errorf("column %d of %q: got %d, want %d", c.column, c.line.Text, got, c.want)
		}
	}
}
