package store

import (
	"fmt"
	"sync"

	"github.com/leveretmq/leveret/segment"
)

// Damage is a report of bytes that are not what was written.
type Damage struct {
	Queue    string // empty if unknown
	Messages uint64 // known to be lost
	// Err wraps a *segment.Damage, which has the file and the offset.
	Err error
}

// The log gets at most damageLines reports, and one sum of the rest, in each damageInterval milliseconds.
const (
	damageLines    = 10
	damageInterval = 60_000
)

type damageLog struct {
	mu           sync.Mutex
	lines        int
	held         int
	heldMessages uint64
}

func (s *Store) report(d Damage) {
	l := &s.damageLog
	l.mu.Lock()
	l.lines++
	hold := l.lines > damageLines
	if hold {
		l.held++
		l.heldMessages += d.Messages
	}
	l.mu.Unlock()
	if !hold {
		s.reportAlways(d)
	} else if s.opts.Damaged != nil {
		s.opts.Damaged(d)
	}
}

func (s *Store) reportAlways(d Damage) {
	s.opts.Logger.Error("storage is damaged", "queue", d.Queue, "messages_lost", d.Messages, "error", d.Err)
	if s.opts.Damaged != nil {
		s.opts.Damaged(d)
	}
}

func (s *Store) logHeldDamage() {
	l := &s.damageLog
	l.mu.Lock()
	held, messages := l.held, l.heldMessages
	l.lines, l.held, l.heldMessages = 0, 0, 0
	l.mu.Unlock()
	if held > 0 {
		s.opts.Logger.Error("storage has more damage than was logged", "reports", held, "messages_lost", messages)
	}
}

// damageAt describes damage that no checksum has shown.
func damageAt(log *segment.Log, at segment.Position, cause string) *segment.Damage {
	name, ok := log.FileName(at.Segment())
	if !ok {
		name = fmt.Sprintf("segment %010d", at.Segment())
	}
	return &segment.Damage{File: name, At: at, Cause: cause}
}
