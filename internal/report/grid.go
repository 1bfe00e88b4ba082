package report

import (
	"fmt"
	"io"
	"strings"
)

// writeGrid aligns cells that a Style has made. text/tabwriter would count
// their colour codes as width. A column that is empty in every row is left out.
func writeGrid(w io.Writer, style Style, header []string, rows [][]string) {
	widths := make([]int, len(header))
	titles := make([]string, len(header))
	for i, title := range header {
		for _, row := range rows {
			if row[i] != "" {
				widths[i] = max(widths[i], len(title), cellsOf(row[i]))
			}
		}
		titles[i] = style.Dim(title)
	}
	for _, row := range append([][]string{titles}, rows...) {
		var line strings.Builder
		for i, cell := range row {
			if widths[i] > 0 {
				line.WriteString(cell + strings.Repeat(" ", widths[i]-cellsOf(cell)+3))
			}
		}
		fmt.Fprintln(w, defuse(strings.TrimRight(line.String(), " ")))
	}
}
