package report

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

func page(t *testing.T, r *Report, p Page) string {
	t.Helper()
	var text strings.Builder
	if err := r.WriteHTML(&text, p); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestThePageDrawsTheMiddleRoundToScale(t *testing.T) {
	l := &Load{Name: "small", Headline: Rate}
	for _, rate := range []int64{900, 100, 400} {
		result := l.Add("a", Sample{Rate: float64(rate)})
		result.Traces = append(result.Traces, Trace{
			Ticks:   []Tick{{2 * time.Second, rate, time.Millisecond}, {2 * time.Second, 2 * rate, 100 * time.Millisecond}},
			Latency: []float64{0, 1e4},
		})
	}
	var got []string
	for _, match := range regexp.MustCompile(`(?s)<figcaption>(.*?)<.*?points="(.*?)"`).FindAllStringSubmatch(page(t, &Report{Loads: []*Load{l}}, Page{}), -1) {
		got = append(got, match[1]+": "+match[2])
	}
	const want = `Throughput, per second: 106.7,85.0 320.0,0.0
Latency by percentile: 0.0,170.0 32.0,0.0
Highest latency over time: 106.7,170.0 320.0,0.0`
	if strings.Join(got, "\n") != want {
		t.Errorf("got %q", got)
	}
}

func TestUsersTextStaysTextOnThePage(t *testing.T) {
	const markup = `"><zz>`
	l := &Load{Name: markup, Flags: markup, Headline: Rate}
	l.Add(markup, Sample{Rate: 1}).Traces = []Trace{{Latency: []float64{1, 2}}}
	html := page(t, &Report{Loads: []*Load{l}}, Page{About: markup, Problems: []string{markup}})
	if strings.Contains(html, "<zz") || !strings.Contains(html, "<h2>&#34;&gt;&lt;zz&gt;</h2>") {
		t.Errorf("got %s", html)
	}
}

func TestOnlyGettingWorseBeyondTheToleranceIsARegression(t *testing.T) {
	for _, tc := range []struct {
		headline  Metric
		now       float64
		regressed bool
	}{{Rate, 91, false}, {Rate, 89, true}, {Rate, 500, false}, {P99, 109, false}, {P99, 111, true}, {P99, 1, false}} {
		l := &Load{Headline: tc.headline}
		result := l.Add("a", Sample{tc.headline: tc.now})
		if err := l.Compare(result, 100, 0.1); (err != nil) != tc.regressed || result.Regressed != tc.regressed {
			t.Errorf("%+v: got %v", tc, err)
		}
	}
	l := &Load{Headline: MemoryEach}
	if l.Compare(l.Add("a", Sample{Rate: 1}), 100, 0.1) == nil {
		t.Error("a figure that was not measured passed")
	}
}
