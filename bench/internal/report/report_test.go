package report

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"reflect"
	"strings"
	"testing"
)

func example() *Report {
	small, latency := &Load{Name: "small", Headline: Rate}, &Load{Name: "latency", Headline: P50}
	for _, rate := range []float64{4.4e6, 3.4e6, 4e6} {
		small.Add("fast", Sample{Rate: rate, CPUPerMessage: 250})
		small.Add("slow", Sample{Rate: 50e3})
	}
	latency.Add("fast", Sample{Rate: 12e3, P50: 70e3})
	latency.Add("fast", Sample{Rate: 12e3, P50: 90e3})
	latency.Add("slow", Sample{Rate: 6e3, P50: 160e3})
	return &Report{Loads: []*Load{small, latency}}
}

func TestTable(t *testing.T) {
	const want = `load     target  judged by  fast ×  spread  rate/s  p50      CPU/msg
small    fast    rate/s     -       25.0%   4.00M   -        250 ns
small    slow    rate/s     80.0    0.0%    50.0k   -        -
latency  fast    p50        -       25.0%   12.0k   80.0 µs  -
latency  slow    p50        2.00    -       6.00k   160 µs   -
`
	var got strings.Builder
	if err := example().WriteTable(&got); err != nil || got.String() != want {
		t.Errorf("got %v and\n%swant\n%s", err, &got, want)
	}
}

func TestJSONKeepsEveryRound(t *testing.T) {
	var text bytes.Buffer
	if err := example().WriteJSON(&text); err != nil {
		t.Fatal(err)
	}
	var got Report
	if err := json.Unmarshal(text.Bytes(), &got); err != nil || !reflect.DeepEqual(&got, example()) {
		t.Errorf("got %v from %s", err, &text)
	}
}

func TestNoRatioWithoutPositiveFigures(t *testing.T) {
	load := &Load{Headline: MemoryEach}
	load.Add("first", Sample{MemoryEach: 100})
	load.Add("shrank", Sample{MemoryEach: -5})
	load.Add("unknown", Sample{})
	for _, r := range load.Results[1:] {
		if r.Ratio != 0 {
			t.Errorf("%s has the ratio %v", r.Target, r.Ratio)
		}
	}
}

func TestFormats(t *testing.T) {
	for _, tc := range [][2]string{
		{Quantity(0), "0"}, {Quantity(999.4), "999"}, {Quantity(999.6), "1.00k"}, {Quantity(1_854_000), "1.85M"},
		{duration(9_996), "10.0 µs"}, {duration(2e12), "2000 s"}, {size(-2048), "-2.00 KiB"}, {threeFigures(0.005412), "0.00541"},
	} {
		if tc[0] != tc[1] {
			t.Errorf("got %q, want %q", tc[0], tc[1])
		}
	}
}

func TestChartScalesBarsAndEscapesNames(t *testing.T) {
	const hostile = `<a b="&">'`
	r := example()
	r.Loads[1].Add(hostile, Sample{P50: 40e3})
	var text bytes.Buffer
	if err := r.WriteChart(&text); err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Panels []struct {
			Bars []struct {
				Texts []string `xml:"text"`
				Rect  struct {
					Width string `xml:"width,attr"`
					Fill  string `xml:"fill,attr"`
				} `xml:"rect"`
			} `xml:"g"`
		} `xml:"g"`
	}
	if err := xml.Unmarshal(text.Bytes(), &svg); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, panel := range svg.Panels {
		for _, b := range panel.Bars {
			got = append(got, strings.Join(append(b.Texts, b.Rect.Width, b.Rect.Fill), "|"))
		}
	}
	want := []string{
		"fast|4.00M|200|#0072b2", "slow|50.0k|3|#e69f00",
		"fast|80.0 µs|100|#0072b2", "slow|160 µs|200|#e69f00", hostile + "|40.0 µs|50|#009e73",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
