package broker

import (
	"math"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/selector"
)

// feedWindow is how many bytes a shadow sends ahead of what the other node has passed on to its client.
const feedWindow = 2 << 20

// shadow stands in, where queues are served, for a session on another node. That end is a feed.
// Its consumers always acknowledge, so a message that is on the link when a node goes is not lost.
// downlink.mu guards it.
type shadow struct {
	Session
	link *downlink
	id   uint64
	taps map[uint64]*Consumer
	room int
	out  []byte
}

// What follows a tap's number in a frame of deliveries.
const (
	recordRedelivered = 1 << iota
	recordFirstOfGroup
	recordCancelled
	recordMoved
)

// Verdicts that only nodes give.
const (
	// passedOn is Ack for a consumer that acknowledges nothing itself.
	passedOn Outcome = Expire + 1 + iota
	// moreRoom is no verdict: it gives bytes back to a feed's window.
	moreRoom
)

func (d *downlink) newShadow(id uint64, v *VHost) *shadow {
	s := &shadow{link: d, id: id, taps: map[uint64]*Consumer{}, room: feedWindow}
	s.client, s.waker, s.shadow = &Client{vhost: v, operator: true}, s, true
	d.shadows[id] = s
	return s
}

// Wake implements Waker.
func (s *shadow) Wake() {
	d := s.link
	d.waking.Lock()
	d.awake = append(d.awake, s)
	d.waking.Unlock()
	poke(d.woken)
}

func (d *downlink) deliver(ended <-chan struct{}) {
	var shadows []*shadow
	for {
		select {
		case <-ended:
			return
		case <-d.woken:
		}
		d.waking.Lock()
		shadows, d.awake = d.awake, shadows[:0]
		d.waking.Unlock()
		for _, s := range shadows {
			s.flush()
		}
		clear(shadows)
	}
}

func (s *shadow) flush() {
	d := s.link
	defer d.lock()()
	if s.closed {
		return
	}
	s.out = d.worker.cargo.parcel[:0]
	s.Session.Deliver(d.worker, s)
	if len(s.out) > 0 {
		d.link.Send(appendNumbers([]byte{frameDeliveries}, s.id), s.out)
	}
	if cap(s.out) <= 2*feedWindow {
		d.worker.cargo.parcel = s.out
	}
	s.out = nil
}

// Congested implements Outlet.
func (s *shadow) Congested() bool { return s.room <= 0 }

// Deliver implements Outlet.
func (s *shadow) Deliver(c *Consumer, d *Delivery) (congested bool) {
	before := len(s.out)
	s.out = d.appendTo(appendNumbers(s.out, c.tap))
	s.room -= len(s.out) - before
	return s.room <= 0
}

// Cancelled implements Outlet.
func (s *shadow) Cancelled(c *Consumer) {
	delete(s.taps, c.tap)
	s.out = appendNumbers(s.out, c.tap, bit(c.moved, recordMoved)|recordCancelled)
}

func (d *Delivery) appendTo(b []byte) []byte {
	flags := bit(d.Redelivered, recordRedelivered) | bit(d.FirstOfGroup, recordFirstOfGroup)
	return d.AppendTo(appendNumbers(b, flags, uint64(d.Returns), uint64(d.Seq)))
}

// read fills in all but the Tag, unless the flags say that this is the end of a consumer.
func (d *Delivery) read(f *fields) (flags uint64) {
	flags = f.number()
	if flags&recordCancelled == 0 {
		d.Redelivered, d.FirstOfGroup = flags&recordRedelivered != 0, flags&recordFirstOfGroup != 0
		d.Returns, d.Seq = uint16(f.number()), index.Seq(f.number())
		if !d.Decode(f.bytes()) {
			f.fail()
		}
	}
	return flags
}

func (s *shadow) control(r *request, q *Queue) error {
	w, c := s.link.worker, s.taps[r.Tap]
	switch {
	case r.Op == opSubscribe:
		return s.subscribe(r, q)
	case r.Op == opShare:
		s.shared.Store(r.Shared)
		s.returnShared(0)
	case r.Op == opClose:
		delete(s.link.shadows, s.id)
		s.close(w, r.Seen)
	case c == nil:
	case r.Op == opGrant:
		s.Grant(w, c, r.Count)
	case r.Op == opCancel:
		delete(s.taps, r.Tap)
		s.withdraw(w, c)
		s.releaseUnseen(w, c, r.Seen)
		s.dismiss(w, c)
		w.finish()
	}
	return nil
}

