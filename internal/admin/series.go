package admin

import (
	"math"
	"sort"
	"time"

	"github.com/leveretmq/leveret/internal/clock"
)

// Spans of time, in milliseconds like every time in a series.
const (
	rateWindow = 5_000
	// Samples stay as they were taken for fineSpan, and then one for each coarseStep stays until historySpan.
	fineSpan    = 300_000
	coarseStep  = 10_000
	historySpan = 3_600_000
)

// HistorySpan is how far back history goes.
const HistorySpan = historySpan * time.Millisecond

// sample says that the stats changed, at an even pace, between two readings.
type sample struct {
	since, at int64
	packed    string
}

// series is one thing's stats over time. Only a change takes a sample, and a
// sample never changes once it is there, so a copy of a series stays good without a lock.
type series struct {
	samples  []sample // oldest first, and never none
	observed int64    // the last look
	// long is set if it keeps history, and not just enough for a rate.
	long    bool
	watched int64 // when its history was last asked for
	thinned int64
}

func newSeries(at int64, packed string) *series {
	return &series{samples: []sample{{at, at, packed}}, observed: at, thinned: at}
}

func (s *series) last() sample { return s.samples[len(s.samples)-1] }

func (s *series) observe(now int64, packed []byte) {
	if now <= s.observed {
		return
	}
	if string(packed) != s.last().packed {
		s.samples = append(s.samples, sample{s.observed, now, string(packed)})
	}
	s.observed = now
	span := int64(rateWindow)
	if s.long {
		span = historySpan
	}
	for len(s.samples) > 1 && s.samples[1].at <= now-span {
		s.samples = s.samples[1:]
	}
	if s.long && now-s.thinned >= fineSpan/5 {
		s.thin(now)
	}
}

// thin merges the samples of each coarse step that has passed out of the fine span.
func (s *series) thin(now int64) {
	kept := make([]sample, 0, len(s.samples))
	for _, next := range s.samples {
		if n := len(kept) - 1; n > 0 && next.at < now-fineSpan && next.at/coarseStep == kept[n].at/coarseStep {
			kept[n].at, kept[n].packed = next.at, next.packed
		} else {
			kept = append(kept, next)
		}
	}
	s.samples = kept
	s.thinned = now
}

// valueAt returns the stats at a time that is not before the first sample.
func (s *series) valueAt(t int64) Stats {
	i := sort.Search(len(s.samples), func(i int) bool { return s.samples[i].at > t })
	f := unpack(s.samples[i-1].packed)
	if i == len(s.samples) || t <= s.samples[i].since {
		return f
	}
	next := s.samples[i]
	part := float64(t-next.since) / float64(next.at-next.since)
	for stat, end := range unpack(next.packed) {
		f[stat] += int64(math.Round(part * float64(end-f[stat])))
	}
	return f
}

// Reading is one thing's stats now, with their rates and what history there is.
type Reading struct {
	Now Stats
	// trends are summed. There are several where a user sees only some vhosts, and none for an idle object.
	trends []trend
}

type trend struct {
	series
	rates [statCount]float64
}

func (r *Reading) follow(s series) {
	r.trends = append(r.trends, trend{series: s})
	t := &r.trends[len(r.trends)-1]
	if from := max(s.observed-rateWindow, s.samples[0].at); from < s.last().at {
		before, seconds := s.valueAt(from), float64(s.observed-from)/1000
		for stat, now := range unpack(s.last().packed) {
			t.rates[stat] = float64(now-before[stat]) / seconds
		}
	}
}

// Rate returns a stat's change in each second, over the last five, to one decimal.
func (r *Reading) Rate(f Stat) (rate float64) {
	for i := range r.trends {
		rate += r.trends[i].rates[f]
	}
	if rate == 0 {
		return 0
	}
	return math.Round(rate*10) / 10
}

// Point is a thing's stats at a time in Unix milliseconds.
type Point struct {
	At    int64
	Stats Stats
}

// History returns the stats at each multiple of step within age, newest first.
// It leaves out the times before the first sample, and always has one point.
func (r *Reading) History(age, step time.Duration) []Point {
	var points []Point
	stepped := clock.Stepped() / 1000 * 1000 // samples have steady time, and stay on whole seconds
	if len(r.trends) > 0 {
		first, last, stride := int64(0), int64(math.MaxInt64), step.Milliseconds()
		for _, t := range r.trends {
			first, last = max(first, t.samples[0].at), min(last, t.observed)
		}
		last -= last % stride
		for at := last; at >= max(first, last-min(age, HistorySpan).Milliseconds()); at -= stride {
			point := Point{At: at + stepped}
			for i := range r.trends {
				for stat, value := range r.trends[i].valueAt(at) {
					point.Stats[stat] += value
				}
			}
			points = append(points, point)
		}
	}
	if len(points) == 0 {
		return []Point{{time.Now().UnixMilli(), r.Now}}
	}
	return points
}
