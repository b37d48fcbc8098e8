package broker

import (
	"encoding/binary"
	"slices"

	"github.com/leveretmq/leveret/internal/queue"
)

// In a cluster a producer may send a message again through another node. So its number travels with the message,
// and each queue drops what it has stored before. A replicated queue does that in its journal.
// The code here does it for the others, with an entry in producers for each producer and queue.

type numberedKey [16]byte

func keyOf(n queue.Number, q *Queue) (key numberedKey) {
	binary.LittleEndian.PutUint64(key[:], n.Producer)
	binary.LittleEndian.PutUint64(key[8:], q.def.ID)
	return key
}

// number returns that of a message whose resend the broker must recognise itself, or zero.
func (w *Worker) number(t *target, i int32) queue.Number {
	n := w.Batch.Number(i)
	// A client's number must not survive a crash that its message does not. A copy is lost to that crash either way.
	if !t.backend.UsesStoreBatch() || !w.Batch.Staged[i].Durable() && !n.IsCopy() {
		return queue.Number{}
	}
	return n
}

// planNumbers comes before planSequences.
func (w *Worker) planNumbers() {
	for i := range w.targets {
		t := &w.targets[i]
		var producer string
		for _, m := range t.Messages {
			n := w.number(t, m)
			if n.Value == 0 {
				continue
			}
			if key := keyOf(n, t.queue); producer != string(key[:]) {
				producer = string(key[:])
			}
			w.addNumbered(producer, t.queue, numberedMessage{n, w.Batch.Staged[m].Token})
		}
	}
}

// dropResent needs the batch begun, so that no other can store the same message meanwhile. The batch's sync also covers the first copy.
func (w *Worker) dropResent() {
	all := &w.broker.producers
	all.Lock()
	defer all.Unlock()
	for i := range w.targets {
		t := &w.targets[i]
		t.Messages = slices.DeleteFunc(t.Messages, func(m int32) bool {
			n := w.number(t, m)
			key := keyOf(n, t.queue)
			e := all.byProducer[string(key[:])]
			return e != nil && e.Value.(*sequence).Has(n.Value)
		})
	}
}
