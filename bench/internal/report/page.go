package report

import (
	_ "embed"
	"html/template"
	"io"
	"time"
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.Must(chartTemplate.Clone()).New("page").Parse(pageSource))

// Page is what a report's HTML says besides the figures.
type Page struct {
	// About describes the run, and Problems are its failures and regressions.
	About    string
	Problems []string
}

type section struct {
	Name, Settings string
	Legend         []polyline
	Plots          []plot
}

// WriteHTML writes one page that needs no other file and runs no script.
func (r *Report) WriteHTML(w io.Writer, page Page) error {
	bars := r.layOut()
	var sections []section
	for _, load := range r.Loads {
		if s := load.section(bars.colour); len(s.Plots) > 0 {
			sections = append(sections, s)
		}
	}
	return pageTemplate.Execute(w, struct {
		Page
		Rows          [][]string
		Bars          *chart
		Sections      []section
		Width, Height int
	}{page, r.rows(), bars, sections, plotWidth, plotHeight})
}

// views are the ways to draw a trace.
var views = []struct {
	title      string
	fitX, fitY axisFor
	points     func(Trace) (x, y []float64)
}{
	{"Throughput, per second", linear(seconds), linear(Quantity), overTime(func(t Tick) (float64, bool) {
		return float64(t.Count) / t.Length.Seconds(), true
	})},
	{"Latency by percentile", percentileAxis, latencyAxis, func(t Trace) (x, y []float64) { return indexed(t.Latency) }},
	{"Highest latency over time", linear(seconds), latencyAxis, overTime(func(t Tick) (float64, bool) {
		return float64(t.Slowest), t.Slowest > 0
	})},
	{"Confirm latency by percentile", percentileAxis, latencyAxis, func(t Trace) (x, y []float64) { return indexed(t.Confirm) }},
}

func overTime(value func(Tick) (v float64, known bool)) func(Trace) (x, y []float64) {
	return func(trace Trace) (x, y []float64) {
		var elapsed time.Duration
		for _, tick := range trace.Ticks {
			if v, known := value(tick); known {
				x, y = append(x, (elapsed+tick.Length/2).Seconds()), append(y, v)
			}
			elapsed += tick.Length
		}
		return x, y
	}
}

func indexed(values []float64) (x, y []float64) {
	for i := range values {
		x = append(x, float64(i))
	}
	return x, values
}

func (l *Load) section(colour func(target string) string) section {
	s := section{Name: l.Name, Settings: l.Flags}
	for _, result := range l.Results {
		s.Legend = append(s.Legend, polyline{Name: result.Target, Colour: colour(result.Target)})
	}
	for _, view := range views {
		var all []series
		for _, result := range l.Results {
			x, y := view.points(result.typicalTrace(l.Headline))
			all = append(all, series{result.Target, colour(result.Target), x, y})
		}
		if p, ok := newPlot(view.title, all, view.fitX, view.fitY); ok {
			s.Plots = append(s.Plots, p)
		}
	}
	return s
}
