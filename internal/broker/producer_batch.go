package broker

import (
	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// sequenceUpdate is a run of a batch's messages that count toward one entry of producers.
type sequenceUpdate struct {
	producer string
	// target is the queue whose refusals count. With nil they all do.
	target *Queue
	// The run is Worker.numbered[start:end].
	start, end int
	// ranges is how many there is room for in its record.
	ranges int
}

type numberedMessage struct {
	queue.Number
	token uint64
}

// NoteSequence notes that p, which has just been published outside a transaction, has a number in its producer's rising sequence.
// The copies for the parts of a composite destination have the same number, and part counts them.
func (w *Worker) NoteSequence(p *message.Publishing, producer string, part int, number int64) {
	last := len(w.Batch.Staged) - 1
	if last < 0 || w.Batch.Staged[last].Token != p.Token {
		return
	}
	if w.broker.Clustered() {
		w.Batch.SetNumbers(last, queue.Number{Producer: xxhash.Sum64String(producer) + uint64(part), Value: number})
	} else if !w.broker.store.Durable() || w.Batch.Staged[last].Durable() { // a number must not survive a crash that its message does not
		w.addNumbered(producer, nil, numberedMessage{queue.Number{Value: number}, p.Token})
	}
}

func (w *Worker) addNumbered(producer string, target *Queue, m numberedMessage) {
	if n := len(w.sequences); n == 0 || w.sequences[n-1].producer != producer {
		w.sequences = append(w.sequences, sequenceUpdate{producer: producer, target: target, start: len(w.numbered)})
	}
	w.numbered = append(w.numbered, m)
	w.sequences[len(w.sequences)-1].end = len(w.numbered)
}

// planSequences comes before the batch begins.
func (w *Worker) planSequences() {
	all := &w.broker.producers
	all.Lock()
	defer all.Unlock()
	for i := range w.sequences {
		u := &w.sequences[i]
		u.ranges = u.end - u.start + 1
		if e := all.byProducer[u.producer]; e != nil {
			u.ranges += len(e.Value.(*sequence).Others)
		}
		w.Batch.Store.PlanLate(recordSize(u.producer, u.ranges))
	}
	w.Batch.Store.PlanSettles(2 * len(w.sequences)) // each record may also push out another producer's
}

// refuseSequences follows a batch that storage has refused.
func (w *Worker) refuseSequences() {
	all := &w.broker.producers
	all.Lock()
	defer all.Unlock()
	for _, u := range w.sequences {
		w.advance(u, func(uint64) bool { return true })
	}
	all.Flush()
}

// advance needs the lock of producers.
func (w *Worker) advance(u sequenceUpdate, refused func(token uint64) bool) *sequence {
	s := w.broker.producers.use(u.producer, w.numbered[u.start].IsCopy())
	for _, m := range w.numbered[u.start:u.end] {
		s.Add(m.Number, refused(m.token))
	}
	return s
}

// storeSequences comes after the queues have had their say.
func (w *Worker) storeSequences() {
	if len(w.sequences) == 0 {
		return
	}
	refused, batch := w.refusedOffers(), &w.Batch.Store
	all := &w.broker.producers
	all.Lock()
	defer all.Unlock()
	var buf [128]byte
	for _, u := range w.sequences {
		if u.target != nil && !w.targets[w.targetOf[u.target]].backend.UsesStoreBatch() { // the queue has passed its messages on to its replica
			continue
		}
		s := w.advance(u, func(token uint64) bool { return refused[offer{token, u.target}] })
		record := s.record(buf[:0], u.ranges)
		seq := batch.Append(&all.Queue, batch.AddLate(&record), 0, 0, 0, w.Now)
		batch.Log(&all.Queue)
		all.replaceRecord(s, seq)
	}
	batch.LogSettled(&all.Queue)
}

// offer is a message for one queue or, with nil, for any.
type offer struct {
	token uint64
	queue *Queue
}

// refusedOffers returns nil if there are none.
func (w *Worker) refusedOffers() (refused map[offer]bool) {
	for _, r := range w.Batch.Receipt.Refused {
		if refused == nil {
			refused = map[offer]bool{}
		}
		q, _ := r.Queue.(*Queue)
		refused[offer{r.Token, q}] = true
		refused[offer{r.Token, nil}] = true
	}
	return refused
}
