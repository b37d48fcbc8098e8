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
// log after it. Without a sound checkpoint it replays the whole log, which may
// bring back messages that were settled, and loses none.
func (s *Store) Recover() error {
	if !s.Durable() {
		return nil
	}
	log := s.logs[durableLog]
	r, err := s.startRecovery()
	if err != nil {
		return err
	}
	if err := log.Recover(r.from, r.apply, r.damaged); err != nil {
		return err
	}
	if r.badCheckpoint {
		if err := s.opts.Dir.Rename(checkpointName, checkpointName+".damaged"); err != nil {
			return err
		}
	}
	if err := r.finish(); err != nil {
		return err
	}
	s.checkpoints.recovered, s.checkpoints.from = true, r.from
	return nil
}

type recovery struct {
	store         *Store
	from          segment.Position
	crashed       bool
	badCheckpoint bool
	queues        map[uint64]*index.Recovery
	packed        map[uint32]bool
	entries       [index.ChunkSize]index.Entry
}

func (s *Store) startRecovery() (*recovery, error) {
	r := &recovery{store: s, queues: make(map[uint64]*index.Recovery, len(s.queues)), packed: map[uint32]bool{}}
	var saved checkpoint
	file, err := segment.ReadFile(s.opts.Dir, checkpointName)
	if err == nil {
		saved, err = parseCheckpoint(file)
	}
	if r.badCheckpoint = errors.Is(err, segment.ErrDamaged); r.badCheckpoint {
		s.report(Damage{Err: fmt.Errorf("%w; replaying the whole log, so settled messages may come again", err)})
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	r.from, r.crashed = saved.from, !saved.clean
	for _, info := range s.logs[durableLog].Segments() {
		r.packed[info.ID] = info.Packed
		r.crashed = r.crashed || info.ID > saved.from.Segment() // every start begins a segment
	}
	for id, q := range s.queues {
		r.queues[id] = &index.Recovery{Queue: &q.Index}
		if state, ok := saved.states[id]; ok {
			if err := r.queues[id].State(state); err != nil {
				return nil, fmt.Errorf("%s: %s: %w (remove the file to replay the whole log)", checkpointName, q.owner, err)
			}
		}
	}
	return r, nil
}

func (r *recovery) damaged(d *segment.Damage) { r.store.report(Damage{Err: d}) }

func (r *recovery) apply(record segment.Record) {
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
	skipped := queue.Appended(index.Run{First: e.first, Link: e.link, Entries: entries}, id, record.At.Offset())
	if skipped > 0 && r.from != 0 {
		r.store.report(Damage{Queue: r.store.queues[e.queue].owner.String(), Messages: skipped, Err: &segment.Damage{
			File: fmt.Sprintf("segment %010d", id), At: record.At, Cause: "the record of the messages before these is lost",
		}})
	}
	if !r.packed[id] {
		return
	}
	reader := r.store.logs[durableLog].NewReader()
	defer reader.Release()
	for i, entry := range entries {
		if _, err := reader.Read(segment.At(id, entry.Offset)); errors.Is(err, segment.ErrDropped) {
			queue.Settled(e.first+index.Seq(i), 1)
		}
	}
}

func (r *recovery) finish() error {
	for _, queue := range r.queues {
		if err := queue.Finish(r.crashed); err != nil {
			return err
		}
	}
	return nil
}
