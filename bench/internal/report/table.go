package report

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

const absent = "-"

// WriteTable writes the medians.
func (r *Report) WriteTable(w io.Writer) error { return writeRows(w, r.rows()) }

func writeRows(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if _, err := io.WriteString(table, strings.Join(row, "\t")+"\n"); err != nil {
			return err
		}
	}
	return table.Flush()
}

// rows returns a header and the medians, leaving out columns that no row fills.
func (r *Report) rows() [][]string {
	if len(r.Loads) == 0 {
		return nil
	}
	header := []string{"load", "target", "judged by", r.Loads[0].Results[0].Target + " ×", "spread", "baseline", "change"}
	for _, c := range columns {
		header = append(header, c.label)
	}
	header = append(header, "lacks")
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
	return rows
}

func (l *Load) row(result *Result) []string {
	headline, ratio, spread := absent, absent, absent
	if result != l.Results[0] && result.Ratio != 0 {
		ratio = threeFigures(result.Ratio)
	}
	if len(result.Rounds) > 1 {
		spread = percent(result.Spread)
	}
	if len(l.Results) > 1 || spread != absent || result.Baseline != 0 {
		headline = l.Headline.column().label
	}
	before, change := l.sinceBaseline(result)
	row := []string{l.Name, result.Target, headline, ratio, spread, before, change}
	for _, c := range columns {
		row = append(row, result.cell(c.metric))
	}
	return append(row, cmp.Or(result.Lacks, absent))
}

func (r *Result) cell(metric Metric) string {
	v, ok := r.Median[metric]
	if !ok {
		return absent
	}
	return metric.column().format(v)
}
