package render

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Table is rows of cells. The first may hold headings.
type Table [][]string

// Row adds a row.
func (t *Table) Row(cells ...string) { *t = append(*t, cells) }

// Print aligns the columns. Like all text here, it leaves a failed write for a
// buffered out to report when it is flushed.
func (t Table) Print(out io.Writer) {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, cells := range t {
		safe := make([]string, len(cells))
		for i, cell := range cells {
			safe[i] = Line(cell)
		}
		fmt.Fprintln(columns, strings.Join(safe, "\t"))
	}
	_ = columns.Flush()
}
