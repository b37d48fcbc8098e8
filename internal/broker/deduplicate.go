package broker

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// liveKeys are the deduplication keys of a queue's unsettled messages.
type liveKeys struct {
	held  map[string]struct{}
	bySeq map[index.Seq]string
}

func newLiveKeys() *liveKeys { return &liveKeys{map[string]struct{}{}, map[index.Seq]string{}} }

func (k *liveKeys) has(key string) bool {
	_, ok := k.held[key]
	return ok
}

func (k *liveKeys) add(key string, seq index.Seq) { k.held[key], k.bySeq[seq] = struct{}{}, key }

func (k *liveKeys) release(seq index.Seq) {
	if key, ok := k.bySeq[seq]; ok {
		delete(k.held, key)
		delete(k.bySeq, seq)
	}
}

// releaseKey needs the queue's lock. It is for a message that is leaving, which its own copy does not duplicate.
func (q *Queue) releaseKey(seq index.Seq) {
	if q.keys != nil {
		q.keys.release(seq)
	}
}

// releaseSettledKeys lets a transaction put a message back in the queue from which it takes it.
func (w *Worker) releaseSettledKeys() {
	for _, s := range w.settlements {
		q := s.consumer.queue
		if !q.deduplicates || s.consumer.feed != nil || s.verdict.putsBack() {
			continue
		}
		q.Lock()
		if !s.consumer.stale() {
			q.releaseKey(s.item.Seq)
		}
		q.Unlock()
	}
}

// rememberKeys reads the keys back from the messages, after a restart.
func (q *Queue) rememberKeys(w *Worker) error {
	if q.keys == nil {
		return nil
	}
	return w.readAll(&q.Queue, func(seq index.Seq, m *message.Message) {
		if key, ok := message.DeduplicationKey(m.Headers()); ok {
			q.keys.add(key, seq)
		}
	})
}

func (q *Queue) forgetPurgedKeys() {
	if q.keys == nil {
		return
	}
	kept := newLiveKeys()
	for u := range q.Index.Usages {
		for i := range u.Span.Count {
			if key, ok := q.keys.bySeq[u.First+index.Seq(i)]; ok && u.Live(i) {
				kept.add(key, u.First+index.Seq(i))
			}
		}
	}
	q.keys = kept
}
