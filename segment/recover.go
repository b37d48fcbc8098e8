package segment

import (
	"errors"
	"fmt"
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
func (l *Log) Recover(from Position, visit func(Record), damaged func(*Damage)) error {
	r, err := l.replay(from, from, visit, damaged)
	if err != nil {
		return err
	}
	if err := l.trimTail(r); err != nil {
		return err
	}
	l.nextID = max(r.end.Segment(), r.synced.Segment()) + 1
	l.synced.Store(uint64(At(l.nextID, fileHeaderSize)))
	return l.roll(0)
}

type replay struct {
	log     *Log
	visit   func(Record)
	damaged func(*Damage)

	synced   Position
	searched bool     // synced takes in every later mark
	group    []Record // since the last mark
	end      Position // of the last whole group
	sealed   bool
	torn     bool
	wantNext bool
	scanned  []*segmentFile
}

func (l *Log) replay(from, synced Position, visit func(Record), damaged func(*Damage)) (*replay, error) {
	r := &replay{log: l, visit: visit, damaged: damaged, synced: synced, wantNext: from != 0}
	expected := from.Segment()
	for _, s := range l.sortedFiles() {
		if s.id < from.Segment() {
			continue
		}
		if from != 0 && s.id != expected {
			r.missing(expected)
		}
		start := max(from, At(s.id, fileHeaderSize))
		if err := r.segment(s, start); err != nil || r.torn {
			return r, err
		}
		expected = s.id + 1
	}
	if r.wantNext {
		r.missing(expected)
	}
	return r, nil
}

func (r *replay) missing(id uint32) {
	r.damaged(&Damage{File: fmt.Sprintf("segment %010d", id), At: At(id, 0), Cause: "the file is missing"})
}

func (r *replay) segment(s *segmentFile, start Position) error {
	reader := r.log.NewReader()
	defer reader.Release()
	if err := reader.enter(s.id); err != nil {
		return err
	}
	var damage *Damage
	if err := s.checkFileHeader(reader.view.data); errors.As(err, &damage) {
		r.damaged(r.log.damage(s, damage.At, damage.Length, damage.Cause))
	} else if err != nil {
		return err
	}
	r.scanned = append(r.scanned, s)
	r.end, r.sealed, r.wantNext = start, s.packed, false
	if s.packed { // only what is synced is ever packed
		r.synced = max(r.synced, At(s.id, math.MaxUint32))
	}
	var failure error
	err := reader.scan(start.Offset(), math.MaxUint32, r.record, func(at Position, length int) bool {
		if at >= r.synced && !r.searched {
			failure = r.search(at + Position(length))
		}
		if r.torn = at >= r.synced; !r.torn {
			r.damaged(r.log.damage(s, at, length, "these bytes were synced and hold no sound record"))
		}
		return !r.torn && failure == nil
	})
	r.release(r.synced) // a group whose mark is damaged
	return errors.Join(err, failure)
}

func (r *replay) record(record Record) bool {
	if record.Kind >= FirstKind {
		r.group = append(r.group, record)
	} else if record.Kind == kindMark || record.Kind == kindSeal {
		r.release(record.At)
		r.end, r.sealed = record.end(), record.Kind == kindSeal
		r.wantNext = r.sealed && len(record.Payload) > 8 && record.Payload[8] == sealContinued
	}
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
		if s.packed {
			r.synced = max(r.synced, At(s.id, math.MaxUint32))
			continue
		}
		err := reader.enter(s.id)
		if err != nil {
			return err
		}
		if err = s.checkFileHeader(reader.view.data); errors.Is(err, ErrNewerFormat) {
			return err
		}
		err = reader.scan(max(from, At(s.id, 0)).Offset(), math.MaxUint32, func(record Record) bool {
			if (record.Kind == kindMark || record.Kind == kindSeal) && len(record.Payload) >= 8 {
				r.synced = max(r.synced, Position(le.Uint64(record.Payload)))
			}
			return true
		}, func(Position, int) bool { return true })
		if err != nil {
			return err
		}
	}
	return nil
}

// trimTail removes what lies beyond the replayed groups, and syncs those: after
// a mere kill they may be only in the page cache, and from now on we rely on them.
func (l *Log) trimTail(r *replay) error {
	last := max(r.end.Segment(), r.synced.Segment())
	for _, s := range l.sortedFiles() {
		if s.id > last {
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
		var err error
		if end := max(r.end, min(r.synced, At(s.id, uint32(s.size)))); r.torn && s.id == end.Segment() {
			l.releaseView(s.view)
			s.view = nil
			err = l.seal(s, end.Offset(), r.synced)
		} else if l.syncs() {
			err = l.syncClosed(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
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

func (l *Log) syncClosed(s *segmentFile) error {
	f, err := l.opts.Dir.Open(s.name)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
