package bench

import (
	"os"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/leverettest"
)

func TestABaselineGuardsAPipeline(t *testing.T) {
	url := leverettest.Start(t).AMQPURL
	const run = "--window 100" + brief
	earlier := measure(t, url, run)
	withRate := func(rate float64) (flag string) {
		earlier.Loads[0].Results[0].Median[report.Rate] = rate
		var text strings.Builder
		if err := earlier.WriteJSON(&text); err != nil {
			t.Fatal(err)
		}
		return " --baseline " + saved(t, "\ufeff"+text.String())
	}
	if got := measure(t, url, run+withRate(0.01)).Loads[0].Results[0]; got.Baseline != 0.01 || got.Regressed {
		t.Errorf("against a slow baseline: %+v", got)
	}
	page := saved(t, "")
	wantFailure(t, url, run+withRate(1e12)+" --html "+page, "regressed: rate/s went from 1000G")
	if html, err := os.ReadFile(page); err != nil || !strings.Contains(string(html), "REGRESSED") || !strings.Contains(string(html), "Latency by percentile") {
		t.Errorf("the page is %s, %v", html, err)
	}

	wantFailure(t, url, run+withRate(0), "has no rate for small")
	wantFailure(t, url, run+withRate(1)+" --load small,1k", `no load "1k"`)
	wantFailure(t, url, run+withRate(1)+" --size 20", "ran with other settings")
	wantFailure(t, url, run+withRate(1)+" --url a="+url, "has no rate for small on 127.0.0.1")
	for _, text := range []string{"", "{}", `{"loads":[null]}`, "load  target  rate/s"} {
		wantFailure(t, url, "--baseline "+saved(t, text), "is not the output of bench --json")
	}
}
