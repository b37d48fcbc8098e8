package broker

import "sync"

// pendingSequences stand in for producers in a cluster, where a message may be stored on another node,
// and so not in one group with its number. They are in memory only, and follow their messages' outcome.
type pendingSequences struct {
	mu         sync.Mutex
	byProducer map[string]*pendingSequence
}

type pendingSequence struct {
	sent, stored int64
	batches      int // whose outcome is not known yet
	// broken says that a message has failed, so a higher number would no longer vouch for all below it.
	broken bool
}

// pendingBatch waits for a batch's outcome.
type pendingBatch struct {
	all       *pendingSequences
	sequences []*pendingSequence
	future    *Future
	failed    bool
}

// follow raises the numbers once the receipt, and those of all the producer's other batches, are known to be good.
func (all *pendingSequences) follow(sequences []sequence, r *Receipt) {
	batch := &pendingBatch{all: all, future: r.Future, failed: r.Err != nil || len(r.Refused) > 0}
	all.mu.Lock()
	for _, m := range sequences {
		if t := all.byProducer[m.producer]; t != nil {
			t.sent, t.batches = m.number, t.batches+1
			batch.sequences = append(batch.sequences, t)
		}
	}
	all.mu.Unlock()
	if r.Future == nil {
		batch.Synced(nil)
	}
	r.Future.After(batch)
}

// Synced implements segment.Waiter.
func (b *pendingBatch) Synced(error) {
	b.all.mu.Lock()
	defer b.all.mu.Unlock()
	for _, t := range b.sequences {
		t.broken = t.broken || b.failed || b.future.Err() != nil || len(b.future.Refused()) > 0
		t.batches--
		if t.batches == 0 && !t.broken {
			t.stored = t.sent
		}
	}
}

// begin returns how far a producer has got, and follows it from now on. If there are too many, all the others are dropped.
func (all *pendingSequences) begin(producer string) (stored int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if t := all.byProducer[producer]; t != nil {
		return t.stored
	}
	if all.byProducer == nil || len(all.byProducer) >= maxProducers {
		all.byProducer = map[string]*pendingSequence{}
	}
	all.byProducer[producer] = new(pendingSequence)
	return 0
}

func (all *pendingSequences) forget(producer string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byProducer, producer)
}
