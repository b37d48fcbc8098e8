package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/segment"
)

const (
	checkpointName    = "checkpoint"
	checkpointMagic   = "LVRT-CKP"
	checkpointVersion = 1
	checkpointPrefix  = len(checkpointMagic) + 4 + 8 + 1
)

type checkpointer struct {
	mu        sync.Mutex // held while one is written, and guards the rest
	recovered bool
	from      segment.Position
	size      int
}

// checkpoint is a parsed checkpoint file.
type checkpoint struct {
	from   segment.Position // where replay starts
	clean  bool             // written by Close
	states map[uint64][]byte
}

// checkpoint records the queues, and then reclaims the segments that they do not need.
//
// Queues keep running meanwhile, so each state may include some of the log after
// from. Replaying that twice does no harm, and the sync makes sure that it exists.
func (s *Store) checkpoint(clean bool) error {
	c, log := &s.checkpoints, s.logs[durableLog]
	c.mu.Lock()
	defer c.mu.Unlock()
	segments := log.Segments()
	from := log.End()

	b := append(make([]byte, 0, c.size+c.size/8+64), checkpointMagic...)
	b = le.AppendUint64(le.AppendUint32(b, checkpointVersion), uint64(from))
	b = append(b, byte(logIndex(clean)))
	var state []byte
	for _, q := range s.allQueues() {
		q.Lock()
		if q.durable {
			state = q.Index.AppendState(state[:0])
			b = append(binary.AppendUvarint(le.AppendUint64(b, q.id), uint64(len(state))), state...)
		}
		q.Unlock()
	}
	b = le.AppendUint64(b, xxhash.Sum64(b))

	if err := s.Sync(); err != nil {
		return err
	}
	if err := segment.WriteFile(s.opts.Dir, checkpointName, b); err != nil {
		return err
	}
	c.from, c.size = from, len(b)
	for _, info := range segments {
		if !info.Held && !info.Active {
			if err := log.Reclaim(info.ID); err != nil {
				return err
			}
		}
	}
	return nil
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
	c := checkpoint{from: segment.Position(le.Uint64(file[12:])), clean: file[20] != 0, states: map[uint64][]byte{}}
	for b := file[checkpointPrefix:end]; len(b) > 0; {
		size, width := binary.Uvarint(b[min(8, len(b)):])
		if width <= 0 || size > uint64(len(b)-8-width) {
			return damaged("a queue's state is cut short")
		}
		c.states[le.Uint64(b)], b = b[8+width:][:size], b[8+width+int(size):]
	}
	return c, nil
}
