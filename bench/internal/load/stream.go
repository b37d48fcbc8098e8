package load

import (
	"math/rand/v2"

	"github.com/leveretmq/leveret/bench/internal/report"
)

// spread plans the fewest lanes, each from a publisher to a destination, that
// keep every publisher and destination busy. A lane has a stream for each
// priority, and the streams of one destination are adjacent.
func spread(s Spec, destinations []route) (p plan, streamsEach int) {
	lanes, levels := max(s.Publishers, len(destinations)), s.Priorities+1
	streamsEach = (lanes + len(destinations) - 1) / len(destinations) * levels
	p = plan{cycles: make([][]route, s.Publishers), streams: streamsEach * len(destinations)}
	for lane := range lanes {
		to := destinations[lane%len(destinations)]
		first := lane%len(destinations)*streamsEach + lane/len(destinations)*levels
		for _, level := range rand.New(rand.NewPCG(1, uint64(lane))).Perm(levels) {
			to.stream, to.priority = uint32(first+level), uint8(level)
			p.cycles[lane%s.Publishers] = append(p.cycles[lane%s.Publishers], to)
		}
	}
	return p, streamsEach
}

// directPlan sends to queues through the default exchange.
func directPlan(s Spec, queues []string) plan {
	destinations := make([]route, len(queues))
	for i, queue := range queues {
		destinations[i].key = queue
	}
	p, streamsEach := spread(s, destinations)
	for i, queue := range queues {
		p.sinks = append(p.sinks, newSink(queue, i*streamsEach, streamsEach))
	}
	return p
}

// directFlow sends to new queues.
func (r *round) directFlow(label string, s Spec) (*flow, error) {
	queues, err := r.declareQueues(label, s.Queues, s.arguments())
	if err != nil {
		return nil, err
	}
	return r.newFlow(s, directPlan(s, queues))
}

func runDirect(r *round, s Spec) (report.Sample, error) {
	queues, err := r.declareQueues("q", s.Queues, s.arguments())
	if err != nil {
		return nil, err
	}
	return r.runPlan(s, directPlan(s, queues))
}

// runPlan runs a plan for the duration.
func (r *round) runPlan(s Spec, p plan) (report.Sample, error) {
	f, err := r.newFlow(s, p)
	if err != nil {
		return nil, err
	}
	return f.runTimed(func() {})
}
