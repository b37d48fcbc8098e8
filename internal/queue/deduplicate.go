package queue

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// liveKeys are the deduplication keys of a queue's unsettled messages.
type liveKeys struct {
	// held counts messages, since one that was leaving is stored beside its successor after a restart or a failover.
	held  map[string]int
	bySeq map[index.Seq]string
}

func newLiveKeys() *liveKeys { return &liveKeys{map[string]int{}, map[index.Seq]string{}} }

func (k *liveKeys) has(key string) bool { return k.held[key] > 0 }

func (k *liveKeys) add(key string, seq index.Seq) {
	k.release(seq)
	k.held[key]++
	k.bySeq[seq] = key
}

func (k *liveKeys) release(seq index.Seq) {
	key, ok := k.bySeq[seq]
	if !ok {
		return
	}
	delete(k.bySeq, seq)
	k.held[key]--
	if k.held[key] == 0 {
		delete(k.held, key)
	}
}

// HasKey reports whether the queue would refuse a message with a key as a duplicate.
func (q *Queue) HasKey(key string) bool {
	q.Lock()
	defer q.Unlock()
	return q.keys != nil && q.keys.has(key)
}

// keyOf needs the lock. It returns "" for a message that has none.
func (q *Queue) keyOf(seq index.Seq) string {
	if q.keys == nil {
		return ""
	}
	return q.keys.bySeq[seq]
}

// releaseKey needs the lock. It is for a message that is leaving, which its own copy does not duplicate.
func (q *Queue) releaseKey(seq index.Seq) {
	if q.keys != nil {
		q.keys.release(seq)
	}
}

func (q *Queue) releaseKeys(first index.Seq, count int) {
	for i := 0; q.keys != nil && i < count; i++ {
		q.keys.release(first + index.Seq(i))
	}
}

// ReleaseKey comes ahead of a transaction's Settle. It lets that put a message back in the queue from which it takes it.
func (c *Consumer) ReleaseKey(seq index.Seq) {
	c.queue.Lock()
	defer c.queue.Unlock()
	if !c.stale() {
		c.queue.releaseKey(seq)
	}
}

// recallKeys reads the keys back from the messages.
func (q *Queue) recallKeys(w *Work) error {
	if q.keys == nil {
		return nil
	}
	return w.Reader.Each(&q.Stored, func(seq index.Seq, m *message.Message) {
		if key, ok := message.DeduplicationKey(m.Headers()); ok {
			q.keys.add(key, seq)
		}
	})
}

// forgetPurgedKeys keeps only the keys of the messages that are still in the index.
func (q *Queue) forgetPurgedKeys() {
	if q.keys == nil {
		return
	}
	kept := newLiveKeys()
	for u := range q.messages.Usages {
		for i := range u.Span.Count {
			if key, ok := q.keys.bySeq[u.First+index.Seq(i)]; ok && u.Live(i) {
				kept.add(key, u.First+index.Seq(i))
			}
		}
	}
	q.keys = kept
}
