package segment

import (
	"errors"
	"math"
)

// errTooLarge is the error for a group that no segment can hold.
var errTooLarge = errors.New("too large for one segment")

const maxGroup = math.MaxInt32

// Appender finishes a group that Append began. On a log that is not scratch,
// no other group can begin until Commit.
type Appender struct {
	log         *Log
	segment     *writable
	base        uint32
	next, limit uint32
}

// Append writes a batch, whose records can be read once it returns, and keeps
// extra bytes of the same segment for records that depend on where they lie.
// It overwrites the batch's bytes. Unless it fails, the caller must Commit.
func (l *Log) Append(b *Batch, extra int) (Appender, error) {
	if b.Len()+extra > maxGroup {
		return Appender{}, errTooLarge
	}
	if l.opts.Scratch {
		return l.appendScratch(b, extra)
	}
	records := b.records()
	hashRecords(records)

	l.mu.Lock()
	l.takeNotes()
	var err error
	if len(records) == 0 { // like a note, it only says something of earlier records
		err = l.makeRoom(extra+markSize, true)
	} else {
		err = l.makeRoom(len(records)+extra+markSize+l.noteReserve(), false)
	}
	if err != nil {
		l.mu.Unlock()
		return Appender{}, err
	}
	a := l.newAppender(len(records), extra)
	placeRecords(records, a.segment.key, a.base)
	if err := l.writeBatch(b); err != nil {
		l.mu.Unlock()
		return Appender{}, err
	}
	return a, nil
}

// appendScratch holds the lock only to reserve space.
func (l *Log) appendScratch(b *Batch, extra int) (Appender, error) {
	l.mu.Lock()
	if err := l.makeRoom(b.Len()+extra, false); err != nil {
		l.mu.Unlock()
		return Appender{}, err
	}
	a := l.newAppender(b.Len(), extra)
	l.end = a.limit
	l.addWriter(a.segment.segmentFile)
	l.mu.Unlock()

	records := a.segment.data[a.base:a.next]
	b.copyTo(records)
	if !a.segment.bare {
		hashRecords(records)
		placeRecords(records, a.segment.key, a.base)
	}
	return a, nil
}

// newAppender needs mu.
func (l *Log) newAppender(size, extra int) Appender {
	return Appender{log: l, segment: l.active, base: l.end, next: l.end + uint32(size), limit: l.end + uint32(size+extra)}
}

// Base returns the position of the batch's first record.
func (a *Appender) Base() Position { return At(a.segment.id, a.base) }

// Add appends one record, from the extra bytes. It can be read once Add returns.
func (a *Appender) Add(kind Kind, payload []byte) Position {
	at := a.next
	a.next += uint32(HeaderSize + len(payload))
	if a.next > a.limit {
		panic("segment: more was added than Append was told")
	}
	if a.log.opts.Scratch {
		appendRecord(a.segment.data[at:at:a.limit], a.segment.key, at, kind, payload)
	} else {
		a.log.addPending(kind, payload)
	}
	return At(a.segment.id, at)
}

// Commit ends the group. It is durable once Synced reaches the position returned.
func (a *Appender) Commit() Position {
	l := a.log
	if l.opts.Scratch {
		l.mu.Lock()
		if l.active == a.segment && l.end == a.limit {
			l.end = a.next
		}
		l.mu.Unlock()
		l.removeWriter(a.segment.segmentFile)
		return 0
	}
	defer l.mu.Unlock()
	return l.endGroup(a.base)
}

// addWriter keeps a scratch segment from being unmapped, packed or reused under an appender.
func (l *Log) addWriter(s *segmentFile) {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	s.holders++
	s.writers++
}

func (l *Log) removeWriter(s *segmentFile) {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	s.writers--
	l.release(s)
}

// LostNotes counts the times that notes were dropped because no segment could be made.
func (l *Log) LostNotes() uint64 { return l.lostNotes.Load() }

// Note queues a record that may wait for the next Append or Sync, and that is
// lost if no segment can be made for it. It lands after every group that has begun.
func (l *Log) Note(kind Kind, payload []byte) {
	l.tailMu.Lock()
	defer l.tailMu.Unlock()
	_, room := l.notes.Add(kind, len(payload))
	copy(room, payload)
	l.dirty.Store(true)
}

// noteReserve is the end of each segment that only notes may use, so that a
// disk too full for a new segment still takes them.
func (l *Log) noteReserve() int { return l.opts.SegmentSize / 64 }

// The methods below need mu.

func (l *Log) takeNotes() {
	l.tailMu.Lock()
	size := l.notes.Len()
	l.tailMu.Unlock()
	if size == 0 {
		return
	}
	err := l.makeRoom(size+markSize, true)
	start := l.end
	l.tailMu.Lock()
	notes := l.notes.records()
	if err == nil {
		hashRecords(notes[:size])
		placeRecords(notes[:size], l.active.key, l.end)
		l.pending = append(l.pending, notes[:size]...)
		l.end += uint32(size)
	}
	if later := copy(notes, notes[size:]); later > 0 {
		l.notes.buf = l.notes.buf[:headroom+later]
	} else {
		l.notes.Reset()
	}
	l.tailMu.Unlock()
	if err == nil {
		l.endGroup(start)
	} else {
		l.lostNotes.Add(1)
	}
}

func (l *Log) endGroup(start uint32) Position {
	l.addMark(kindMark)
	end := At(l.active.id, l.end)
	l.dataEnd.Store(uint64(end))
	l.backlog.Add(int64(l.end - start))
	l.dirty.Store(true)
	return end
}

func (l *Log) addMark(kind Kind, flags ...byte) {
	var payload [sealSize - HeaderSize]byte
	l.marked = l.Synced()
	l.addPending(kind, append(le.AppendUint64(payload[:0], uint64(l.marked)), flags...))
}

func (l *Log) addPending(kind Kind, payload []byte) {
	l.tailMu.Lock()
	l.pending = appendRecord(l.pending, l.active.key, l.end, kind, payload)
	l.tailMu.Unlock()
	l.end += uint32(HeaderSize + len(payload))
}

func (l *Log) writeBatch(b *Batch) error {
	if b.Len() == 0 {
		return nil
	}
	if len(l.pending) > headroom {
		if err := l.writePending(); err != nil {
			return err
		}
	}
	bytes := b.buf[headroom-len(l.pending):]
	copy(bytes, l.pending)
	l.end += uint32(b.Len())
	return l.write(bytes)
}

func (l *Log) writePending() error {
	if len(l.pending) == 0 {
		return nil
	}
	return l.write(l.pending)
}

// write writes the bytes that lie just below end, all that is pending among them.
func (l *Log) write(bytes []byte) error {
	if _, err := l.active.file.WriteAt(bytes, int64(l.end)-int64(len(bytes))); err != nil {
		return l.fail(err)
	}
	l.tailMu.Lock()
	defer l.tailMu.Unlock()
	l.active.readable.Store(l.end)
	l.pending = l.pending[:0]
	if cap(l.pending) > 1<<20 {
		l.pending = nil
	}
	return nil
}
