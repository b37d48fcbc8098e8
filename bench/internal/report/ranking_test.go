package report

import (
	"strings"
	"testing"
)

func TestRankingPutsTheWorstFirstBesideItsBestRival(t *testing.T) {
	alone, fast, slow := &Load{Name: "alone", Headline: Rate}, &Load{Name: "fast", Headline: Rate}, &Load{Name: "slow", Headline: P50}
	alone.Add("ours", Sample{Rate: 5})
	alone.Result("a").Lacks = "it"
	fast.Add("ours", Sample{Rate: 600})
	fast.Add("a", Sample{Rate: 100})
	fast.Add("b", Sample{Rate: 200})
	slow.Add("ours", Sample{P50: 400})
	slow.Add("a", Sample{P50: 200})
	slow.Add("b", Sample{P50: 800})
	var out strings.Builder
	if err := (&Report{Loads: []*Load{alone, fast, slow}}).WriteRanking(&out); err != nil {
		t.Fatal(err)
	}
	rows := strings.Split(out.String(), "\n")[1:]
	for i, want := range []string{
		"slow 0.5 p50 a - / - 400 ns / 200 ns - / - - / - - / - -",
		"fast 3.00 rate/s b 600 / 200 - / - - / - - / - - / - -",
		"alone - rate/s - 5.00 / - - / - - / - - / - - / - a",
	} {
		if got := strings.Join(strings.Fields(rows[i]), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
