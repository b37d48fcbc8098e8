package bridge

import (
	"bytes"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/segment"
)

const (
	// A relay that holds memoryLimit bytes stops reading its source, until it holds less than memoryResume.
	memoryLimit, memoryResume = 32 << 20, 24 << 20
	// longestUnread is how long it stops for. RabbitMQ cuts off a client that does not read, so the rest of the prefetch then goes to disk.
	longestUnread = time.Second
	// spoolFileSize is where a new file begins, so that the old one's space can be given back.
	spoolFileSize = 256 << 20
)

// spool keeps the contents of a relay's messages: in memory up to a limit, and beyond it in temporary files.
// Nothing in it has to survive a crash, since the source still has those messages.
type spool struct {
	create  func() (segment.File, error)
	diskLow func() bool

	resident int // bytes
	// fullSince is when resident reached memoryLimit, or zero. overdue says that this was longestUnread ago.
	fullSince time.Time
	overdue   bool
	// failed says that a write has, since memory last had room.
	failed bool
	files  map[*spoolFile]struct{}
	last   *spoolFile
}

type spoolFile struct {
	segment.File
	size, messages int
}

// extent is where a message's properties, and then its body, lie in a file.
type extent struct {
	file             *spoolFile
	start, body, end int
}

// measure takes stock for hasRoom and keep, and returns how soon it must be called again. Zero is no limit.
func (s *spool) measure() (wait time.Duration) {
	if s.resident < memoryResume {
		s.fullSince, s.overdue, s.failed = time.Time{}, false, false
	} else if s.resident >= memoryLimit && s.fullSince.IsZero() {
		s.fullSince = time.Now()
	}
	if s.fullSince.IsZero() {
		return 0
	}
	wait = longestUnread - time.Since(s.fullSince)
	s.overdue = wait <= 0
	if s.overdue {
		return longestUnread // a disk alarm may clear
	}
	return wait
}

func (s *spool) hasRoom() bool { return s.fullSince.IsZero() || s.overdue && !s.failed && !s.diskLow() }

// keep takes charge of a new message, until release.
func (s *spool) keep(p *heldMessage) {
	if s.overdue && !s.failed {
		s.failed = s.write(p) != nil // the message then stays in memory, and the source waits
	}
	s.resident += p.size()
}

func (s *spool) write(p *heldMessage) error {
	if s.last == nil || s.last.size >= spoolFileSize {
		file, err := s.create()
		if err != nil {
			return err
		}
		if s.files == nil {
			s.files = map[*spoolFile]struct{}{}
		}
		s.last = &spoolFile{File: file}
		s.files[s.last] = struct{}{}
	}
	f := s.last
	at := &extent{f, f.size, f.size + len(p.Properties), f.size + p.size()}
	if _, err := f.WriteAt(p.Properties, int64(at.start)); err != nil {
		return err
	}
	if _, err := f.WriteAt(p.Body, int64(at.body)); err != nil {
		return err
	}
	f.size = at.end
	f.messages++
	p.spooled, p.Properties, p.Body = at, nil, nil
	return nil
}

// load brings a message into memory, if it is not there.
func (s *spool) load(p *heldMessage) error {
	at := p.spooled
	if at == nil {
		return nil
	}
	data, unmap, err := at.file.Map(at.end, false)
	if err != nil {
		return fmt.Errorf("cannot read a held message back from disk: %w", err)
	}
	p.spooled = nil
	p.Properties = bytes.Clone(data[at.start:at.body])
	p.Body = bytes.Clone(data[at.body:at.end])
	s.resident += p.size()
	at.file.messages--
	if at.file.messages == 0 {
		s.discard(at.file)
	}
	return unmap()
}

// release forgets the contents of a message that is in memory.
func (s *spool) release(p *heldMessage) {
	s.resident -= p.size()
	p.Properties, p.Body = nil, nil
}

func (s *spool) discard(f *spoolFile) {
	_ = f.Close() // nothing in it is needed
	delete(s.files, f)
	if s.last == f {
		s.last = nil
	}
}

func (s *spool) close() {
	for f := range s.files {
		s.discard(f)
	}
}
