package broker

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

func refusingAbove(limit string, n int64) frame.Table {
	return frame.AppendField(frame.AppendField(nil, limit, frame.Long(n)), "x-overflow", frame.String(policy.RejectPublish))
}

func letterFor(queue, body string, headers ...string) *message.Publishing {
	p := letter(body, headers...)
	p.RoutingKey, p.Properties = []byte(queue), p.Decoded.Append(nil)
	return p
}

// transact ends a transaction of a session that has published some letters.
func (r *rig) transact(s *Session, w *Worker, letters ...*message.Publishing) Commit {
	s.BeginTransactions()
	for _, p := range letters {
		if _, err := s.Publish(w, p); err != nil {
			r.Error(err)
		}
	}
	commit, _ := s.EndTransaction()
	return commit
}

func (r *rig) commitWhole(letters ...*message.Publishing) error {
	return r.transact(r.client.NewSession(new(taker)), r.worker, letters...).AllOrNothing().Apply().Err
}

func (r *rig) readyIn(queue string) int { return r.broker.Queue("/", queue).Info().Ready }

func TestWholeCommitFitsExactlyOrLeavesNothing(t *testing.T) {
	for _, limit := range []string{"x-max-length", "x-max-length-bytes"} {
		r := newRig(t, refusingAbove(limit, 2))
		r.declare("small", refusingAbove(limit, 1))
		err := r.commitWhole(letterFor("q", "a"), letterFor("q", "b"), letterFor("small", "c"), letterFor("small", "d"))
		if !errors.Is(err, ErrCommitRefused) {
			t.Fatalf("%s: got %v", limit, err)
		}
		r.must(r.commitWhole(letterFor("q", "e"), letterFor("q", "f"), letterFor("small", "g")))
		r.must(r.broker.Sync())
		r.restart(true)
		r.consume(Subscription{}).expect("e", "f")
		r.consume(Subscription{Queue: "small"}).expect("g")
	}
}

func TestWholeCommitNeedsNoRoomForWhatConsumersTake(t *testing.T) {
	r := newRig(t, refusingAbove("x-max-length", 1))
	k := r.consume(Subscription{Credited: true})
	k.Grant(r.worker, k.consumer, 2)
	a, b, c, d := letterFor("q", "a"), letterFor("q", "b"), letterFor("q", "c"), letterFor("q", "d")
	if r.commitWhole(a, b, c, d) == nil {
		t.Fatal("the queue took more than its consumer and its limit allow")
	}
	r.must(r.commitWhole(a, b, c))
	k.expect("a", "b")
}

func TestWholeCommitDropsADuplicate(t *testing.T) {
	r := newRig(t, frame.AppendField(nil, "x-message-deduplication", frame.Bool(true)))
	r.must(r.commitWhole(letterFor("q", "a", "x-deduplication-header", "k"), letterFor("q", "b", "x-deduplication-header", "k"), letterFor("q", "c")))
	r.consume(Subscription{}).expect("a", "c")
}

func TestWholeCommitFailsIfItsQueueHasGone(t *testing.T) {
	r := newRig(t, nil)
	r.declare("gone", nil)
	commit := r.transact(r.client.NewSession(new(taker)), r.worker, letterFor("q", "a"), letterFor("gone", "b"))
	_, err := r.client.DeleteQueue("gone", false, false)
	r.must(err)
	if err := commit.AllOrNothing().Apply().Err; !errors.Is(err, ErrCommitRefused) || r.readyIn("q") != 0 {
		t.Errorf("got %v, and %d messages", err, r.readyIn("q"))
	}
}

func TestReservedRoomIsKeptFromOtherPublishers(t *testing.T) {
	r := newRig(t, refusingAbove("x-max-length", 1))
	commit := r.transact(r.client.NewSession(new(taker)), r.worker, letterFor("q", "reserved")).AllOrNothing()
	if _, ok := commit.worker.reserve(); !ok {
		t.Fatal("an empty queue has no room")
	}
	r.publish(letter("late"))
	r.must(commit.Apply().Err)
	r.consume(Subscription{}).expect("reserved")
}

func TestWholeCommitsAmongConcurrentPublishers(t *testing.T) {
	const limit = 150
	r := newRig(t, nil)
	r.declare("left", refusingAbove("x-max-length", limit))
	r.declare("right", refusingAbove("x-max-length", limit))
	var committed, published atomic.Int64
	var all sync.WaitGroup
	for n := range 4 {
		s, w := r.client.NewSession(new(taker)), r.broker.NewWorker()
		all.Go(func() {
			for i := range limit {
				left, right := letterFor("left", strconv.Itoa(i)), letterFor("right", "")
				if n == 0 {
					_, _ = s.Publish(w, left) // the count shows a failure
					published.Add(int64(1 - len(w.Commit().Refused)))
					continue
				}
				if n%2 == 0 {
					left, right = right, left
				}
				if r.transact(s, w, letterFor("q", ""), left, right).AllOrNothing().Apply().Err == nil {
					committed.Add(1)
				}
			}
		})
	}
	all.Wait()
	whole, left := int(committed.Load()), r.readyIn("left")
	if r.readyIn("q") != whole || r.readyIn("right") != whole || left != whole+int(published.Load()) || left != limit {
		t.Errorf("%d commits and %d publishes left %d, %d and %d", whole, published.Load(), r.readyIn("q"), left, r.readyIn("right"))
	}
}
