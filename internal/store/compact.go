package store

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

const (
	// A segment is cold once nothing has used it for coldAfter milliseconds, and no deadline in it is nearer than dueMargin.
	coldAfter = 10_000
	dueMargin = 60_000
	// A segment with under one part in remnantShare left gets remnantGrace to empty, since packing gives up a file that could be reused.
	// A busy replica leaves such a remnant in every fourth segment: the note of its clients, which it soon replaces.
	remnantShare, remnantGrace = 4096, 2000
	// retryAfter is the wait after a round that failed.
	retryAfter = 10_000
	// quietFactor spaces out scans while nothing changes.
	quietFactor = 8
	// recordOverhead guesses what a message takes beyond its body.
	recordOverhead = 64
	// blocksPerPause and throttle hold compaction to about a quarter of a core.
	blocksPerPause = 4
)

func throttle() { time.Sleep(time.Millisecond) }

type segmentKey struct {
	log int
	id  uint32
}

// segmentUsage is what the compactor knows of one sealed segment.
type segmentUsage struct {
	key              segmentKey
	info             segment.Info
	live, liveBefore int64 // estimated bytes, in this scan and the one before
	busyAt, dueAt    int64 // when it was last found in use, and with a deadline near
	foundAt          int64 // by the first scan
	triedAt          int64 // its live bytes when it was last packed, or found not worth packing
}

// compactor packs segments that are sparse or cold.
type compactor struct {
	mu         sync.Mutex // held during a round or a backup, and guards all but scanSize
	quietUntil int64
	segments   int // how many there were when quietUntil was set
	retryAt    int64
	usages     map[segmentKey]*segmentUsage
	scanSize   atomic.Int64 // queues and chunks in the last scan
}

// interval keeps scans a small share of a core however many queues there are.
func (c *compactor) interval() int64 { return 100 + c.scanSize.Load()/100 }

func (s *Store) compact(now int64) {
	c := &s.compactor
	if !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	if now < c.retryAt {
		return
	}
	var sparse []*segmentUsage
	var cold *segmentUsage
	if now < c.quietUntil && c.segments == s.segmentCount() {
		return
	}
	quiet := true
	for _, w := range s.findCandidates(now) {
		quiet = quiet && w.live == w.liveBefore
		// A segment that is emptying by itself is left to do so.
		steady := w.live > 0 && w.live*10 >= w.liveBefore*9 && w.liveBefore > 0
		switch {
		case !steady || (w.triedAt > 0 && w.live*2 > w.triedAt):
		case w.dueAt == now && w.live*64 > w.info.Size: // expiry reads in no order, which would unpack a block for each message
		case w.live*remnantShare < w.info.Size && now < w.foundAt+remnantGrace:
		case w.live*2 < w.info.Size || w.info.Packed:
			sparse = append(sparse, w)
		case cold == nil && now >= w.busyAt+coldAfter:
			cold = w
		}
	}
	if len(sparse) == 0 && cold != nil {
		sparse = append(sparse, cold) // one at a time, so that sparse ones never wait long
	}
	if len(sparse) == 0 {
		if quiet { // and likely to stay so, until a segment comes or goes
			c.quietUntil = now + quietFactor*c.interval()
			c.segments = s.segmentCount()
		}
		return
	}
	if err := s.pack(sparse[:min(len(sparse), 64)]); err != nil && !s.closing.Load() {
		c.retryAt = now + retryAfter
		s.opts.Logger.Warn("cannot compact a segment", "error", err)
	}
}

func (s *Store) segmentCount() (count int) {
	for _, log := range s.logs {
		if log != nil {
			count += len(log.Segments())
		}
	}
	return count
}

