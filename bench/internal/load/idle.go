package load

import (
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/report"
)

// dialers is how many connections are opened or closed at once.
const dialers = 16

// hold leaves the broker alone with the s.Count things that were made since
// before, and reports what they cost.
func (r *round) hold(s Spec, before mark) (report.Sample, error) {
	sample := r.sample(before, r.mark(), int64(s.Count))
	r.trace = report.Trace{} // setting up is not what is measured
	r.enter("settling")
	if err := r.sleep(s.Warmup); err != nil {
		return nil, err
	}
	r.enter("idling")
	from := r.mark()
	if err := r.sleep(s.Duration); err != nil {
		return nil, err
	}
	if to := r.mark(); r.target.PIDs != nil {
		sample[report.Memory] = float64(to.broker.Memory)
		sample[report.MemoryEach] = float64(to.broker.Memory-before.broker.Memory) / float64(s.Count)
		sample[report.IdleCPU] = float64(to.broker.CPU-from.broker.CPU) / float64(to.at-from.at)
	}
	r.enter("checking")
	return sample, nil
}

func runIdleQueues(r *round, s Spec) (report.Sample, error) {
	before := r.mark()
	queues, err := r.declareQueues("idle", s.Count, s.arguments())
	if err != nil {
		return nil, err
	}
	routes := make([]route, len(queues))
	for i, queue := range queues {
		routes[i].key = queue
	}
	if err := r.reachEach(Spec{Size: s.Size, Persistent: true}, routes); err != nil {
		return nil, err
	}
	return r.hold(s, before)
}

// reachEach sends a message by each route, mandatory and confirmed, so that it is known to be in a queue.
func (r *round) reachEach(s Spec, routes []route) error {
	s.Confirms = durableSpec.Confirms
	for i := range routes {
		routes[i].kept = true
		routes[i].mandatory = true
	}
	for cycle := range slices.Chunk(routes, max(1, poolBytes/(s.Size+256))) {
		f, err := r.newFlow(s, plan{cycles: [][]route{cycle}, streams: 1, limit: uint64(len(cycle))})
		if err != nil {
			return err
		}
		if _, err := f.runCounted("publishing"); err != nil {
			return err
		}
	}
	return nil
}

func runIdleConnections(r *round, s Spec) (report.Sample, error) {
	before := r.mark()
	conns := make([]*client.Conn, s.Count)
	if err := r.forEach(len(conns), func(i int) (err error) {
		conns[i], err = r.dial()
		return err
	}); err != nil {
		return nil, err
	}
	sample, err := r.hold(s, before)
	if err != nil {
		return nil, err
	}
	// A connection that the broker dropped meanwhile fails its closing handshake.
	return sample, r.forEach(len(conns), func(i int) error { return conns[i].Close() })
}

// forEach runs job for every index below n, a few at a time.
func (r *round) forEach(n int, job func(i int) error) error {
	var running atomic.Int64
	for first := range dialers {
		r.spawn(&running, func() error {
			for i := first; i < n; i += dialers {
				if err := job(i); err != nil {
					return err
				}
				r.progress.done.Add(1)
			}
			return nil
		})
	}
	return r.join(&running)
}
