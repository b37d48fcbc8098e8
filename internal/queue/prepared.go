package queue

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/wire"
)

// A transaction over several sites first prepares its outcomes. Their messages pass from the consumer to the queue,
// which keeps them from everyone, also through a restart or a change of leader, until it is told to Conclude.

// inDoubtAfter is how long, in milliseconds, a queue waits for that before it has its owner enquire.
const inDoubtAfter = 100

// Transaction names one that spans sites, by the node that commits it and a Number. The zero value is none.
type Transaction struct {
	Node     uint32
	Producer uint64
	Value    int64
}

// Number returns that of the transaction's messages. A producer begins a transaction only once its last is over.
func (t Transaction) Number() Number {
	return Number{Producer: t.Producer, Value: t.Value, Floor: t.Value}
}

// Fields implements wire.Record.
func (t *Transaction) Fields(c *wire.Codec) {
	wire.Number(c, 1, &t.Node)
	wire.Number(c, 2, &t.Producer)
	wire.Number(c, 3, &t.Value)
}

// Prepared is an outcome that some messages get if a transaction commits.
type Prepared struct {
	Transaction
	Outcome Outcome
	// Messages has two numbers for each: its Seq and its size.
	Messages []uint64
}

// Fields implements wire.Record.
func (p *Prepared) Fields(c *wire.Codec) {
	p.Transaction.Fields(c)
	wire.Number(c, 4, &p.Outcome)
	wire.Packed(c, 5, &p.Messages)
}

// Items yields the messages, of which only Seq and Size are set.
func (p *Prepared) Items(yield func(index.Item) bool) {
	for i := 0; i+1 < len(p.Messages); i += 2 {
		if !yield(index.Item{Seq: index.Seq(p.Messages[i]), Size: uint32(p.Messages[i+1])}) {
			return
		}
	}
}

// Add appends a message.
func (p *Prepared) Add(item index.Item) {
	p.Messages = append(p.Messages, uint64(item.Seq), uint64(item.Size))
}

// preparedSet is what a queue keeps for the transactions that have not been concluded.
type preparedSet struct {
	parts map[Transaction][]Prepared
	// keys has every message, with its deduplication key if it has one. That is free meanwhile, since the transaction may publish it again.
	keys map[index.Seq]string
	// unwatched are those of which the owner has not been told, oldest first.
	unwatched []unwatched
}

type unwatched struct {
	Transaction
	due int64
}

// prepare needs the lock.
func (q *Queue) prepare(w *Work, outcome Outcome, items []index.Item) {
	p := Prepared{Transaction: w.Batch.Preparing, Outcome: outcome}
	for _, item := range items {
		p.Add(item)
	}
	q.keep(p, w.Now)
	q.journal.Prepare(w, p)
}

func (q *Queue) keep(p Prepared, now int64) {
	if q.prepared == nil {
		q.prepared = &preparedSet{parts: map[Transaction][]Prepared{}, keys: map[index.Seq]string{}}
	}
	all := q.prepared
	if all.parts[p.Transaction] == nil {
		all.unwatched = append(all.unwatched, unwatched{p.Transaction, now + inDoubtAfter})
	}
	all.parts[p.Transaction] = append(all.parts[p.Transaction], p)
	for item := range p.Items {
		all.keys[item.Seq] = q.keyOf(item.Seq)
		q.releaseKey(item.Seq)
	}
}

// ResumePrepared needs the lock. It follows a restart or Reset, and takes back what the journal has recorded.
func (q *Queue) ResumePrepared(w *Work, all []Prepared) {
	for _, recorded := range all {
		p := Prepared{Transaction: recorded.Transaction, Outcome: recorded.Outcome}
		for item := range recorded.Items {
			if q.reclaim(&item, Holding{Seq: item.Seq}) {
				p.Add(item)
			}
		}
		q.keep(p, w.Now)
	}
	q.schedule()
}

func (all *preparedSet) of(t Transaction) []Prepared {
	if all == nil {
		return nil
	}
	return all.parts[t]
}

func (all *preparedSet) list() (listed []Prepared) {
	if all != nil {
		for _, parts := range all.parts {
			listed = append(listed, parts...)
		}
	}
	return listed
}

func (all *preparedSet) has(seq index.Seq) (found bool) {
	if all != nil {
		_, found = all.keys[seq]
	}
	return found
}

