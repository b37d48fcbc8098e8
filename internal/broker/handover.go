package broker

import (
	"encoding/binary"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/queue"
)

// This is the sessions' side of a queue's hand-over to its first replica. See queue/handover.go.

// Caller is a Waker that can run a job on its session's goroutine, even while its client does not read. Any goroutine may use it.
type Caller interface {
	Call(job func(w *Worker))
}

// Referrer is the Waker of a ProxySession. It has the session's own node hand it over.
type Referrer interface {
	Refer(q *Queue, r queue.Renumbering, subscribed []Follower)
}

// Follower is a consumer that is being handed over.
type Follower struct {
	Consumer *Consumer
	queue.Standing
	// Credit is what a Credited one has left.
	Credit int
}

// Call is that of the session's Waker. It does nothing if that is no Caller, or once the session has closed.
func (s *Session) Call(job func(w *Worker)) {
	if caller, ok := s.channel.Waker.(Caller); ok {
		caller.Call(func(w *Worker) {
			if !s.closed {
				job(w)
			}
		})
	}
}

// HandOver is SetBackend for a queue that this node has been serving. Its Original goes on taking messages until EndHandOver.
func (q *Queue) HandOver(successor Adopter) {
	backend := Backend(successor)
	q.handsOver.Store(true)
	q.backend.Store(&backend) // before the Local turns anyone away
	followers, renumbering := q.local.messages.BeginHandOver()
	bySession := map[*Session][]queue.Follower{}
	for _, f := range followers {
		s := f.Consumer.Owner.(*localConsumer).holder.consumer.session
		bySession[s] = append(bySession[s], f)
	}
	for s, followers := range bySession {
		s.Call(func(w *Worker) { s.handOver(w, q, successor, renumbering, followers) })
	}
}

// Admitting is Hosted, except that it is the Original while that is handing over.
func (q *Queue) Admitting() Hosted {
	if q.handsOver.Load() {
		return q.local
	}
	return q.Hosted()
}

// EndHandOver is queue.Queue.EndHandOver for the Original.
func (q *Queue) EndHandOver() queue.Legacy {
	b := q.vhost.broker
	w := b.borrowWorker()
	defer b.returnWorker(w)
	b.oneStep.Lock()
	q.handsOver.Store(false)
	b.oneStep.Unlock()
	return q.local.messages.EndHandOver(&w.Work)
}

func (s *Session) handOver(w *Worker, q *Queue, successor Adopter, r queue.Renumbering, followers []queue.Follower) {
	defer w.finish()
	if !q.local.messages.HandingOver() { // it has come too late, and its deliveries have been taken back
		return
	}
	var subscribed []Follower
	for _, f := range followers {
		if lc := f.Consumer.Owner.(*localConsumer); s.isSubscribed(lc) {
			subscribed = append(subscribed, Follower{Consumer: lc.holder.consumer, Standing: f.Standing})
		}
	}
	if s.proxy {
		s.channel.Waker.(Referrer).Refer(q, r, subscribed)
		return
	}
	var leaving []*localConsumer
	for i := range subscribed {
		lc := subscribed[i].Consumer.source.(*localConsumer)
		lc.state.Spare(&w.Work, Grace.Milliseconds())
		lc.state.Withdraw(&w.Work)
		subscribed[i].Credit = lc.state.Credit()
		leaving = append(leaving, lc)
	}
	sources := successor.TakeOver(w, s, r, subscribed)
	delete(s.getters, q)
	for i, lc := range leaving {
		lc.holder.consumer.source = sources[i]
		lc.Close(w)
	}
}

func (s *Session) isSubscribed(lc *localConsumer) bool {
	c := lc.holder.consumer
	return s.consumers[c.Tag] == c && c.source == Source(lc) && !lc.state.Cancelled()
}

// Rehome gives new Holders to the deliveries that the session has from a queue by one way, which is nil for this node.
// adopt is told each one's consumer and new Seq, and returns what Accept would be given.
// The result gives them back by the old way, and must be called once the new one knows of them.
func (s *Session) Rehome(q *Queue, from Settler, r queue.Renumbering, adopt func(*Consumer, index.Seq) (*Holder, uint64)) (release func(w *Worker)) {
	var released []Settlement
	lists := [2][]unacked{s.unacked.list[s.unacked.head:]}
	if s.tx != nil {
		lists[1] = s.tx.taken
	}
	for _, list := range lists {
		for i := range list {
			d := &list[i]
			if d.seq == 0 || !s.unacked.holders[d.slot].cameBy(q, from) {
				continue
			}
			old := s.unacked.release(d)
			released = append(released, Settlement{old, d.item(), Release})
			d.seq = r.Seq(d.seq)
			h, ref := adopt(old.consumer, d.seq)
			d.segment, d.offset = splitRef(ref)
			d.slot = s.unacked.hold(h)
			if h.sharesCredit {
				s.channel.TakeCredit()
			}
		}
	}
	return func(w *Worker) {
		w.settlements = append(w.settlements, released...)
		w.applySettlements(false)
	}
}

func (h *Holder) cameBy(q *Queue, from Settler) bool {
	return h.consumer.queue == q && (h.settler == from || from == nil && h.local != nil)
}

// EachProducer tells of what the queue's Original has stored of each producer.
func (q *Queue) EachProducer(visit func(id uint64, copies bool, progress Progress)) {
	all := &q.vhost.broker.producers
	all.Lock()
	defer all.Unlock()
	for name, e := range all.byProducer {
		var key numberedKey
		copy(key[:], name)
		if id := binary.LittleEndian.Uint64(key[:]); len(name) == len(key) && key == keyOf(queue.Number{Producer: id}, q) {
			s := e.Value.(*sequence)
			visit(id, s.copies, s.Clone())
		}
	}
}