// findCandidates returns the segments that could be packed, newest first, for those will be read last.
func (s *Store) findCandidates(now int64) []*segmentUsage {
	c := &s.compactor
	usages := make(map[segmentKey]*segmentUsage, len(c.usages))
	var list []*segmentUsage
	for i, log := range s.logs {
		if log == nil || log.Err() != nil {
			continue
		}
		for _, info := range log.Segments() {
			if info.Active || !info.Held || info.Damaged || info.Size < int64(s.opts.ScratchSize)/128 {
				continue
			}
			key := segmentKey{i, info.ID}
			w := cmp.Or(c.usages[key], &segmentUsage{key: key, foundAt: now, busyAt: now})
			w.info = info
			w.liveBefore = w.live
			w.live = 0
			usages[key] = w
			list = append(list, w)
		}
	}
	c.usages = usages
	if len(list) == 0 {
		return nil
	}
	c.scanSize.Store(s.eachChunk(func(_ *Queue, key segmentKey, u index.Usage) {
		if w := usages[key]; w != nil {
			w.live += u.Bytes + int64(u.Totals.Count)*recordOverhead
			if u.Due != 0 && u.Due < now+dueMargin {
				w.busyAt, w.dueAt = now, now
			} else if u.InUse {
				w.busyAt = now
			}
		}
	}))
	for _, w := range list {
		if w.info.Packed && w.triedAt == 0 { // packed before this start
			w.triedAt = max(w.live, w.info.Size)
		}
	}
	slices.Reverse(list)
	return list
}

// eachChunk calls visit under each queue's lock, and returns how many queues and chunks there were.
func (s *Store) eachChunk(visit func(*Queue, segmentKey, index.Usage)) (count int64) {
	for _, q := range s.allQueues() {
		q.Lock()
		for u := range q.Index.Usages {
			visit(q, segmentKey{logIndex(u.First.Lane().Durable()), u.Segment}, u)
			count++
		}
		q.Unlock()
		count++
	}
	return count
}

type queueSpan struct {
	queue *Queue
	span  index.Span
}

// spansIn returns the chunks that lie in some segments.
func (s *Store) spansIn(keys []segmentKey) map[segmentKey][]queueSpan {
	spans := map[segmentKey][]queueSpan{}
	for _, key := range keys {
		spans[key] = nil
	}
	s.eachChunk(func(q *Queue, key segmentKey, u index.Usage) {
		if list, chosen := spans[key]; chosen {
			spans[key] = append(list, queueSpan{q, *u.Span})
		}
	})
	return spans
}

func (s *Store) pack(usages []*segmentUsage) error {
	var keys []segmentKey
	durable := false
	for _, w := range usages {
		keys = append(keys, w.key)
		durable = durable || w.key.log == durableLog
	}
	spans := s.spansIn(keys)
	// Packing leaves out settled messages and all settle records, so a recovery must no longer need either.
	if durable {
		if err := s.checkpoint(false); err != nil {
			return err
		}
	}
	var failure error
	for _, w := range usages {
		if err := s.packSegment(w, spans[w.key]); err == nil || errors.Is(err, segment.ErrNoGain) {
			w.triedAt = w.live
		} else {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

func (s *Store) packSegment(w *segmentUsage, spans []queueSpan) error {
	log := s.logs[w.key.log]
	if len(spans) == 0 || !log.Retain(w.key.id) {
		return nil
	}
	defer log.Release(w.key.id)
	records, err := selectRecords(spans)
	if err != nil {
		return err
	}
	blocks := 0
	write := func() error {
		return log.Pack(w.key.id, records, func() error {
			if s.closing.Load() {
				return segment.ErrClosed
			}
			blocks++
			if blocks%blocksPerPause == 0 {
				s.opts.Throttle()
			}
			return nil
		})
	}
	if w.key.log == durableLog && w.live*2 < s.opts.Reserve { // the rest stays for settlements
		return s.reserve.retryWrite(w.live, write)
	}
	return write()
}

// selectRecords lists the live messages of chunks of one segment, and the enqueue records that lead to them.
func selectRecords(spans []queueSpan) (records segment.Selection, err error) {
	var entries [index.ChunkSize]index.Entry
	for _, qs := range spans {
		clear(entries[:qs.span.Count])
		err := qs.queue.load(&qs.span, entries[:qs.span.Count], func(offset uint32) { records.Vital = append(records.Vital, offset) })
		if err != nil {
			return records, err
		}
		for i, entry := range entries[:qs.span.Count] {
			if qs.span.Live(i) && entry.Offset != 0 {
				records.Keep = append(records.Keep, entry.Offset)
			}
		}
	}
	records.Keep = append(records.Keep, records.Vital...)
	slices.Sort(records.Keep)
	slices.Sort(records.Vital)
	return segment.Selection{Keep: slices.Compact(records.Keep), Vital: slices.Compact(records.Vital)}, nil
}
