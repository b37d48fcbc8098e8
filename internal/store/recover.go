package store

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

// HasData reports whether the durable log has any file. It means something only before Recover.
func (s *Store) HasData() bool { return s.Durable() && len(s.logs[durableLog].Segments()) > 0 }

// Recover rebuilds the queues that have been added, from the checkpoint and the
// log after it. Without an intact checkpoint it replays the whole log, which may
// bring back messages that were settled, and loses none.
func (s *Store) Recover() error {
	if !s.Durable() {
		return nil
	}
	r := s.startRecovery()
	if err := s.logs[durableLog].Recover(r.from, r.synced, r.apply, r.damaged); err != nil {
		return err
	}
	if err := r.finish(); err != nil {
		return err
	}
	return r.save()
}

type recovery struct {
	store        *Store
	from, synced segment.Position
	crashed      bool
	// unusable is why there is no checkpoint to start from, if there is none.
	unusable error
	replayed bool
	queues   map[uint64]*index.Recovery
	packed   map[uint32]bool // has every segment
	entries  [index.ChunkSize]index.Entry
}

func (s *Store) startRecovery() *recovery {
	c := &s.checkpoints
	r := &recovery{store: s, unusable: c.savedErr, packed: map[uint32]bool{}}
	saved := c.saved
	c.saved = checkpoint{}
	if err := r.restore(saved.states); err != nil {
		for _, q := range s.queues {
			q.Index.Purge(func(index.Seq, int) {})
			q.Index = index.Queue{Storage: q.Index.Storage}
		}
		r.unusable = err
		saved = checkpoint{}
		_ = r.restore(nil) // only a state can fail
	}
	if errors.Is(r.unusable, segment.ErrDamaged) {
		r.reportCheckpoint(r.unusable)
	}
	r.from, r.synced, r.crashed = saved.from, saved.synced, !saved.clean
	for _, info := range s.logs[durableLog].Segments() {
		r.packed[info.ID] = info.Packed
		r.crashed = r.crashed || info.ID > saved.from.Segment() // every start begins a segment
	}
	return r
}

func (r *recovery) restore(states map[uint64][]byte) error {
	r.queues = make(map[uint64]*index.Recovery, len(r.store.queues))
	for id, q := range r.store.queues {
		if !q.durable {
			continue
		}
		r.queues[id] = &index.Recovery{Queue: &q.Index}
		if state, ok := states[id]; ok && r.queues[id].State(state) != nil {
			return &segment.Damage{File: checkpointName, Cause: "the state of " + q.owner.String() + " is malformed"}
		}
	}
	return nil
}

func (r *recovery) reportCheckpoint(err error) {
	r.store.reportAlways(Damage{Err: fmt.Errorf("%w; replaying the whole log, so settled messages may come again", err)})
}

// save writes a checkpoint, so that damage is reported at one start only, and
// so that the loss of this run's first segment would be noticed.
func (r *recovery) save() error {
	s := r.store
	if errors.Is(r.unusable, segment.ErrDamaged) {
		if err := s.opts.Dir.Rename(checkpointName, checkpointName+".damaged"); err != nil {
			return err
		}
	}
	s.checkpoints.from = r.from
	err := s.checkpoint(false)
	if segment.IsFull(err) && s.Err() == nil && (r.unusable == nil || r.replayed) {
		s.opts.Logger.Warn("cannot write a checkpoint", "error", err)
		err = nil // only consumers can make room
	}
	s.checkpoints.recovered = err == nil
	return err
}

func (r *recovery) damaged(d *segment.Damage) { r.store.report(Damage{Err: d}) }

func (r *recovery) apply(record segment.Record) {
	r.replayed = true
	if record.Kind == kindMessage || len(record.Payload) < 8 {
		return
	}
	queue := r.queues[le.Uint64(record.Payload)]
	if queue == nil { // deleted, or not durable
		return
	}
	switch b := record.Payload[8:]; record.Kind {
	case kindEnqueue:
		r.enqueue(queue, record)
	case kindSettle:
		for ; len(b) >= settleRunSize; b = b[settleRunSize:] {
			queue.Settled(index.Seq(le.Uint64(b)), uint64(le.Uint32(b[8:])))
		}
	case kindReturn:
		for ; len(b) >= returnSize; b = b[returnSize:] {
			queue.Returned(index.Seq(le.Uint64(b)), le.Uint16(b[8:]), int64(le.Uint64(b[10:])))
		}
	}
}

func (r *recovery) enqueue(queue *index.Recovery, record segment.Record) {
	e, ok := parseEnqueue(record)
	if !ok || !e.first.Lane().Durable() {
		return
	}
	entries, id := r.entries[:e.count], record.At.Segment()
	e.decode(entries)
	skipped := queue.Appended(index.Run{First: e.first, Link: e.link, Entries: entries, Marked: e.columns&isMarked != 0}, id, record.At.Offset())
	if skipped > 0 && r.from != 0 && e.columns&isAfterGap == 0 {
		err := damageAt(r.store.logs[durableLog], record.At, "the record of the messages before these is lost")
		r.store.report(Damage{Queue: r.store.queues[e.queue].owner.String(), Messages: skipped, Err: err})
	}
	if !r.packed[id] {
		return
	}
	// The records that settled these may be gone, and packing has left out their bodies.
	reader := r.store.logs[durableLog].NewReader()
	defer reader.Release()
	for i, entry := range entries {
		if _, err := reader.Read(segment.At(id, entry.Offset)); errors.Is(err, segment.ErrDropped) {
			queue.Settled(e.first+index.Seq(i), 1)
		}
	}
}

func (r *recovery) finish() error {
	if errors.Is(r.unusable, fs.ErrNotExist) && r.replayed { // a checkpoint is written before any record
		r.reportCheckpoint(&segment.Damage{File: checkpointName, Cause: "the file is missing"})
	}
	for _, q := range r.store.queuesByID() {
		if queue := r.queues[q.id]; queue != nil {
			r.dropMissing(q, queue)
			if err := queue.Finish(r.crashed); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropMissing forgets a queue's messages whose segments are missing, and reports them all at once.
func (r *recovery) dropMissing(q *Queue, queue *index.Recovery) {
	var lost []index.Span
	var count uint64
	files := map[uint32]bool{}
	for u := range q.Index.Usages {
		if _, exists := r.packed[u.Segment]; !exists {
			lost = append(lost, *u.Span)
			count += uint64(u.Totals.Count)
			files[u.Segment] = true
		}
	}
	if len(lost) == 0 {
		return
	}
	for _, span := range lost {
		queue.Settled(span.First, uint64(span.Count))
	}
	cause := "the file is missing"
	if len(files) > 1 {
		cause = fmt.Sprintf("the file is missing, and %d more", len(files)-1)
	}
	err := damageAt(r.store.logs[durableLog], segment.At(lost[0].Segment, 0), cause)
	r.store.reportAlways(Damage{Queue: q.owner.String(), Messages: count, Err: err})
}
