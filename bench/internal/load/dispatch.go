package load

import (
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/bench/internal/report"
)

const groupHeader = "x-group-id"

// runSelectors gives each consumer of one queue a selector that matches its own share of the messages.
func runSelectors(r *round, s Spec) (report.Sample, error) {
	queues, err := r.declareQueues("q", 1, s.arguments())
	if err != nil {
		return nil, err
	}
	shares := make([]route, s.Consumers)
	for i := range shares {
		shares[i] = route{key: queues[0], headers: []header{{"tier", "gold"}, {"region", fmt.Sprint("region-", i)}}}
	}
	p, streamsEach := spread(s, shares)
	p.rule = "selectors"
	// In reverse, or a broker that merely takes consumers in turn would seem to select.
	for i := range slices.Backward(shares) {
		share := newSink(queues[0], i*streamsEach, streamsEach)
		share.selector = fmt.Sprintf("tier IN ('gold', 'silver') AND region = 'region-%d'", i)
		p.sinks = append(p.sinks, share)
	}
	s.Consumers = 1 // for each sink
	return r.runPlan(s, p)
}

// runGroups sends groups in turn to one queue, whose consumers must each keep theirs.
func runGroups(r *round, s Spec) (report.Sample, error) {
	queues, err := r.declareQueues("q", 1, s.arguments())
	if err != nil {
		return nil, err
	}
	groups := make([]route, s.Groups)
	for i := range groups {
		groups[i] = route{key: queues[0], headers: []header{{groupHeader, fmt.Sprint("customer-", i)}}}
	}
	p, _ := spread(s, groups)
	p.rule = "message groups"
	p.sinks = []*sink{newSink(queues[0], 0, p.streams)}
	p.sinks[0].ledger.KeepStreamsTogether()
	return r.runPlan(s, p)
}
