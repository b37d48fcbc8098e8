package segment

import (
	"errors"
	"math"
	"strings"
)

// Replay gives visit the records of every whole group from a position on, and
// changes nothing. The log is known to be synced up to synced. A torn tail ends
// the replay quietly; damage below a sync point goes to damaged and is stepped
// over. From position zero, absent segments count as reclaimed.
func (l *Log) Replay(from, synced Position, visit func(Record), damaged func(*Damage)) error {
	_, err := l.replay(from, synced, visit, damaged)
	return err
}

// Recover is Replay, after which it trims the torn tail and readies the log for appending.
func (l *Log) Recover(from, synced Position, visit func(Record), damaged func(*Damage)) error {
	r, err := l.replay(from, synced, visit, damaged)
	if err != nil {
		return err
	}
	if err := l.trimTail(r); err != nil {
		return err
	}
	l.nextID = r.lastID() + 1
	l.synced.Store(uint64(At(l.nextID, fileHeaderSize)))
	return l.roll(fileHeaderSize+markSize+sealSize, true)
}

type replay struct {
	log     *Log
	visit   func(Record)
	damaged func(*Damage)

	synced   Position
	searched bool     // synced takes in every later mark
	group    []Record // since the last mark
	end      Position // of the last whole group
	torn     bool
	wantNext bool
	missed   uint32 // the last segment that was found missing
	scanned  []scannedFile
}

type scannedFile struct {
	*segmentFile
	end uint32 // of its last whole group
}

// lastID counts missing segments too, for an index may still point into them.
func (r *replay) lastID() uint32 { return max(r.end.Segment(), r.synced.Segment(), r.missed) }

func (l *Log) replay(from, synced Position, visit func(Record), damaged func(*Damage)) (*replay, error) {
	r := &replay{log: l, visit: visit, damaged: damaged, synced: max(from, synced), wantNext: from != 0}
	expected := from.Segment()
	for _, s := range l.sortedFiles() {
		if s.badHeader {
			damaged(l.damage(s, At(s.id, 0), fileHeaderSize, "the file header is wrong"))
		}
		if s.id < from.Segment() {
			continue
		}
		if from != 0 && s.id != expected {
			r.missing(expected, s.id-1)
		}
		start := max(from, At(s.id, fileHeaderSize))
		if err := r.segment(s, start); err != nil || r.torn {
			return r, err
		}
		expected = s.id + 1
	}
	if r.wantNext || expected <= r.synced.Segment() && from != 0 {
		r.missing(expected, max(expected, r.synced.Segment()))
	}
	return r, nil
}

func (r *replay) missing(first, last uint32) {
	d := missingFile(first)
	r.missed = last
	if last > first {
		d.Cause = "the files from it to " + missingFile(last).File + " are missing"
	}
	r.damaged(d)
}

func (r *replay) segment(s *segmentFile, start Position) error {
	reader := r.log.NewReader()
	defer reader.Release()
	if err := reader.enter(s.id); err != nil {
		return err
	}
	r.end = start
	r.wantNext = false
	if s.finished() {
		r.synced = max(r.synced, At(s.id, math.MaxUint32))
	}
	var failure error
	reader.scan(start.Offset(), math.MaxUint32, r.record, func(at Position, length int) bool {
		if at >= r.synced && !r.searched {
			failure = r.search(at + Position(length))
		}
		r.torn = at >= r.synced
		if !r.torn {
			r.damaged(r.log.damage(s, at, length, "these bytes were synced and hold no sound record"))
		}
		return !r.torn && failure == nil
	})
	r.release(r.synced) // a group whose mark is damaged
	r.scanned = append(r.scanned, scannedFile{s, r.end.Offset()})
	return failure
}

func (r *replay) record(record Record) bool {
	if record.Kind >= FirstKind {
		r.group = append(r.group, record)
		if record.At < r.synced {
			r.release(r.synced)
		}
	} else if r.mark(record) {
		r.release(record.At)
		r.end = record.end()
		r.wantNext = record.Kind == kindSeal && len(record.Payload) > 8 && record.Payload[8] == sealContinued
	}
	return true
}

// mark reports whether a record ends a group, and takes in its sync point if so.
func (r *replay) mark(record Record) bool {
	if (record.Kind != kindMark && record.Kind != kindSeal) || len(record.Payload) < 8 {
		return false
	}
	r.synced = max(r.synced, min(Position(le.Uint64(record.Payload)), record.At))
	return true
}

// release hands over the gathered records that lie below a position, and forgets the rest.
func (r *replay) release(below Position) {
	for _, record := range r.group {
		if record.At < below {
			r.visit(record)
			r.end = max(r.end, record.end())
		}
	}
	r.group = r.group[:0]
}

// search raises synced to the highest sync point that any mark from a position on has recorded.
func (r *replay) search(from Position) error {
	r.searched = true
	reader := r.log.NewReader()
	defer reader.Release()
	for _, s := range r.log.sortedFiles() {
		if s.id < from.Segment() {
			continue
		}
		if s.finished() {
			r.synced = max(r.synced, At(s.id, math.MaxUint32))
			continue
		}
		if err := reader.enter(s.id); err != nil {
			return err
		}
		reader.scan(max(from, At(s.id, 0)).Offset(), math.MaxUint32, func(record Record) bool {
			r.mark(record)
			return true
		}, func(Position, int) bool { return true })
	}
	return nil
}

// trimTail removes what lies beyond the replayed groups, and makes those durable:
// after a mere kill they may be only in the page cache, and from now on we rely on them.
func (l *Log) trimTail(r *replay) error {
	for _, s := range l.sortedFiles() {
		if s.id > r.lastID() {
			delete(l.files, s.id)
			if err := l.destroy(s); err != nil {
				return err
			}
		}
	}
	if err := l.removeLeftovers(); err != nil {
		return err
	}
	for _, s := range r.scanned {
		if from := max(r.synced, At(s.id, fileHeaderSize)); from < At(s.id, s.end) && l.syncs() {
			if err := l.rewrite(s.segmentFile, from.Offset(), s.end); err != nil {
				return err
			}
		}
	}
	if !r.torn {
		return nil
	}
	s := r.scanned[len(r.scanned)-1].segmentFile
	l.releaseView(s.view)
	s.view = nil
	return l.seal(s, max(r.end, r.synced).Offset(), r.synced)
}

// rewrite writes bytes again and syncs them. A sync alone would skip
// the pages that an earlier, failed one has marked as clean.
func (l *Log) rewrite(s *segmentFile, from, to uint32) error {
	f, err := l.opts.Dir.Open(s.name)
	if err != nil {
		return err
	}
	if err = writeMapped(f, s.view.data[:min(int(to), len(s.view.data))], int(from)); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// removeLeftovers removes unfinished files, and the originals of packed ones.
func (l *Log) removeLeftovers() error {
	// After a mere kill, the packed file's name may not be durable yet.
	if err := l.syncDir(); err != nil {
		return err
	}
	names, err := l.opts.Dir.List()
	if err != nil {
		return err
	}
	for _, name := range names {
		s, ok := parseFileName(strings.TrimSuffix(name, TempSuffix))
		if ok && (l.files[s.id] == nil || l.files[s.id].name != name) {
			if err := l.opts.Dir.Remove(name); err != nil {
				return err
			}
		}
	}
	return nil
}
