package report

import (
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

const absent = "-"

// WriteTable writes the medians, leaving out columns that no row fills.
func (r *Report) WriteTable(w io.Writer) error {
	if len(r.Loads) == 0 {
		return nil
	}
	header := []string{"load", "target", "judged by", r.Loads[0].Results[0].Target + " ×", "spread"}
	for _, c := range columns {
		header = append(header, c.label)
	}
	rows := [][]string{header}
	for _, load := range r.Loads {
		for _, result := range load.Results {
			rows = append(rows, load.row(result))
		}
	}
	for i := len(header) - 1; i >= 0; i-- {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[i] != absent }) {
			for j := range rows {
				rows[j] = slices.Delete(rows[j], i, i+1)
			}
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if _, err := io.WriteString(table, strings.Join(row, "\t")+"\n"); err != nil {
			return err
		}
	}
	return table.Flush()
}

func (l *Load) row(result *Result) []string {
	headline, ratio, spread := absent, absent, absent
	if result != l.Results[0] && result.Ratio != 0 {
		ratio = threeFigures(result.Ratio)
	}
	if len(result.Rounds) > 1 {
		spread = percent(result.Spread)
	}
	if len(l.Results) > 1 || spread != absent {
		headline = l.Headline.column().label
	}
	row := []string{l.Name, result.Target, headline, ratio, spread}
	for _, c := range columns {
		cell := absent
		if v, ok := result.Median[c.metric]; ok {
			cell = c.format(v)
		}
		row = append(row, cell)
	}
	return row
}
