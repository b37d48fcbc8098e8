package broker

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// tapping is what a Consumer has if its queue is reached over a link.
type tapping struct {
	// Of a tap, or of a shadow's consumer.
	feed   *feed
	tap    uint64
	origin *Consumer
	// passesOn says that the client acknowledges nothing, and its node does so instead.
	passesOn bool

	// Of the client's consumer.
	remote   bool
	upstream *Consumer // its tap, or nil while it strays
	credit   int       // unused, if it is Credited
	polled   *reply    // the answer to whether it is starving
}

// owner returns the client's consumer, of which c may be a tap.
func (c *Consumer) owner() *Consumer { return cmp.Or(c.origin, c) }

var errSessionClosed = amqperr.Errorf(frame.ChannelError, "the channel has closed")

// newTap returns the request that subscribes it.
func (s *Session) newTap(c *Consumer, link *uplink) *request {
	f := s.feedFrom(link, false)
	f.lastTap++
	tap := &Consumer{Tag: c.Tag, queue: c.queue, session: s, autoAck: c.autoAck, ownTimeout: c.ownTimeout}
	tap.feed, tap.tap, tap.origin = f, f.lastTap, c
	c.queue.Lock()
	tap.learnRules()
	c.queue.Unlock()
	f.taps[tap.tap], c.upstream = tap, tap
	r := &request{
		Op: opSubscribe, Queue: c.queue.def.ID, Feed: f.id, Tap: tap.tap, Shared: s.shared.Load(), Tag: c.Tag, Count: c.credit,
		AutoAck: c.autoAck, Exclusive: c.exclusive, Preferred: c.preferred, Credited: c.credited, Arguments: c.arguments,
	}
	if c.prefetch != math.MaxInt {
		r.Prefetch = c.prefetch
	}
	if c.selector != nil {
		r.Selector = c.selector.String()
	}
	return r
}

// overLink is Queue.persist for a try that uses the session, and so must not run where the waiting does.
func (s *Session) overLink(q *Queue, try func(link *uplink) error) error {
	return q.missingIf(q.persist(s.client.block, func(link *uplink) error {
		if s.closed {
			return errSessionClosed
		}
		return try(link)
	}))
}

// subscribeRemote blocks until the node that serves the consumer's queue has taken it.
func (s *Session) subscribeRemote(c *Consumer) error {
	r, q := s.needRemote(), c.queue
	r.quiet++
	defer func() {
		r.quiet--
		s.enlist(nil)
	}()
	err := s.overLink(q, func(link *uplink) (err error) {
		subscribe := s.newTap(c, link)
		s.client.block(func() { _, err = link.ask(subscribe) })
		if err != nil {
			c.dropTap()
		}
		if errors.Is(err, errUnsure) { // a lost link takes its consumers along
			return errMoved
		}
		return err
	})
	if err != nil {
		return err
	}
	if s.closed {
		return errSessionClosed
	}
	q.Lock()
	defer q.Unlock()
	c.remote, c.subscribed = true, true
	c.orphaned = q.deleted
	if c.orphaned {
		c.enlist()
	} else {
		q.consumers = append(q.consumers, c)
	}
	return nil
}

func (c *Consumer) dropTap() {
	if tap := c.upstream; tap != nil {
		delete(tap.feed.taps, tap.tap)
		c.upstream = nil
	}
}

// cancelRemote ends a consumer where its queue is served.
func (s *Session) cancelRemote(c *Consumer) {
	if tap := c.upstream; tap != nil && !tap.feed.lost.Load() {
		tap.feed.link.tell(&request{Op: opCancel, Feed: tap.feed.id, Tap: tap.tap, Seen: tap.feed.seen})
	}
	c.dropTap()
	s.remote.strays = slices.DeleteFunc(s.remote.strays, func(other *Consumer) bool { return other == c })
}

// untap acts on the end of a tap, which may be nil. If its queue has only moved, the client never hears of it.
func (s *Session) untap(tap *Consumer, moved bool) {
	if tap == nil {
		return
	}
	c := tap.origin
	homeless := tap.feed.lost.Load() && len(c.queue.placement.Load().Replicas) == 0
	c.dropTap()
	if moved && !homeless {
		s.remote.strays = append(s.remote.strays, c)
	} else {
		c.queue.expel(c)
	}
}

