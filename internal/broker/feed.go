package broker

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// feed is what one session gets from one node. That end is a shadow.
//
// In the session's ledger, a tap stands for a consumer: a Consumer that is bound to one feed for good.
// So a verdict on a message from a lost node, or an earlier leader, can reach no other.
type feed struct {
	link    *uplink
	id      uint64
	session *Session
	lost    atomic.Bool

	// These are the session's.
	taps    map[uint64]*Consumer
	lastTap uint64
	seen    uint64 // the shadow's tag of the last delivery that has been dealt with
	owed    int    // bytes that have left the window
}

// remote is what a session has of queues that it reaches over links.
type remote struct {
	feeds map[feedKey]*feed
	// arrived is guarded by Session.mu.
	arrived, current []arrival
	// quiet holds deliveries back until the client has been told of a new consumer.
	quiet int
	// strays are consumers whose queues have no leader just now.
	strays   []*Consumer
	retrying atomic.Bool
	delivery Delivery
}

// Gets have feeds of their own, for their tags come out of turn.
type feedKey struct {
	link *uplink
	gets bool
}

// arrival is a frame of deliveries or, with none, the end of its feed.
type arrival struct {
	feed    *feed
	records []byte
}

func (s *Session) feedFrom(link *uplink, gets bool) *feed {
	r := s.needRemote()
	key := feedKey{link, gets}
	if f := r.feeds[key]; f != nil {
		return f
	}
	f := &feed{link: link, session: s, taps: map[uint64]*Consumer{}}
	r.feeds[key] = f
	link.mu.Lock()
	link.lastID++
	lost := link.lost
	f.id = link.lastID
	if !lost {
		link.feeds[f.id] = f
	}
	link.mu.Unlock()
	if lost {
		f.lose()
	}
	return f
}

func (s *Session) needRemote() *remote {
	if s.remote == nil {
		s.remote = &remote{feeds: map[feedKey]*feed{}}
	}
	return s.remote
}

func (f *feed) arrive(records []byte) {
	s := f.session
	s.mu.Lock()
	s.remote.arrived = append(s.remote.arrived, arrival{f, records})
	s.mu.Unlock()
	s.enlist(nil)
}

func (f *feed) lose() {
	f.lost.Store(true)
	f.arrive(nil)
}

// closeFeeds has each node put back what the session holds.
func (r *remote) closeFeeds() {
	for _, f := range r.feeds {
		f.lost.Store(true)
		f.link.tell(&request{Op: opClose, Feed: f.id, Seen: f.seen})
		f.link.mu.Lock()
		delete(f.link.feeds, f.id)
		f.link.mu.Unlock()
	}
	r.feeds, r.strays, r.current = nil, nil, nil
}

// deliverRemote is Deliver for what has arrived from other nodes.
func (s *Session) deliverRemote(w *Worker, out Sink) (done bool) {
	r := s.remote
	if r.quiet > 0 {
		return true
	}
	s.mu.Lock()
	r.current = append(r.current, r.arrived...)
	clear(r.arrived)
	r.arrived = r.arrived[:0]
	s.mu.Unlock()
	for len(r.current) > 0 {
		if a := &r.current[0]; a.records == nil {
			a.feed.end()
		} else if !s.passOn(w, a, out) {
			return false
		}
		r.current[0], r.current = arrival{}, r.current[1:]
	}
	s.gatherStrays()
	return true
}

// passOn gives an arrival's messages to the outlet, and reports whether it got to their end.
func (s *Session) passOn(w *Worker, a *arrival, out Sink) bool {
	f, d, in := a.feed, &s.remote.delivery, fields{rest: a.records}
	var verdicts verdictRuns
	var counted counts
	for congested := out.Congested(); in.more() && !congested; {
		before := len(in.rest)
		tap, flags := f.taps[in.number()], d.read(&in)
		switch {
		case in.failed:
			_ = f.link.link.Close() // which ends the feed
			continue
		case flags&recordCancelled != 0:
			s.untap(tap, flags&recordMoved != 0)
			continue
		}
		f.seen, f.owed = f.seen+1, f.owed+before-len(in.rest)
		if tap == nil {
			continue
		}
		c := tap.origin
		s.accept(w, tap, f.seen, d)
		if c.autoAck {
			verdicts.add(f.id, passedOn, f.seen)
			counted[deliveredNoAck]++
		} else {
			counted[delivered]++
		}
		if d.Redelivered {
			counted[redelivered]++
		}
		c.credit = max(c.credit-1, 0)
		congested = out.Deliver(c, d)
	}
	d.Message, a.records = message.Message{}, in.rest
	for _, which := range [...]counter{delivered, deliveredNoAck, redelivered} {
		s.count(which, int(counted[which]))
	}
	b := verdicts.end()
	if f.owed >= feedWindow/8 {
		b, f.owed = appendNumbers(b, f.id, uint64(moreRoom), 0, uint64(f.owed)), 0
	}
	if len(b) > 0 {
		f.link.link.Send([]byte{frameVerdicts}, b)
	}
	return !in.more()
}

// accept is prepare for a message from another node. Its debt holds the shadow's tag in place of a position.
func (s *Session) accept(w *Worker, tap *Consumer, shadowTag uint64, d *Delivery) {
	s.ledger.lastTag++
	d.Tag = s.ledger.lastTag
	if !tap.autoAck {
		s.ledger.add(tap, &index.Item{Seq: max(d.Seq, 1), Segment: uint32(shadowTag >> 32), Offset: uint32(shadowTag)})
		s.gauges.unacked.Add(1)
		s.watch(d.Tag, d.Tag, w.now, tap.timeout)
	}
	if tap.queue.vhost.settings.Load().tracing {
		s.traceDelivery(w, tap.queue, d)
	}
}

func shadowTag(item *index.Item) uint64 { return uint64(item.Segment)<<32 | uint64(item.Offset) }

// verdictRuns writes verdicts, with one run for consecutive tags.
type verdictRuns struct {
	b            []byte
	feed         uint64
	verdict      Outcome
	first, count uint64
}

func (r *verdictRuns) add(feed uint64, verdict Outcome, tag uint64) {
	if feed != r.feed || verdict != r.verdict || tag != r.first+r.count || r.count == math.MaxInt32 {
		*r = verdictRuns{b: r.end(), feed: feed, verdict: verdict, first: tag}
	}
	r.count++
}

func (r *verdictRuns) end() []byte {
	if r.count == 0 {
		return r.b
	}
	return appendNumbers(r.b, r.feed, uint64(r.verdict), r.first, r.count)
}

func appendVerdicts(b []byte, settlements []settlement) []byte {
	runs := verdictRuns{b: b}
	for i := range settlements {
		s := &settlements[i]
		runs.add(s.consumer.feed.id, s.verdict, shadowTag(&s.item))
	}
	return runs.end()
}

// relayVerdicts sends the leading settlements that go over one link, and returns how many.
func relayVerdicts(settlements []settlement) (count int) {
	link := settlements[0].consumer.feed.link
	for count < len(settlements) && settlements[count].consumer.feed != nil && settlements[count].consumer.feed.link == link {
		count++
	}
	link.link.Send(appendVerdicts([]byte{frameVerdicts}, settlements[:count]))
	return count
}

// retryStrays has Deliver called again soon.
func (s *Session) retryStrays() {
	if r := s.remote; r.retrying.CompareAndSwap(false, true) {
		time.AfterFunc(retryPause, func() {
			r.retrying.Store(false)
			s.enlist(nil)
		})
	}
}