func (s *shadow) subscribe(r *request, q *Queue) (err error) {
	sub := Subscription{Tag: r.Tag, AutoAck: r.AutoAck, Exclusive: r.Exclusive, Arguments: r.Arguments, Preferred: r.Preferred, Credited: r.Credited}
	if r.Selector != "" {
		sub.Selector, err = selector.Parse(r.Selector)
		if err != nil {
			return amqperr.Preconditionf("%s", err)
		}
	}
	if r.Arguments.Validate() != nil || r.Tag == "" || s.consumers[r.Tag] != nil || q.vhost != s.client.vhost {
		return errMalformedFrame
	}
	w := s.link.worker
	defer w.finish()
	s.prefetch = r.Prefetch
	s.shared.Store(r.Shared)
	c, err := s.newConsumer(q, sub)
	if err != nil {
		return err
	}
	c.tap, c.autoAck, c.passesOn = r.Tap, false, r.AutoAck
	if c.credited {
		c.prefetch = r.Count
	}
	if err := q.subscribe(w, c); err != nil {
		return err
	}
	s.list(c)
	s.taps[r.Tap] = c
	return nil
}

// releaseUnseen puts back, unmarked, what was still on the link when a consumer ended, or with nil the session.
func (s *Session) releaseUnseen(w *Worker, c *Consumer, seen uint64) {
	l := &s.ledger
	if seen >= l.lastTag {
		return
	}
	w.debts = l.takeWhere(w.debts[:0], seen+1, math.MaxUint64, func(d *debt) bool { return c == nil || l.consumers[d.slot] == c })
	s.pay(w, w.debts, Release)
	w.applySettlements(false)
}

// takeVerdicts needs mu. It gives a worker runs of verdicts, and reports whether all their deliveries were outstanding.
func (d *downlink) takeVerdicts(w *Worker, f *fields) (sound bool) {
	sound = true
	for f.more() {
		s, verdict, first, count := d.shadows[f.number()], Outcome(f.upTo(uint64(moreRoom))), f.number(), f.upTo(math.MaxInt32)
		switch {
		case s == nil:
			sound = false
		case verdict == moreRoom:
			s.room += int(count)
			if s.room <= int(count) {
				s.Wake()
			}
		default:
			w.debts = s.ledger.takeWhere(w.debts[:0], first, first+count-1, nil)
			sound = sound && uint64(len(w.debts)) == count
			s.pay(w, w.debts, verdict)
		}
	}
	return sound
}

// patiently repeats a step, under the link's lock, for as long as it returns something to wait for.
func (s *shadow) patiently(step func(w *Worker) (wait func())) {
	for d := s.link; !d.cluster.broker.interrupted(); {
		var wait func()
		unlock := d.lock()
		if !s.closed {
			wait = step(d.worker)
		}
		unlock()
		if wait == nil {
			return
		}
		wait()
	}
}

func (s *shadow) get(q *Queue, autoAck bool, answer *reply) error {
	err := errMoved
	s.patiently(func(w *Worker) (wait func()) {
		defer w.finish()
		wait, err = s.getFrom(w, q, false, autoAck, func(d *Delivery, remaining int) {
			answer.Delivery, answer.LastTag, answer.Count = d.appendTo(nil), d.Tag, remaining
		})
		return wait
	})
	return err
}

func (s *shadow) starving(tap uint64, answer *reply) {
	s.patiently(func(w *Worker) (wait func()) {
		answer.Starving, answer.LastTag = true, s.ledger.lastTag
		if s.taps[tap] != nil {
			answer.Starving, wait = s.Drained(w, s.taps[tap])
		}
		return wait
	})
}

// read copies an outstanding delivery.
func (s *shadow) read(tag uint64, answer *reply) error {
	err := errMoved
	s.patiently(func(w *Worker) func() {
		defer w.finish()
		l := &s.ledger
		if i := l.search(tag); i < len(l.debts) && l.debts[i].tag == tag && l.debts[i].seq != 0 {
			var m message.Message
			item := l.debts[i].item()
			if err = w.reader.Read(&l.consumers[l.debts[i].slot].queue.Queue, &item, &m); err == nil {
				answer.Delivery = m.AppendTo(nil)
			}
		}
		return nil
	})
	return err
}