// end follows the loss of the feed's link.
func (f *feed) end() {
	s := f.session
	maps.DeleteFunc(s.remote.feeds, func(_ feedKey, other *feed) bool { return other == f })
	for _, number := range slices.Sorted(maps.Keys(f.taps)) {
		s.untap(f.taps[number], true)
	}
}

// gatherStrays subscribes again the consumers whose queues have a leader again.
func (s *Session) gatherStrays() {
	r := s.remote
	r.strays = slices.DeleteFunc(r.strays, func(c *Consumer) bool {
		link := s.client.vhost.broker.cluster.Load().routes.find(c.queue)
		if link == nil {
			return false
		}
		subscribe := s.newTap(c, link)
		f := c.upstream.feed
		link.call(subscribe, func(answer *reply) {
			if kind := answer.Failure.Kind; kind != failedNot && kind != failedLost {
				end := appendNumbers(nil, subscribe.Tap, recordCancelled|bit(kind == failedMoved, recordMoved))
				time.AfterFunc(retryPause, func() { f.arrive(end) })
			}
		})
		return true
	})
	if len(r.strays) > 0 {
		s.retryStrays()
	}
}

// relocate is for a consumer whose queue was served on this node, and has become replicated.
func (s *Session) relocate(c *Consumer) {
	q := c.queue
	q.Lock()
	if c.credited {
		c.credit = max(c.prefetch-c.unsettled, 0)
	}
	c.remote, c.moved, c.subscribed = true, false, true
	c.orphaned = q.deleted
	if c.orphaned {
		c.enlist()
	} else {
		q.consumers = append(q.consumers, c)
	}
	q.Unlock()
	r := s.needRemote()
	r.strays = append(r.strays, c)
}

func (s *Session) grantRemote(c *Consumer, count int) {
	c.credit = max(c.credit+count, 0)
	if c.upstream != nil {
		f := c.upstream.feed
		f.link.tell(&request{Op: opGrant, Feed: f.id, Tap: c.upstream.tap, Count: count})
	}
}

func (s *Session) starvingRemote(c *Consumer) (starving bool, wait func()) {
	tap, polled := c.upstream, c.polled
	c.polled = nil
	if tap == nil {
		return true, nil
	}
	if f := tap.feed; polled != nil {
		return polled.Failure.Kind != failedNot || polled.Starving && polled.LastTag <= f.seen, nil
	}
	answer := new(reply)
	c.polled = answer
	return false, func() {
		got, _ := tap.feed.link.ask(&request{Op: opStarving, Queue: c.queue.def.ID, Feed: tap.feed.id, Tap: tap.tap}) // the reply has the failure
		*answer = *got
	}
}

// getRemote blocks for a message from the node that serves a queue.
func (s *Session) getRemote(w *Worker, q *Queue, autoAck bool, got func(d *Delivery, remaining int)) error {
	return s.overLink(q, func(link *uplink) (err error) {
		f := s.feedFrom(link, true)
		var answer *reply
		s.client.block(func() { answer, err = link.ask(&request{Op: opGet, Queue: q.def.ID, Feed: f.id, AutoAck: autoAck}) })
		switch {
		case errors.Is(err, errUnsure): // a lost link gives its messages back
			return errMoved
		case err != nil:
			return err
		case s.closed:
			return errSessionClosed
		case answer.Delivery == nil:
			s.count(fetchedEmpty, 1)
			return nil
		}
		d, in := new(Delivery), fields{rest: answer.Delivery}
		d.read(&in)
		if in.failed {
			return errUnsure
		}
		tap := &Consumer{queue: q, session: s, autoAck: autoAck}
		tap.feed, f.seen = f, answer.LastTag
		q.Lock()
		tap.learnRules()
		q.Unlock()
		s.accept(w, tap, f.seen, d)
		s.count(fetched+counter(bit(autoAck, 1)), 1)
		s.count(redelivered, int(bit(d.Redelivered, 1)))
		got(d, answer.Count)
		if autoAck {
			link.link.Send(appendNumbers([]byte{frameVerdicts}, f.id, uint64(passedOn), f.seen, 1))
		}
		return nil
	})
}
