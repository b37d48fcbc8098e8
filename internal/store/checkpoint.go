package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/segment"
)

const (
	checkpointName    = "checkpoint"
	checkpointMagic   = "LVRT-CKP"
	checkpointVersion = 1
	checkpointPrefix  = len(checkpointMagic) + 4 + 8 + 8 + 1
)

type checkpointer struct {
	mu        sync.Mutex // held while one is written, and guards the rest
	recovered bool
	from      segment.Position
	size      int
	lostNotes uint64 // the log's count when the last one began
	// What Open found, until Recover takes it.
	saved    checkpoint
	savedErr error
}

// checkpoint is a parsed checkpoint file.
type checkpoint struct {
	from   segment.Position // where replay starts
	synced segment.Position // no state points beyond it
	clean  bool             // written by Close
	states map[uint64][]byte
}

// checkpoint records the queues, and then reclaims the segments that they do not need.
func (s *Store) checkpoint(clean bool) error {
	c, log := &s.checkpoints, s.logs[durableLog]
	c.mu.Lock()
	defer c.mu.Unlock()
	lostNotes := log.LostNotes()
	snap, err := s.snapshot(clean)
	if err != nil {
		return err
	}
	err = s.reserve.retryWrite(int64(len(snap.file)), func() error { return segment.WriteFile(s.opts.Dir, checkpointName, snap.file) })
	if err != nil {
		return err
	}
	c.from, c.size, c.lostNotes = snap.from, len(snap.file), lostNotes
	s.clock.written(snap.clock)
	for _, id := range snap.dead {
		if err := log.Reclaim(id); err != nil {
			return err
		}
	}
	s.refill()
	return nil
}

// snapshot is a checkpoint that has not been written yet.
type snapshot struct {
	file         []byte
	from, synced segment.Position
	clock        Clock
	dead         []uint32 // the segments that it does not need, in order
}

// snapshot needs the checkpointer's lock.
//
// Queues keep running meanwhile, so each state may include some of the log after
// from. Replaying that twice does no harm, and the sync makes sure that it exists.
func (s *Store) snapshot(clean bool) (snap snapshot, err error) {
	log, size := s.logs[durableLog], s.checkpoints.size
	for _, info := range log.Segments() {
		if !info.Held && !info.Active {
			snap.dead = append(snap.dead, info.ID)
		}
	}
	snap.from = log.End()
	b := make([]byte, checkpointPrefix, size+size/8+64)
	snap.clock = s.Clock()
	state := snap.clock.appendState(nil)
	b = appendState(b, clockID, state)
	for _, q := range s.queuesByID() {
		q.Lock()
		if q.durable {
			state = q.Index.AppendState(state[:0])
			b = appendState(b, q.id, state)
		}
		q.Unlock()
	}
	if err := s.Sync(); err != nil {
		return snap, err
	}
	snap.synced = log.Synced()
	prefix := le.AppendUint32(append(b[:0], checkpointMagic...), checkpointVersion)
	le.AppendUint64(le.AppendUint64(prefix, uint64(snap.from)), uint64(snap.synced))
	if clean {
		b[checkpointPrefix-1] = 1
	}
	snap.file = le.AppendUint64(b, xxhash.Sum64(b))
	return snap, nil
}

func appendState(b []byte, id uint64, state []byte) []byte {
	return append(binary.AppendUvarint(le.AppendUint64(b, id), uint64(len(state))), state...)
}

// readCheckpoint leaves it to Recover to deal with a file that is damaged or missing.
func (s *Store) readCheckpoint() error {
	c := &s.checkpoints
	file, err := segment.ReadFile(s.opts.Dir, checkpointName)
	if err == nil {
		c.saved, err = parseCheckpoint(file)
		s.SetClock(parseClock(c.saved.states[clockID]))
	} else if errors.Is(err, segment.ErrDamaged) {
		err = &segment.Damage{File: checkpointName, Cause: "a page cannot be read"}
	}
	if errors.Is(err, segment.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		c.savedErr, err = err, nil
	}
	return err
}

func parseCheckpoint(file []byte) (checkpoint, error) {
	damaged := func(cause string) (checkpoint, error) {
		return checkpoint{}, &segment.Damage{File: checkpointName, Length: len(file), Cause: cause}
	}
	end := len(file) - 8
	if end < len(checkpointMagic)+4 || !bytes.HasPrefix(file, []byte(checkpointMagic)) || le.Uint64(file[end:]) != xxhash.Sum64(file[:end]) {
		return damaged("it fails its checksum")
	}
	if version := le.Uint32(file[8:]); version > checkpointVersion {
		return checkpoint{}, fmt.Errorf("%s has format %d, and this release reads up to %d: %w",
			checkpointName, version, checkpointVersion, segment.ErrNewerFormat)
	}
	if end < checkpointPrefix {
		return damaged("it is cut short")
	}
	c := checkpoint{
		from: segment.Position(le.Uint64(file[12:])), synced: segment.Position(le.Uint64(file[20:])),
		clean: file[28] != 0, states: map[uint64][]byte{},
	}
	for b := file[checkpointPrefix:end]; len(b) > 0; {
		size, width := binary.Uvarint(b[min(8, len(b)):])
		if width <= 0 || size > uint64(len(b)-8-width) {
			return damaged("a queue's state is cut short")
		}
		c.states[le.Uint64(b)] = b[8+width:][:size]
		b = b[8+width+int(size):]
	}
	return c, nil
}
