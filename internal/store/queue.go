package store

import (
	"errors"
	"math"
	"sync"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

// Queue is the stored part of a queue. Its lock guards the index, and whatever its owner adds.
type Queue struct {
	sync.Mutex
	Index index.Queue

	store   *Store
	owner   Owner
	id      uint64
	durable bool
	loading bool
	// Records being built, which Flush hands to the log.
	settled, returned []byte
}

// Owner is told of a queue's background work. It is called without the queue's lock.
type Owner interface {
	// Loaded says that Take may no longer report Cold or, with an error, that the load should be tried again later.
	Loaded(err error)
	// String names the queue in reports of damage.
	String() string
}

// Repairer is an Owner that may have an intact copy of its messages elsewhere.
type Repairer interface {
	// Repair is called when damage is found, perhaps under the queue's lock. If it returns true, the message does not count as lost.
	Repair() bool
}

func (q *Queue) repair() bool {
	owner, ok := q.owner.(Repairer)
	return ok && owner.Repair()
}

// Add registers an empty queue. Only a durable one is recovered, and its id must never be used again.
func (s *Store) Add(q *Queue, id uint64, durable bool, owner Owner) {
	q.store = s
	q.owner = owner
	q.id = id
	q.durable = durable && s.Durable()
	q.Index.Storage = storage{q}
	s.queuesMu.Lock()
	defer s.queuesMu.Unlock()
	s.queues[id] = q
}

// Remove needs the queue's lock. The caller has deleted the queue's definition,
// so its messages need no settle records.
func (q *Queue) Remove() {
	q.durable = false
	q.store.queuesMu.Lock()
	defer q.store.queuesMu.Unlock()
	delete(q.store.queues, q.id)
}

// Settle forgets a taken message. Like all methods below, it needs the queue's lock.
func (q *Queue) Settle(seq index.Seq, size uint32) {
	q.Index.Settle(seq, size)
	q.noteSettled(seq, 1)
}

// SettleAll is Settle for each of items.
func (q *Queue) SettleAll(items []index.Item) {
	for len(items) > 0 {
		count := q.Index.SettleRun(items)
		q.noteSettled(items[0].Seq, count)
		items = items[count:]
	}
}

// SettleRange settles whichever of count messages from first on are unsettled.
func (q *Queue) SettleRange(first index.Seq, count uint64) {
	const longestRun = math.MaxInt32
	for end := first + index.Seq(count); first < end; {
		run := min(end-first, longestRun)
		q.Index.SettleRange(first, uint64(run))
		q.noteSettled(first, int(run))
		first += run
		if first < end { // a lane can have vast gaps
			first = q.Index.NextChunk(first)
		}
	}
}

func (q *Queue) noteSettled(first index.Seq, count int) {
	if q.durable && first.Lane().Durable() {
		q.settled = appendSettled(q.settled, q.id, first, count)
	}
}

// Purge settles every message that is not taken.
func (q *Queue) Purge() { q.Index.Purge(q.noteSettled) }

// NoteReturn makes a message's count of returns, and its retry time if it has one, survive a crash.
func (q *Queue) NoteReturn(seq index.Seq, returns uint16, until int64) {
	if !q.durable || !seq.Lane().Durable() {
		return
	}
	if len(q.returned) == 0 {
		q.returned = le.AppendUint64(q.returned, q.id)
	}
	q.returned = le.AppendUint64(le.AppendUint16(le.AppendUint64(q.returned, uint64(seq)), returns), uint64(until))
}

// Flush hands the log what Settle, Purge and NoteReturn have gathered. It must come before Unlock.
func (q *Queue) Flush() {
	if len(q.returned) > 0 {
		q.store.logs[durableLog].Note(kindReturn, q.returned)
		q.returned = nil
	}
	if len(q.settled) > 0 {
		q.store.logs[durableLog].Note(kindSettle, q.settled)
		q.settled = q.settled[:0]
		if cap(q.settled) > 1<<10 {
			q.settled = nil
		}
	}
}

// Prefetch starts to load, in the background, the messages that Take will want next.
func (q *Queue) Prefetch() {
	if q.loading {
		return
	}
	if span, ok := q.Index.Wanted(); ok {
		q.startLoad(span)
	}
}

func (q *Queue) startLoad(span index.Span) {
	q.loading = true
	// A purge may release the segment meanwhile, and its absence would then be mistaken for damage.
	log := q.store.logOf(span.First.Lane())
	log.Retain(span.Segment)
	q.store.Go(func() {
		defer log.Release(span.Segment)
		entries := make([]index.Entry, span.Count)
		err := q.load(&span, entries, nil)
		if err == nil {
			q.warm(&span, entries)
		} else {
			entries = nil
		}
		q.Lock()
		q.Index.Install(&span, entries)
		q.loading = false
		q.Unlock()
		q.owner.Loaded(err)
	})
}

// warm reads the messages, so that the page faults and decompression fall on this goroutine.
func (q *Queue) warm(span *index.Span, entries []index.Entry) {
	r := q.store.logOf(span.First.Lane()).NewReader()
	defer r.Release()
	for i, entry := range entries {
		if span.Live(i) && entry.Offset != 0 {
			_, _ = r.Read(segment.At(span.Segment, entry.Offset)) // delivery meets the same error, and reports it
		}
	}
}

// load follows a chunk's enqueue records, from the last back to the first, and tells visited where they are.
func (q *Queue) load(span *index.Span, entries []index.Entry, visited func(offset uint32)) error {
	log := q.store.logOf(span.First.Lane())
	r := log.NewReader()
	defer r.Release()
	for link, missing := span.Link, span.Count; missing > 0; {
		record, err := r.Read(segment.At(span.Segment, link))
		if err != nil && !IsLoss(err) {
			return err
		}
		e, ok := parseEnqueue(record)
		if !ok || e.queue != q.id || e.first < span.First || e.first+index.Seq(e.count) != span.First+index.Seq(missing) {
			// A repair leaves broken chains, and what salvage cannot find is reported when it is read.
			if errors.Is(err, segment.ErrDamaged) {
				q.repair()
				q.store.report(Damage{Queue: q.owner.String(), Err: err})
			}
			return q.salvage(log, span, entries, visited)
		}
		if visited != nil {
			visited(link)
		}
		missing -= e.count
		e.decode(entries[missing : missing+e.count])
		link = e.link
	}
	return nil
}

// salvage searches the segment for a chunk's records when damage has broken their chain.
func (q *Queue) salvage(log *segment.Log, span *index.Span, entries []index.Entry, visited func(offset uint32)) error {
	const twinReach = 2 * (segment.HeaderSize + enqueuePrefix + index.ChunkSize*maxEntrySize)
	err := log.Scan(span.Segment, 0, span.Link+twinReach, func(record segment.Record) {
		if e, ok := parseEnqueue(record); ok && e.queue == q.id && e.first-span.First < index.Seq(span.Count) {
			slot := int(e.first - span.First)
			e.decode(entries[slot:min(slot+e.count, span.Count)])
			if visited != nil {
				visited(record.At.Offset())
			}
		}
	}, func(*segment.Damage) {})
	if IsLoss(err) {
		return nil // each entry that stays zero is reported when its turn comes
	}
	return err
}

// storage gives the index access to the logs.
type storage struct{ q *Queue }

func (s storage) Retain(lane index.Lane, id uint32)  { s.q.store.logOf(lane).Retain(id) }
func (s storage) Release(lane index.Lane, id uint32) { s.q.store.logOf(lane).Release(id) }

func (s storage) Load(span *index.Span, entries []index.Entry) error {
	return s.q.load(span, entries, nil)
}
