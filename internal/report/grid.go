package report

import (
	"fmt"
	"strings"
)

// grid aligns cells that a Style has made. text/tabwriter would count
// their colour codes as width. A column that is empty in every row is left out,
// and with no rows there is no grid.
func grid(style Style, header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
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
	var b strings.Builder
	for _, row := range append([][]string{titles}, rows...) {
		var line strings.Builder
		for i, cell := range row {
			if widths[i] > 0 {
				line.WriteString(cell + strings.Repeat(" ", widths[i]-cellsOf(cell)+3))
			}
		}
		fmt.Fprintln(&b, defuse(strings.TrimRight(line.String(), " ")))
	}
	return b.String()
}