// nextDue returns when the owner must next be told of a transaction, or zero.
func (all *preparedSet) nextDue() int64 {
	if all == nil || len(all.unwatched) == 0 {
		return 0
	}
	return all.unwatched[0].due
}

// watchPrepared needs the lock.
func (q *Queue) watchPrepared(now int64) {
	for all := q.prepared; isDue(all.nextDue(), now); all.unwatched = all.unwatched[1:] {
		if t := all.unwatched[0].Transaction; all.parts[t] != nil {
			q.env.Store.Go(func() { q.config.Owner.Resolve(q, t) })
		}
	}
}

// PreparedFor returns what the queue keeps for a transaction, and its epoch.
func (q *Queue) PreparedFor(t Transaction) (parts []Prepared, epoch uint64) {
	q.Lock()
	defer q.Unlock()
	return slices.Clip(q.prepared.of(t)), q.epoch
}

// PreparedTransactions returns those for which the queue keeps something, in no order.
func (q *Queue) PreparedTransactions() []Transaction {
	q.Lock()
	defer q.Unlock()
	if q.prepared == nil {
		return nil
	}
	return slices.Collect(maps.Keys(q.prepared.parts))
}

// ReadPrepared blocks. It returns a copy of the body of the one message that the queue keeps for a transaction.
func (q *Queue) ReadPrepared(t Transaction) ([]byte, error) {
	q.Lock()
	items, err := q.lookUpPrepared(q.prepared.of(t), false)
	q.Unlock()
	if err != nil || len(items) == 0 || len(items[0]) == 0 { // its entry may not have been applied yet
		return nil, cmp.Or(err, ErrNotServing)
	}
	reader := q.env.Store.NewReader()
	defer reader.Release()
	var m message.Message
	if err := reader.Read(&q.Stored, &items[0][0], &m); err != nil && !store.IsLoss(err) {
		return nil, err
	}
	return bytes.Clone(m.Body), nil
}

// Conclude gives a transaction's messages their outcomes or, unless it has committed, requeues them. It may be repeated.
// The future is over once the journal has that. It fails on a leader that has been replaced, which may not know of the transaction.
func (q *Queue) Conclude(w *Work, t Transaction, committed bool) (*Future, error) {
	q.Lock()
	defer q.flushAndUnlock(w)
	if !q.serving && !q.recovering && !q.deleted {
		return nil, ErrNotServing
	}
	parts := q.prepared.of(t)
	items, err := q.lookUpPrepared(parts, committed)
	if err != nil {
		return nil, amqperr.Storage(err)
	}
	for i, p := range parts {
		q.forgetPrepared(p)
		if !committed {
			p.Outcome = Requeue
		}
		q.apply(p.Outcome, items[i], w.Now)
	}
	q.journal.Conclude(t)
	q.expire(w)
	q.trim(w)
	f := q.env.NewFuture(1)
	q.journal.Notify(f)
	return f, nil
}

// lookUpPrepared returns the items of each part. Only an acknowledged message needs no reading.
func (q *Queue) lookUpPrepared(parts []Prepared, committed bool) ([][]index.Item, error) {
	all := make([][]index.Item, len(parts))
	for i, p := range parts {
		for item := range p.Items {
			live := true
			if !committed || p.Outcome != Ack {
				var err error
				item, live, err = q.messages.Lookup(item.Seq)
				if err != nil {
					return nil, err
				}
			}
			if live {
				all[i] = append(all[i], item)
			}
		}
	}
	return all, nil
}

func (q *Queue) forgetPrepared(p Prepared) {
	all := q.prepared
	for item := range p.Items {
		if key := all.keys[item.Seq]; key != "" && q.keys != nil {
			q.keys.add(key, item.Seq)
		}
		delete(all.keys, item.Seq)
	}
	delete(all.parts, p.Transaction)
	for len(all.unwatched) > 0 && all.parts[all.unwatched[0].Transaction] == nil { // so the timer is seldom due
		all.unwatched = all.unwatched[1:]
	}
}

// dropPrepared needs the lock. It follows the queue's deletion.
func (q *Queue) dropPrepared() {
	for _, p := range q.prepared.list() {
		for item := range p.Items {
			q.settle(item.Seq, item.Size)
		}
		q.journal.Conclude(p.Transaction)
	}
	q.prepared = nil
}
