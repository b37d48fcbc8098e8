package report

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strings"
)

// Rival returns the best result other than the first, or nil if none can be compared with that.
func (l *Load) Rival() (best *Result) {
	for _, r := range l.Results[1:] {
		if r.Ratio > 0 && (best == nil || r.Ratio < best.Ratio) {
			best = r
		}
	}
	return best
}

// WriteRanking writes a row for each load, with the first target beside its rival. The lowest ratio comes first.
func (r *Report) WriteRanking(w io.Writer) error {
	paired := []Metric{Rate, P50, P99, CPUPerMessage, GeneratorCPU}
	header := []string{"load", "×", "judged by", "beside"}
	for _, metric := range paired {
		header = append(header, metric.column().label)
	}
	rows := [][]string{append(header, "lacking")}
	ratio := func(l *Load) float64 {
		if rival := l.Rival(); rival != nil {
			return rival.Ratio
		}
		return math.Inf(1)
	}
	for _, l := range slices.SortedStableFunc(slices.Values(r.Loads), func(a, b *Load) int { return cmp.Compare(ratio(a), ratio(b)) }) {
		rows = append(rows, l.ranked(paired))
	}
	return writeRows(w, rows)
}

func (l *Load) ranked(paired []Metric) []string {
	rival, ratio := &Result{Target: absent}, absent
	if best := l.Rival(); best != nil {
		rival, ratio = best, threeFigures(best.Ratio)
	}
	row := []string{l.Name, ratio, l.Headline.column().label, rival.Target}
	for _, metric := range paired {
		row = append(row, l.Results[0].cell(metric)+" / "+rival.cell(metric))
	}
	var lacking []string
	for _, r := range l.Results {
		if r.Lacks != "" {
			lacking = append(lacking, r.Target)
		}
	}
	return append(row, cmp.Or(strings.Join(lacking, ", "), absent))
}
