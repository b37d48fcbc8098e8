package broker

import (
	"container/list"
	"encoding/binary"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/store"
)

const (
	// maxProducers bounds the numbers that clients leave when they vanish, and apart from those the numbers of copies. The one longest unused goes.
	maxProducers = 64 << 10
)

// producers says how far each producer that may send a message twice has got. Its progress is stored in the
// same group as the message, so no crash parts them, and it outlives the message. The stored queue's lock guards all.
type producers struct {
	store.Queue
	byProducer map[string]*list.Element
	// These list *sequence by last use. Clients that come and go must not push out what is known of copies.
	clients, copies list.List
}

type sequence struct {
	producer string
	copies   bool
	queue.Progress
	seq index.Seq // of its record
}

// Loaded implements store.Owner. The numbers are read only at the start.
func (*producers) Loaded(error) {}

func (*producers) String() string { return "the producers' sequence numbers" }

// ProducerProgress returns how far a producer has got. In a cluster that is only what it stored while the node was alone.
func (b *Broker) ProducerProgress(producer string) Progress {
	b.producers.Lock()
	defer b.producers.Unlock()
	if e := b.producers.byProducer[producer]; e != nil {
		return e.Value.(*sequence).Clone()
	}
	return Progress{}
}

// ForgetProducer forgets a producer that has ended.
func (b *Broker) ForgetProducer(producer string) {
	b.producers.Lock()
	defer b.producers.Unlock()
	if e := b.producers.byProducer[producer]; e != nil {
		b.producers.drop(e)
		b.producers.Flush()
		b.timers.NoteActivity()
	}
}

func (all *producers) orderOf(s *sequence) *list.List {
	if s.copies {
		return &all.copies
	}
	return &all.clients
}

func (all *producers) drop(e *list.Element) {
	s := e.Value.(*sequence)
	all.orderOf(s).Remove(e)
	all.Settle(s.seq, 0)
	delete(all.byProducer, s.producer)
}

// use returns a producer's sequence, which is new if it had none.
func (all *producers) use(producer string, copies bool) *sequence {
	if e := all.byProducer[producer]; e != nil {
		s := e.Value.(*sequence)
		all.orderOf(s).MoveToBack(e)
		return s
	}
	s := &sequence{producer: producer, copies: copies}
	order := all.orderOf(s)
	all.byProducer[producer] = order.PushBack(s)
	if order.Len() > maxProducers {
		all.drop(order.Front())
	}
	return s
}

// replaceRecord settles the earlier one.
func (all *producers) replaceRecord(s *sequence, seq index.Seq) {
	all.Settle(s.seq, 0)
	s.seq = seq
}

var copiesMark = []byte("copies")

// recordSize returns the most that the record of a producer takes.
func recordSize(producer string, ranges int) int {
	empty := message.Message{Exchange: copiesMark}
	return empty.Size() + 16 + len(producer) + ranges*queue.MaxRangeSize
}

// record borrows a buffer. docs/storage-format.md has the layout.
func (s *sequence) record(buf []byte, ranges int) (m message.Message) {
	m.Body = append(binary.LittleEndian.AppendUint64(buf, uint64(s.Stored)), s.producer...)
	m.Properties = s.Others.Highest(ranges).AppendTo(nil)
	if s.Refused != 0 {
		m.RoutingKey = binary.LittleEndian.AppendUint64(nil, uint64(s.Refused))
	}
	if s.copies {
		m.Exchange = copiesMark
	}
	return m
}

func sequenceOf(record *message.Message) (s sequence) {
	if len(record.Body) > 8 {
		s.Stored, s.producer = int64(binary.LittleEndian.Uint64(record.Body)), string(record.Body[8:])
	}
	if len(record.RoutingKey) == 8 {
		s.Refused = int64(binary.LittleEndian.Uint64(record.RoutingKey))
	}
	s.copies = len(record.Exchange) > 0
	s.Others.Decode(record.Properties) // its checksum has vouched for it
	return s
}

// recall reads the numbers back, after a restart.
func (all *producers) recall(w *Worker) error {
	all.Lock()
	defer all.Unlock()
	var found []sequence
	err := w.Reader.Each(&all.Queue, func(seq index.Seq, record *message.Message) {
		s := sequenceOf(record)
		s.seq = seq
		found = append(found, s)
	})
	all.byProducer = map[string]*list.Element{}
	for _, stored := range found {
		s := all.use(stored.producer, stored.copies)
		s.Progress = stored.Progress
		all.replaceRecord(s, stored.seq)
	}
	all.Flush()
	return err
}
