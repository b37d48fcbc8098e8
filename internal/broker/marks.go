package broker

import (
	"container/list"
	"encoding/binary"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

const (
	// marksID is the stored queue of the marks. The catalog's ids never get this far.
	marksID = 1 << 62
	// maxMarks bounds the marks that producers leave when they vanish. The one longest unused goes.
	maxMarks = 64 << 10
)

// marks say how far each producer that may send a message twice has got. A
// mark is stored in the same group as its message, so no crash parts them,
// and it outlives the message. The queue holds each producer's latest mark, and its lock guards all.
type marks struct {
	store.Queue
	byProducer map[string]*list.Element
	order      list.List // of *mark
}

type mark struct {
	producer string
	sequence int64
	seq      index.Seq
	ref      store.Ref
}

// Loaded implements store.Owner. Marks are read only at the start.
func (*marks) Loaded(error) {}

func (*marks) String() string { return "the producers' marks" }

// NoteSequence notes that p, which has just been published outside a transaction, has a number in its producer's rising sequence.
func (w *Worker) NoteSequence(p *message.Publishing, producer string, sequence int64) {
	last := len(w.staged) - 1
	if last < 0 || w.staged[last].token != p.Token {
		return
	}
	if len(w.marks) == 0 {
		w.tentative = w.broker.Clustered()
	}
	if !w.tentative && w.broker.store.Durable() && !w.staged[last].ref.Durable() {
		return // a mark must not survive a crash that its message does not
	}
	if n := len(w.marks); n > 0 && w.marks[n-1].producer == producer {
		w.marks[n-1].sequence = sequence
	} else {
		w.marks = append(w.marks, mark{producer: producer, sequence: sequence})
	}
}

// LastSequence returns the last number that a producer has had stored, or zero. It comes before the producer's first Mark.
func (b *Broker) LastSequence(producer string) (sequence int64) {
	if b.Clustered() {
		sequence = b.tentative.begin(producer)
	}
	b.marks.Lock()
	defer b.marks.Unlock()
	if e := b.marks.byProducer[producer]; e != nil {
		return max(sequence, e.Value.(*mark).sequence)
	}
	return sequence
}

// ForgetProducer forgets a producer that has ended.
func (b *Broker) ForgetProducer(producer string) {
	b.tentative.forget(producer)
	b.marks.Lock()
	defer b.marks.Unlock()
	if e := b.marks.byProducer[producer]; e != nil {
		b.marks.drop(e)
		b.marks.Flush()
		b.timers.stir()
	}
}

func (all *marks) drop(e *list.Element) {
	m := all.order.Remove(e).(*mark)
	all.Settle(m.seq, 0)
	delete(all.byProducer, m.producer)
}

func (all *marks) put(m mark) {
	if e := all.byProducer[m.producer]; e != nil {
		all.Settle(e.Value.(*mark).seq, 0)
		*e.Value.(*mark) = m
		all.order.MoveToBack(e)
		return
	}
	kept := m
	all.byProducer[m.producer] = all.order.PushBack(&kept)
	if all.order.Len() > maxMarks {
		all.drop(all.order.Front())
	}
}

// stageMarks comes before the batch begins.
func (w *Worker) stageMarks() {
	var buf [128]byte
	for i := range w.marks {
		m := &w.marks[i]
		body := append(binary.LittleEndian.AppendUint64(buf[:0], uint64(m.sequence)), m.producer...)
		m.ref = w.batch.Add(&message.Message{Body: body}, true, 1)
	}
	w.batch.PlanSettles(len(w.marks))
}

// admitMarks comes after the queues have had their say. A second copy is better than taking a refused message for stored.
func (w *Worker) admitMarks() {
	if len(w.marks) == 0 || w.tentative || len(w.receipt.Refused) > 0 {
		return
	}
	all := &w.broker.marks
	all.Lock()
	defer all.Unlock()
	for i := range w.marks {
		w.marks[i].seq = w.batch.Append(&all.Queue, w.marks[i].ref, 0, 0, 0, w.now)
	}
	w.batch.Log(&all.Queue)
	for _, m := range w.marks {
		all.put(m)
	}
	w.batch.LogSettled(&all.Queue)
}

// recall reads the marks back, after a restart.
func (all *marks) recall(w *Worker) error {
	all.Lock()
	defer all.Unlock()
	var found []mark
	err := w.readAll(&all.Queue, func(seq index.Seq, stored *message.Message) {
		m := mark{seq: seq}
		if len(stored.Body) > 8 {
			m.sequence, m.producer = int64(binary.LittleEndian.Uint64(stored.Body)), string(stored.Body[8:])
		}
		found = append(found, m)
	})
	all.byProducer = map[string]*list.Element{}
	for _, m := range found {
		all.put(m)
	}
	all.Flush()
	return err
}
