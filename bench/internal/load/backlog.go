package load

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/frame"
)

const (
	// keepOneIn is how rarely an idle queue is sent a message.
	keepOneIn = 1000
	// delayedSuffix makes the name of a queue's delaying exchange.
	delayedSuffix = ".delayed"
)

// interleave returns a cycle that ends with its one message for the idle queue.
func interleave(busy, idle route) []route {
	return append(slices.Repeat([]route{busy}, keepOneIn-1), idle)
}

// depth returns how many messages are ready in a queue, and whether it exists.
func (r *round) depth(queue string) (messages uint64, exists bool, err error) {
	err = r.withConn(func(conn *client.Conn) error {
		ok, err := conn.Declare(&frame.QueueDeclare{Queue: queue, Passive: true})
		messages = uint64(ok.MessageCount)
		return err
	})
	if refusal, ok := errors.AsType[*client.Refusal](err); ok && refusal.Code == frame.NotFound {
		return 0, false, nil
	}
	return messages, err == nil, err
}

// awaitDepth waits for a queue to hold want messages, as counts may lag behind confirms.
func (r *round) awaitDepth(queue string, want uint64) error {
	var got uint64
	var err error
	stall := r.await(func() bool {
		got, _, err = r.depth(queue)
		return err != nil || got >= want || r.sleep(100*time.Millisecond) != nil
	}, func() int64 { return int64(got) }, 0)
	if err == nil && got != want {
		return errors.Join(fmt.Errorf("%s holds %d messages, but was sent %d", queue, got, want), stall)
	}
	return err
}

// claimQueue declares the user's queue, which must be empty. If it is new, it
// ends with the round unless that succeeds and calls leaveQueue.
func (r *round) claimQueue(s Spec) error {
	messages, exists, err := r.depth(s.Queue)
	if err != nil {
		return err
	}
	if messages > 0 {
		return fmt.Errorf("%s already holds %d messages: drain it, or choose another --queue", s.Queue, messages)
	}
	if exists && s.Delay > 0 {
		return fmt.Errorf("%s exists, and delayed messages may be on their way to it: drain it, or choose another --queue", s.Queue)
	}
	return r.withConn(func(conn *client.Conn) error {
		if !exists {
			r.queues = append(r.queues, s.Queue)
		}
		_, err := conn.Declare(&frame.QueueDeclare{Queue: s.Queue, Durable: true, Arguments: s.arguments()})
		return err
	})
}

func (r *round) leaveQueue(queue string) {
	r.queues = slices.DeleteFunc(r.queues, func(name string) bool { return name == queue })
	r.exchanges = slices.DeleteFunc(r.exchanges, func(name string) bool { return name == queue+delayedSuffix })
}

func runFill(r *round, s Spec) (report.Sample, error) {
	if err := r.claimQueue(s); err != nil {
		return nil, err
	}
	to := route{key: s.Queue, ttl: s.TTL, kept: true}
	if s.Delay > 0 {
		to.exchange = s.Queue + delayedSuffix
		if err := r.declareExchange(delayedExchange(to.exchange), []frame.QueueBind{{Queue: s.Queue, RoutingKey: s.Queue}}); err != nil {
			return nil, err
		}
	}
	f, err := r.newFlow(s, plan{cycles: [][]route{{to}}, streams: 1, limit: uint64(s.Count), fresh: true})
	if err != nil {
		return nil, err
	}
	sample, err := f.runCounted("filling")
	if err == nil && s.TTL == 0 && s.Delay == 0 {
		err = r.awaitDepth(s.Queue, f.limit)
	}
	if err == nil {
		r.leaveQueue(s.Queue)
	}
	return sample, err
}

// drainFlow consumes the n messages that a fill left.
func (r *round) drainFlow(s Spec, queue string, n uint64) (*flow, error) {
	return r.newFlow(s, plan{sinks: []*sink{newSink(queue, 0, 1)}, streams: 1, backlog: n})
}

func runDrain(r *round, s Spec) (report.Sample, error) {
	messages, exists, err := r.depth(s.Queue)
	want := cmp.Or(uint64(s.Count), messages)
	switch {
	case err != nil:
		return nil, err
	case !exists || want == 0:
		return nil, fmt.Errorf("%s is missing or empty: run the fill load first", s.Queue)
	case messages > want:
		return nil, fmt.Errorf("%s holds %d messages, more than --count %d", s.Queue, messages, want)
	}
	f, err := r.drainFlow(s, s.Queue, want)
	if err != nil {
		return nil, err
	}
	sample, err := f.runCounted("draining")
	if err == nil {
		r.queues = append(r.queues, s.Queue)
		r.exchanges = append(r.exchanges, s.Queue+delayedSuffix)
	}
	return sample, err
}

func runSparse(r *round, s Spec) (report.Sample, error) {
	if err := r.claimQueue(s); err != nil {
		return nil, err
	}
	busy, err := r.declareQueues("busy", 1, s.arguments())
	if err != nil {
		return nil, err
	}
	// The idle queue has stream 0, so that drain can check it later.
	f, err := r.newFlow(s, plan{
		cycles:  [][]route{interleave(route{key: busy[0], stream: 1}, route{key: s.Queue, kept: true})},
		sinks:   []*sink{newSink(busy[0], 1, 1)},
		streams: 2, limit: uint64(s.Bytes / s.Size), fresh: true,
	})
	if err != nil {
		return nil, err
	}
	sample, err := f.runCounted("passing")
	if err == nil {
		err = r.awaitDepth(s.Queue, f.sent[0])
	}
	if err == nil {
		r.leaveQueue(s.Queue)
	}
	return sample, err
}

func runExpiry(r *round, s Spec) (report.Sample, error) {
	waiting, dead, err := r.declareDeadLettering(s)
	if err != nil {
		return nil, err
	}
	// The cycle holds as many different TTLs as fit in a pool's worth of messages.
	cycle := make([]route, min(s.Count, 1<<16, max(1, poolBytes/s.Size)))
	random, longest := rand.New(rand.NewPCG(1, 1)), s.TTL.Milliseconds()
	for i := range cycle {
		ms := longest - random.Int64N(longest-longest/10+1)
		cycle[i] = route{key: waiting, ttl: time.Duration(ms) * time.Millisecond}
	}
	f, err := r.newFlow(s, plan{
		cycles: [][]route{cycle}, sinks: []*sink{newSink(dead, 0, 1)},
		streams: 1, limit: uint64(s.Count), grace: s.TTL, unordered: true,
	})
	if err != nil {
		return nil, err
	}
	return f.runCounted("expiring")
}
