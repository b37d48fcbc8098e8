package load

import (
	"fmt"
	"math/rand/v2"

	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/frame"
)

// topicBindings is how many wildcard bindings the topic load makes.
const topicBindings = 1000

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

// directFlow sends to new queues through the default exchange.
func (r *round) directFlow(label string, s Spec) (*flow, error) {
	queues, err := r.declareQueues(label, s.Queues, s.arguments())
	if err != nil {
		return nil, err
	}
	destinations := make([]route, len(queues))
	for i, queue := range queues {
		destinations[i].key = queue
	}
	p, streamsEach := spread(s, destinations)
	for i, queue := range queues {
		p.sinks = append(p.sinks, newSink(queue, i*streamsEach, streamsEach))
	}
	return r.newFlow(s, p)
}

func runDirect(r *round, s Spec) (report.Sample, error) {
	f, err := r.directFlow("q", s)
	if err != nil {
		return nil, err
	}
	return f.runTimed(func() {})
}

func runFanout(r *round, s Spec) (report.Sample, error) {
	return r.runRouted(s, "fanout", "", []string{""})
}

func runTopic(r *round, s Spec) (report.Sample, error) {
	// The words of a key are hexadecimal, so only the first pattern matches.
	patterns := []string{"load.*.*.*"}
	shapes := []string{"service%d.*.*.*", "service%d.#", "*.region%d.#", "load.*.kind%d.*"}
	for i := 1; i < topicBindings; i++ {
		patterns = append(patterns, fmt.Sprintf(shapes[i%len(shapes)], i))
	}
	return r.runRouted(s, "topic", "load."+keyBlanks, patterns)
}

// runRouted sends through an exchange to which every queue is bound with every pattern.
func (r *round) runRouted(s Spec, kind, key string, patterns []string) (report.Sample, error) {
	queues, err := r.declareQueues("q", s.Queues, s.arguments())
	if err != nil {
		return nil, err
	}
	exchange := r.prefix + kind
	p, _ := spread(s, []route{{exchange: exchange, key: key, changingKey: key != ""}})
	p.copies = len(queues)
	var bindings []frame.QueueBind
	for _, queue := range queues {
		p.sinks = append(p.sinks, newSink(queue, 0, p.streams))
		for _, pattern := range patterns {
			bindings = append(bindings, frame.QueueBind{Queue: queue, RoutingKey: pattern})
		}
	}
	if err := r.declareExchange(frame.ExchangeDeclare{Exchange: exchange, Type: kind}, bindings); err != nil {
		return nil, err
	}
	f, err := r.newFlow(s, p)
	if err != nil {
		return nil, err
	}
	return f.runTimed(func() {})
}
