package load

import (
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/bench/internal/report"
)

func runLoneConfirm(r *round, s Spec) (report.Sample, error) {
	flood, err := r.directFlow("flood", timed(smallSpec))
	if err != nil {
		return nil, err
	}
	flood.background = true
	lone, err := r.directFlow("q", s)
	if err != nil {
		return nil, err
	}
	if err := flood.start(); err != nil {
		return nil, err
	}
	sample, err := runBeside(lone, flood, func() {})
	if err != nil {
		return nil, err
	}
	flood.stop()
	return sample, flood.finish()
}

func runTail(r *round, s Spec) (report.Sample, error) {
	queues, err := r.declareQueues("backlog", 2, s.arguments())
	if err != nil {
		return nil, err
	}
	cold, idle := queues[0], queues[1]
	// The backlog has stream 0, as drainFlow expects.
	fill, err := r.newFlow(
		Spec{Size: s.Size, Compressible: s.Compressible, Persistent: true, Confirms: durableSpec.Confirms},
		plan{
			cycles:  [][]route{interleave(route{key: cold, kept: true}, route{key: idle, stream: 1, kept: true})},
			streams: 2, limit: uint64(s.Count), fresh: true,
		})
	if err != nil {
		return nil, err
	}
	if _, err := fill.runCounted("filling"); err != nil {
		return nil, err
	}
	r.enter("resting")
	if err := r.sleep(s.Rest); err != nil {
		return nil, err
	}
	drain, err := r.drainFlow(Spec{Size: s.Size, Prefetch: durableSpec.Prefetch, AckEvery: durableSpec.AckEvery}, cold, fill.sent[0])
	if err != nil {
		return nil, err
	}
	drain.background = true
	steady, err := r.directFlow("q", s)
	if err != nil {
		return nil, err
	}
	var starting atomic.Int64
	sample, err := runBeside(steady, drain, func() { r.spawn(&starting, drain.start) })
	if err != nil {
		return nil, err
	}
	if err := r.join(&starting); err != nil {
		return nil, err
	}
	return sample, drain.finish()
}

// runBeside times one flow, and adds the rate of another that competes with it.
func runBeside(measured, rival *flow, begin func()) (report.Sample, error) {
	var since time.Duration
	var before int64
	sample, err := measured.runTimed(func() {
		since, before = clock(), rival.delivered.count.Load()
		begin()
	})
	if err != nil {
		return nil, err
	}
	sample[report.BackgroundRate] = 0
	if n := rival.delivered.count.Load() - before; n > 0 {
		if elapsed := time.Duration(rival.delivered.last.Load()) - since; elapsed > 0 {
			sample[report.BackgroundRate] = float64(n) / elapsed.Seconds()
		}
	}
	delete(sample, report.CPUPerMessage) // most of it is the rival's
	return sample, nil
}
