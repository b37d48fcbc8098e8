package load

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/bench/internal/check"
	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/pace"
)

const (
	// A publisher on schedule wakes often enough to notice a stop.
	maxPause = 50 * time.Millisecond
)

// publisher sends a ring of messages on one connection. One goroutine runs
// publish and another listen.
type publisher struct {
	flow     *flow
	conn     publishLink
	ring     ring
	bodies   *bodyPool // refills every body, if set
	schedule pace.Schedule
	confirms *pace.Gate

	cursor    int // the next slot to send
	sent      uint64
	committed atomic.Uint64 // the messages that the latest commit covers, answered or not

	mu      sync.Mutex
	pending []timedTag // the messages whose confirms are being timed, oldest first
}

// timedTag says when the message with a confirm tag was sent, or due.
type timedTag struct {
	tag uint64
	at  time.Duration
}

func (p *publisher) publish() error {
	f := p.flow
	var timer *pace.Timer
	allowed, limit := uint64(math.MaxUint64), uint64(math.MaxUint64)
	if f.limit > 0 {
		limit = f.limit
	}
	if p.schedule.Rate > 0 {
		var err error
		if timer, err = pace.NewTimer(); err != nil {
			return err
		}
		defer timer.Close()
		allowed = 0
	}
	batch := uint64(max(1, batchBytes/p.ring.slots[0].end))
	if f.spec.Unbatched {
		batch = 1
	}
	for p.sent < limit && !f.stopped.Load() {
		if p.sent == allowed {
			if err := timer.Sleep(min(p.schedule.At(p.sent)-clock(), maxPause)); err != nil {
				return err
			}
			allowed = p.schedule.Due(clock())
			continue
		}
		n := p.takeCredit(int(min(batch, allowed-p.sent, limit-p.sent, uint64(len(p.ring.slots)-p.cursor))))
		if n == 0 {
			break
		}
		if err := p.send(n); err != nil {
			// A refusal closes the socket, and listen is about to report why.
			_ = f.round.sleep(time.Second)
			return fmt.Errorf("publishing: %w", err)
		}
	}
	return p.commit(1)
}

func (p *publisher) send(n int) error {
	if err := p.conn.Write(p.stamp(n)); err != nil {
		return err
	}
	return p.commit(p.flow.spec.CommitEvery)
}

// commit ends the transaction, if there is one with at least that many messages.
func (p *publisher) commit(least int) error {
	if p.flow.spec.CommitEvery == 0 || p.sent-p.committed.Load() < uint64(least) {
		return nil
	}
	p.committed.Store(p.sent)
	return p.conn.Write(txCommit)
}

// takeCredit waits until up to want messages may be sent, or returns 0 at a stop.
func (p *publisher) takeCredit(want int) int {
	want = p.confirms.Take(want)
	if want == 0 {
		return 0
	}
	n := p.flow.window.Take(want)
	p.confirms.Refund(want - n)
	return n
}

// stamp makes the next n slots into new messages and returns their frames.
func (p *publisher) stamp(n int) []byte {
	f, frames := p.flow, p.ring.frames
	slots := p.ring.slots[p.cursor : p.cursor+n]
	at, kept := clock(), 0
	for i := range slots {
		s := &slots[i]
		if p.schedule.Rate > 0 {
			at = p.schedule.At(p.sent + uint64(i))
		}
		if p.bodies != nil {
			p.conn.appendBody(frames[s.body:s.body], p.bodies.next())
		}
		if s.key != 0 {
			putKey(frames[s.key:s.key+len(keyBlanks)], uint64(s.stream)<<32+f.sent[s.stream])
		}
		if s.kept {
			kept++
		}
		check.Stamp{Stream: s.stream, Seq: f.sent[s.stream], Time: int64(at + s.wait)}.Put(frames[s.stamp:])
		f.sent[s.stream]++
	}
	p.timeConfirms(n, at)
	p.cursor = (p.cursor + n) % len(p.ring.slots)
	p.sent += uint64(n)
	f.published.add(n, clock())
	f.owed.Add(int64((n - kept) * f.copies))
	f.window.Refund(kept)
	if len(f.consumers) == 0 {
		f.round.progress.done.Add(int64(n))
	}
	return frames[slots[0].start:slots[n-1].end]
}

// timeConfirms starts timing the next n messages: each one if they have a
// schedule, and otherwise the last, which is sent at the given time.
func (p *publisher) timeConfirms(n int, at time.Duration) {
	if p.confirms == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.sent + uint64(n)
	for tag := p.sent + 1; tag < last && p.schedule.Rate > 0; tag++ {
		p.pending = append(p.pending, timedTag{tag, p.schedule.At(tag - 1)})
	}
	p.pending = append(p.pending, timedTag{last, at})
}

// listen takes confirms, and refusals, until the connection has closed.
func (p *publisher) listen() error {
	var (
		confirmed check.Set // tags less one
		reported  uint64
		latencies []time.Duration
		confirm   = &p.conn.Latest().Confirm
	)
	for {
		event, err := p.conn.Poll()
		switch {
		case err != nil:
		case event == client.Confirmed && confirm.Multiple:
			confirmed.AddThrough(confirm.DeliveryTag - 1)
		case event == client.Confirmed:
			if err = confirmed.Add(confirm.DeliveryTag - 1); err != nil {
				err = fmt.Errorf("confirm %d: %w", confirm.DeliveryTag, err)
			}
		case event == client.Committed:
			confirmed.AddThrough(p.committed.Load() - 1)
		case event == client.NeedMore:
			if n := int(confirmed.Floor() - reported); n > 0 {
				now := clock()
				reported = confirmed.Floor()
				if latencies, err = p.settle(reported, now, latencies[:0]); err != nil {
					break
				}
				p.flow.confirmed.add(n, now, latencies...)
				p.confirms.Give(n)
			}
			err = p.conn.Fill()
		case event == client.Closed:
			return nil
		default:
			err = fmt.Errorf("unexpected %v", event)
		}
		if err != nil {
			return fmt.Errorf("publishing: %w", err)
		}
	}
}

// settle appends the latencies of the timed messages up to tag.
func (p *publisher) settle(tag uint64, now time.Duration, latencies []time.Duration) ([]time.Duration, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.pending) == 0 || tag > p.pending[len(p.pending)-1].tag {
		return nil, fmt.Errorf("confirm %d is for a message that was never sent", tag)
	}
	n := 0
	for ; n < len(p.pending) && p.pending[n].tag <= tag; n++ {
		latencies = append(latencies, now-p.pending[n].at)
	}
	p.pending = p.pending[:copy(p.pending, p.pending[n:])]
	return latencies, nil
}
