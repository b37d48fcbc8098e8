package load

import (
	"slices"
	"testing"
	"time"

	"github.com/leveretmq/leveret/bench/internal/report"
)

func TestHalvingKeepsTotalsAndTheSlowest(t *testing.T) {
	tick := func(length time.Duration, count int64, slowest time.Duration) report.Tick {
		return report.Tick{Length: length, Count: count, Slowest: slowest}
	}
	got := halve([]report.Tick{tick(1, 10, 7), tick(2, 20, 5), tick(3, 30, 0), tick(4, 40, 9)})
	if !slices.Equal(got, []report.Tick{tick(3, 30, 7), tick(7, 70, 9)}) {
		t.Errorf("got %v", got)
	}
}

func TestACurveEndsWhereItsEventsDo(t *testing.T) {
	var m meter
	m.on.Store(true)
	for latency := range time.Duration(101) {
		m.add(1, 0, latency+1)
	}
	if got := m.curve(); len(got) != 21 || got[10] != 91 || got[20] != 100 || m.takeSlowest() != 101 || m.takeSlowest() != 0 {
		t.Errorf("got %v", got)
	}
}
