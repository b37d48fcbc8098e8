// Package report summarises rounds of measurement as a table, JSON, a chart or a page.
package report

import (
	"encoding/json"
	"io"
	"slices"
)

// Report holds loads and targets in the order in which they first ran.
type Report struct {
	Loads []*Load `json:"loads"`
}

// Load compares the targets under one load.
type Load struct {
	Name string `json:"name"`
	// Headline is the metric by which targets are compared.
	Headline Metric `json:"headline"`
	// Flags would run the load again.
	Flags    string    `json:"flags"`
	Settings any       `json:"settings"`
	Results  []*Result `json:"results"`
}

// Result is every round of one load on one target.
type Result struct {
	Target string `json:"target"`
	// Lacks names what the target would need for the load. If it is set, nothing was measured.
	Lacks  string `json:"lacks,omitempty"`
	Median Sample `json:"median"`
	// Spread is the range of the headline over the rounds, as a share of its median.
	Spread float64 `json:"spread"`
	// Ratio is how many times better than this one the first target's headline
	// is, or zero if they cannot be compared.
	Ratio  float64  `json:"ratio,omitempty"`
	Rounds []Sample `json:"rounds"`
	Traces []Trace  `json:"-"` // one for each round, or none
	// Baseline is the headline of an earlier run, if one was compared.
	Baseline  float64 `json:"baseline,omitempty"`
	Regressed bool    `json:"regressed,omitempty"`
}

// Result returns that of a target, which it adds if need be.
func (l *Load) Result(target string) *Result {
	i := slices.IndexFunc(l.Results, func(r *Result) bool { return r.Target == target })
	if i < 0 {
		i = len(l.Results)
		l.Results = append(l.Results, &Result{Target: target})
	}
	return l.Results[i]
}

// Add records one round, and returns the result that it joined.
func (l *Load) Add(target string, sample Sample) *Result {
	result := l.Result(target)
	result.Rounds = append(result.Rounds, sample)
	result.summarise(l.Headline)
	first := l.Results[0].Median[l.Headline]
	for _, r := range l.Results {
		switch own := r.Median[l.Headline]; {
		case own <= 0 || first <= 0:
			r.Ratio = 0
		case l.Headline.higherIsBetter():
			r.Ratio = first / own
		default:
			r.Ratio = own / first
		}
	}
	return result
}

func (r *Result) summarise(headline Metric) {
	values := map[Metric][]float64{}
	for _, round := range r.Rounds {
		for metric, v := range round {
			values[metric] = append(values[metric], v)
		}
	}
	r.Median, r.Spread = Sample{}, 0
	for metric, v := range values {
		slices.Sort(v)
		median := (v[(len(v)-1)/2] + v[len(v)/2]) / 2
		r.Median[metric] = median
		if metric == headline && median > 0 {
			r.Spread = (v[len(v)-1] - v[0]) / median
		}
	}
}

// WriteJSON writes the whole report, every round included.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Line describes a sample by its rate and, if that is another, its headline.
func (s Sample) Line(headline Metric) string {
	line := Quantity(s[Rate]) + "/s"
	if v, ok := s[headline]; ok && headline != Rate {
		line += ", " + headline.column().label + " " + headline.column().format(v)
	}
	return line
}
