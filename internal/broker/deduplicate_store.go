package broker

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/segment"
)

// A deduplicating exchange with x-cache-persistence "disk" keeps each key as a message in a hidden
// queue. A key is written after the message that brought it, so no crash can leave the key
// alone, which would make the publisher's next try pass for a duplicate.

func keepsKeysOnDisk(def catalog.Exchange) bool {
	persistence, _ := def.Arguments.Get(persistenceArgument)
	return def.Type == deduplicatingType && def.Durable && string(persistence.Data) == "disk"
}

// HiddenQueueID returns the id under which the store has an exchange's delayed messages or keys, or zero.
func HiddenQueueID(def catalog.Exchange) uint64 {
	if def.QueueID == 0 && keepsKeysOnDisk(def) { // the first release stored these with no id
		return RandomID(xxhash.Sum64String(def.VHost + "\x00" + def.Name))
	}
	return def.QueueID
}

// keyStore is that hidden queue. It has no rules, and no consumers.
type keyStore struct {
	store.Queue
	name    amqperr.Resource
	deleted bool
}

func (v *VHost) newKeyStore(def catalog.Exchange) *keyStore {
	s := &keyStore{name: v.queueName("keys of " + def.Name)}
	v.broker.store.Add(&s.Queue, HiddenQueueID(def), true, s)
	return s
}

// Loaded implements store.Owner. Keys are read only at the start.
func (*keyStore) Loaded(error) {}

func (s *keyStore) String() string { return s.name.String() }

func (s *keyStore) destroy() {
	s.Lock()
	defer s.Unlock()
	s.deleted = true
	s.Remove()
	s.Purge()
	s.Flush()
}

// saveKeys stores the keys of messages that have been taken, and returns the position that covers them.
// If storage refuses, they hold until the next restart.
func (w *Worker) saveKeys(taken []seenKey) (at segment.Position) {
	if len(taken) == 0 {
		return 0
	}
	refs := make([]store.Ref, len(taken))
	var body []byte
	for i, s := range taken {
		key := s.entry
		body = append(binary.LittleEndian.AppendUint64(body[:0], uint64(key.until)), key.key...)
		refs[i] = w.Batch.Store.Add(&message.Message{Body: body}, true, 1)
	}
	if err := w.Batch.Store.Begin(); err != nil {
		w.broker.log.Error("cannot store deduplication keys", "error", err)
		return 0
	}
	defer func() { at = w.Batch.Store.Commit() }() // also after a panic, or no other batch could ever begin
	for i, s := range taken {
		s.cache.admit(w, s.entry, refs[i])
	}
	return at
}

// admit needs the worker's batch begun. It skips a key that has been pushed out meanwhile.
func (c *keyCache) admit(w *Worker, key *cachedKey, ref store.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.stored
	q.Lock()
	defer q.Unlock()
	if key.in != nil && !q.deleted {
		key.seq = w.Batch.Store.Append(&q.Queue, ref, 0, 0, 0, w.Now)
		w.Batch.Store.Log(&q.Queue)
	}
}

// erase needs the cache's lock. It removes a key from the disk, if it is there.
func (c *keyCache) erase(seq index.Seq) {
	if seq == 0 {
		return
	}
	c.stored.Lock()
	defer c.stored.Unlock()
	c.stored.Settle(seq, 0)
	c.stored.Flush()
}

// recall reads the keys back, after a restart.
func (c *keyCache) recall(w *Worker) error {
	var found []*cachedKey
	c.stored.Lock()
	err := w.Reader.Each(&c.stored.Queue, func(seq index.Seq, m *message.Message) {
		key := &cachedKey{seq: seq, taken: true}
		if len(m.Body) > 8 {
			key.until, key.key = int64(binary.LittleEndian.Uint64(m.Body)), string(m.Body[8:])
		}
		found = append(found, key)
	})
	c.stored.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range found {
		c.insert(key)
	}
	return err
}
