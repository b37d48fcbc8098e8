package broker

import "sync"

// tentativeMarks stand in for marks in a cluster, where a message may be stored on another node,
// and so not in one group with a mark. They are in memory only, and follow their messages' outcome.
type tentativeMarks struct {
	mu         sync.Mutex
	byProducer map[string]*tentativeMark
}

type tentativeMark struct {
	sent, stored int64
	batches      int // whose outcome is not known yet
	// spoilt says that a message has failed, so a higher number would no longer vouch for all below it.
	spoilt bool
}

// markedBatch waits for a batch's outcome.
type markedBatch struct {
	all    *tentativeMarks
	marks  []*tentativeMark
	ticket *Future
	failed bool
}

// follow raises the marks once the receipt, and those of all the producer's other batches, are known to be good.
func (all *tentativeMarks) follow(marks []mark, r *Receipt) {
	batch := &markedBatch{all: all, ticket: r.Future, failed: r.Err != nil || len(r.Refused) > 0}
	all.mu.Lock()
	for _, m := range marks {
		if t := all.byProducer[m.producer]; t != nil {
			t.sent, t.batches = m.sequence, t.batches+1
			batch.marks = append(batch.marks, t)
		}
	}
	all.mu.Unlock()
	if r.Future == nil {
		batch.Synced(nil)
	}
	r.Future.After(batch)
}

// Synced implements segment.Waiter.
func (b *markedBatch) Synced(error) {
	b.all.mu.Lock()
	defer b.all.mu.Unlock()
	for _, t := range b.marks {
		t.spoilt = t.spoilt || b.failed || b.ticket.Err() != nil || len(b.ticket.Refused()) > 0
		t.batches--
		if t.batches == 0 && !t.spoilt {
			t.stored = t.sent
		}
	}
}

// begin returns how far a producer has got, and follows it from now on. If there are too many, all the others are dropped.
func (all *tentativeMarks) begin(producer string) (stored int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if t := all.byProducer[producer]; t != nil {
		return t.stored
	}
	if all.byProducer == nil || len(all.byProducer) >= maxMarks {
		all.byProducer = map[string]*tentativeMark{}
	}
	all.byProducer[producer] = new(tentativeMark)
	return 0
}

func (all *tentativeMarks) forget(producer string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byProducer, producer)
}
