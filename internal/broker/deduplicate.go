package broker

import (
	"container/list"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/store"
)

const deduplicatingType = "x-message-deduplication"

func deduplicationKey(headers frame.Table) (string, bool) {
	v, ok := headers.Get("x-deduplication-header")
	if !ok || v.Kind == 'V' {
		return "", false
	}
	if text, ok := v.Text(); ok {
		return "s" + string(text), true
	}
	return "v" + valueText(v), true
}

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

// rememberKeys reads the keys back from the messages, after a restart.
func (q *Queue) rememberKeys(w *Worker) (err error) {
	if q.keys == nil {
		return nil
	}
	var p Publishing
	failure := q.Index.Each(0, func(item index.Item, _ bool) bool {
		if err = w.reader.Read(&q.Queue, &item, &p.Message); store.IsLoss(err) {
			err = nil
		} else if err == nil && p.reopen() == nil {
			if key, ok := deduplicationKey(p.Decoded.Headers); ok {
				q.keys.add(key, item.Seq)
			}
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	return failure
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

// keyCache is the keys that a deduplicating exchange has lately seen. When it is full, the oldest goes.
type keyCache struct {
	size, ttl int64

	mu    sync.Mutex
	byKey map[string]*list.Element
	order list.List // of *cachedKey
}

type cachedKey struct {
	key   string
	until int64
	taken bool // its message has been stored
}

func newKeyCache(arguments frame.Table) (*keyCache, error) {
	c := &keyCache{ttl: maxTTL, byKey: map[string]*list.Element{}}
	v, _ := arguments.Get("x-cache-size")
	if c.size, _ = looseInt(v); c.size <= 0 {
		return nil, preconditionf("Missing or invalid argument, 'x-cache-size' must be an integer greater than 0")
	}
	if v, ok := arguments.Get("x-cache-ttl"); ok {
		if c.ttl, _ = looseInt(v); c.ttl <= 0 {
			return nil, preconditionf("Invalid argument, 'x-cache-ttl' must be an integer greater than 0")
		}
	}
	if v, ok := arguments.Get("x-cache-persistence"); ok && string(v.Data) != "disk" && string(v.Data) != "memory" {
		return nil, preconditionf("Invalid argument, 'x-cache-persistence' must be either 'disk' or 'memory'")
	}
	return c, nil
}

// sightings are what deduplicating exchanges have made of one batch.
type sightings struct {
	fresh    []sighting
	doubtful []sighting // duplicates of messages that had not been taken yet
	repeated bool
}

type sighting struct {
	cache *keyCache
	entry *list.Element
	token uint64
}

// settleSightings keeps deduplication from losing a message. The key of one that
// was not taken is forgotten, or its retry would be confirmed and dropped; and
// a duplicate is confirmed only when its original is durable. If that may yet be
// refused or rolled back, the duplicate is refused.
func (w *Worker) settleSightings(stored bool) {
	seen := &w.route.sightings
	if len(seen.fresh)+len(seen.doubtful) == 0 && !seen.repeated {
		return
	}
	if seen.repeated && stored {
		w.receipt.At = max(w.receipt.At, w.broker.store.Appended())
	}
	if t := w.receipt.Ticket; t != nil && stored {
		later, known := *seen, slices.Clone(w.receipt.Refused)
		t.review = func(refused []Refusal) []Refusal {
			return later.judge(slices.Concat(known, refused), true)[len(known):]
		}
		*seen = sightings{}
		return
	}
	w.receipt.Refused = seen.judge(w.receipt.Refused, stored)
	clear(seen.fresh)
	clear(seen.doubtful)
	seen.fresh, seen.doubtful, seen.repeated = seen.fresh[:0], seen.doubtful[:0], false
}

// judge takes all that queues have refused, and appends the duplicates that must be refused too.
func (seen *sightings) judge(refusals []Refusal, stored bool) []Refusal {
	if len(seen.fresh) > 0 {
		refused := map[uint64]bool{}
		for _, refusal := range refusals {
			refused[refusal.Token] = true
		}
		for _, s := range seen.fresh {
			if !stored || refused[s.token] {
				s.cache.forget(s.entry)
			} else {
				s.cache.markTaken(s.entry)
			}
		}
	}
	for _, s := range seen.doubtful {
		if stored && !s.cache.isTaken(s.entry) {
			refusals = append(refusals, Refusal{Token: s.token})
		}
	}
	return refusals
}

func (c *keyCache) markTaken(e *list.Element) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.Value.(*cachedKey).taken = true
}

func (c *keyCache) isTaken(e *list.Element) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return e.Value.(*cachedKey).taken
}

func (c *keyCache) forget(e *list.Element) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if key := e.Value.(*cachedKey).key; c.byKey[key] == e {
		delete(c.byKey, key)
		c.order.Remove(e)
	}
}

// repeats reports whether a message is a duplicate, and remembers it if not.
func (c *keyCache) repeats(p *Publishing, now int64, seen *sightings) bool {
	headers := p.Decoded.Headers
	key, ok := deduplicationKey(headers)
	if !ok {
		return false
	}
	v, _ := headers.Get("x-cache-ttl")
	ttl, ok := looseInt(v)
	if !ok || ttl <= 0 {
		ttl = c.ttl
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.byKey[key]; e != nil {
		if original := e.Value.(*cachedKey); original.until > now {
			if seen.repeated = true; !original.taken {
				seen.doubtful = append(seen.doubtful, sighting{c, e, p.Token})
			}
			return true
		}
		c.order.Remove(e)
	}
	c.byKey[key] = c.order.PushBack(&cachedKey{key: key, until: now + min(ttl, maxTTL)})
	seen.fresh = append(seen.fresh, sighting{c, c.byKey[key], p.Token})
	if int64(c.order.Len()) > c.size {
		delete(c.byKey, c.order.Remove(c.order.Front()).(*cachedKey).key)
	}
	return false
}
