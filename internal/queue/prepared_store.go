package queue

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/wire"
)

// PreparedStore has a record for each Prepared of the queues that have no Journal. Its lock comes after theirs.
type PreparedStore struct {
	store.Queue
	records map[preparedKey][]index.Seq
}

type preparedKey struct {
	queue uint64
	Transaction
}

type preparedRecord struct {
	queue uint64
	Prepared
}

func (r *preparedRecord) Fields(c *wire.Codec) {
	r.Prepared.Fields(c)
	wire.Number(c, 6, &r.queue)
}

// Loaded implements store.Owner. The records are read only at the start.
func (*PreparedStore) Loaded(error) {}

func (*PreparedStore) String() string { return "the outcomes of prepared transactions" }

// PlanPrepared makes room in a batch that has not begun for the record of one outcome, of so many messages that one consumer holds.
func (b *Batch) PlanPrepared(count int) {
	const otherFields = 128
	b.Store.PlanLate(otherFields + 2*binary.MaxVarintLen64*count)
}

// add needs the batch begun. It leaves out the messages that a restart would lose.
func (s *PreparedStore) add(w *Work, queue uint64, p Prepared) {
	r := preparedRecord{queue, Prepared{Transaction: p.Transaction, Outcome: p.Outcome}}
	for item := range p.Items {
		if item.Seq.Lane().Durable() {
			r.Add(item)
		}
	}
	if len(r.Messages) == 0 {
		return
	}
	s.Lock()
	defer s.Unlock()
	batch := &w.Batch.Store
	s.note(&r, batch.Append(&s.Queue, batch.AddLate(&message.Message{Body: wire.Encode(nil, &r)}), 0, 0, 0, w.Now))
	batch.Log(&s.Queue)
}

func (s *PreparedStore) note(r *preparedRecord, seq index.Seq) {
	if s.records == nil {
		s.records = map[preparedKey][]index.Seq{}
	}
	key := preparedKey{r.queue, r.Transaction}
	s.records[key] = append(s.records[key], seq)
}

func (s *PreparedStore) remove(key preparedKey) {
	s.Lock()
	defer s.Unlock()
	for _, seq := range s.records[key] {
		s.Settle(seq, 0)
	}
	delete(s.records, key)
	s.Flush()
}

// Recall follows the recovery of the queues, and gives each its prepared messages back. It takes the queues by their ids.
func (s *PreparedStore) Recall(w *Work, queues map[uint64]*Queue) error {
	found := map[index.Seq]*preparedRecord{}
	s.Lock()
	err := w.Reader.Each(&s.Queue, func(seq index.Seq, m *message.Message) {
		found[seq] = new(preparedRecord)
		_ = wire.Decode(m.Body, found[seq].Fields) // a record that damage has lost is of no queue
	})
	s.Unlock()
	for _, seq := range slices.Sorted(maps.Keys(found)) {
		r := found[seq]
		kept := queues[r.queue] != nil && queues[r.queue].recallPrepared(w, r.Prepared)
		s.Lock()
		if kept {
			s.note(r, seq)
		} else {
			s.Settle(seq, 0)
			s.Flush()
		}
		s.Unlock()
	}
	return err
}

// recallPrepared reports false if the messages have all gone.
func (q *Queue) recallPrepared(w *Work, p Prepared) bool {
	q.Lock()
	defer q.Unlock()
	for item := range p.Items {
		if q.messages.Holds(item.Seq) {
			q.ResumePrepared(w, []Prepared{p})
			return true
		}
	}
	return false
}
