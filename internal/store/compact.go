package store

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

const (
	// A segment is cold once nothing has used it for coldAfter milliseconds, and no deadline in it is nearer than dueMargin.
	coldAfter = 10_000
	dueMargin = 60_000
	// recordOverhead guesses what a message takes beyond its body.
	recordOverhead = 64
	// blocksPerRest and rest hold compaction to about a quarter of a core.
	blocksPerRest = 4
)

func rest() { time.Sleep(time.Millisecond) }

type segmentKey struct {
	log int
	id  uint32
}

// watch is what the compactor knows of one sealed segment.
type watch struct {
	key              segmentKey
	info             segment.Info
	live, liveBefore int64 // estimated bytes, in this survey and the one before
	busyAt           int64
	triedAt          int64 // live when it was last packed, or found not worth packing
}

// compactor packs segments that are sparse or cold. Only the compaction chore touches watches.
type compactor struct {
	watches map[segmentKey]*watch
	surveys atomic.Int64 // queues and chunks in the last survey
}

// interval keeps surveys a small share of a core however many queues there are.
func (c *compactor) interval() int64 { return 100 + c.surveys.Load()/100 }

func (s *Store) compact(now int64) {
	var sparse []*watch
	var cold *watch
	for _, w := range s.survey(now) {
		// A segment that is emptying by itself is left to do so.
		steady := w.live > 0 && w.live*10 >= w.liveBefore*9 && w.liveBefore > 0
		switch {
		case !steady || (w.triedAt > 0 && w.live*2 > w.triedAt):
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
		return
	}
	if err := s.pack(sparse[:min(len(sparse), 64)]); err != nil && !s.closing.Load() {
		s.opts.Logger.Warn("cannot compact a segment", "error", err)
	}
}

// survey returns the segments that could be packed, newest first, for those will be read last.
func (s *Store) survey(now int64) []*watch {
	c := &s.compactor
	watches := make(map[segmentKey]*watch, len(c.watches))
	var list []*watch
	for i, log := range s.logs {
		if log == nil || log.Err() != nil {
			continue
		}
		for _, info := range log.Segments() {
			if info.Active || !info.Held || info.Damaged || info.Size < int64(s.opts.ScratchSize)/128 {
				continue
			}
			key := segmentKey{i, info.ID}
			w := cmp.Or(c.watches[key], &watch{key: key, busyAt: now})
			w.info, w.liveBefore, w.live = info, w.live, 0
			watches[key], list = w, append(list, w)
		}
	}
	if c.watches = watches; len(list) == 0 {
		return nil
	}
	c.surveys.Store(s.eachChunk(func(_ *Queue, key segmentKey, u index.Usage) {
		if w := watches[key]; w != nil {
			w.live += u.Bytes + int64(u.Totals.Count)*recordOverhead
			if u.InUse || (u.Due != 0 && u.Due < now+dueMargin) {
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

func (s *Store) pack(watches []*watch) error {
	spans := map[segmentKey][]queueSpan{}
	for _, w := range watches {
		spans[w.key] = nil
	}
	s.eachChunk(func(q *Queue, key segmentKey, u index.Usage) {
		if list, chosen := spans[key]; chosen {
			spans[key] = append(list, queueSpan{q, *u.Span})
		}
	})
	// What is left out must stay settled after a crash, and a dead letter's copy must exist.
	if err := s.Sync(); err != nil {
		return err
	}
	var failure error
	for _, w := range watches {
		w.triedAt = w.live
		err := s.packSegment(w.key, spans[w.key])
		if err != nil && !errors.Is(err, segment.ErrNoGain) {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

func (s *Store) packSegment(key segmentKey, spans []queueSpan) error {
	log := s.logs[key.log]
	if len(spans) == 0 || !log.Retain(key.id) {
		return nil
	}
	defer log.Release(key.id)
	var keep []uint32
	var entries [index.ChunkSize]index.Entry
	for _, qs := range spans {
		err := qs.queue.load(&qs.span, entries[:qs.span.Count], func(offset uint32) { keep = append(keep, offset) })
		if err != nil {
			return err
		}
		for i, entry := range entries[:qs.span.Count] {
			if qs.span.Live(i) {
				keep = append(keep, entry.Offset)
			}
		}
	}
	slices.Sort(keep)
	blocks := 0
	return log.Pack(key.id, slices.Compact(keep), func() error {
		if s.closing.Load() {
			return segment.ErrClosed
		}
		if blocks++; blocks%blocksPerRest == 0 {
			s.opts.Rest()
		}
		return nil
	})
}
