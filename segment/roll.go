package segment

import (
	"errors"
	"math"
)

// writable is a segment that is open for appending.
type writable struct {
	*segmentFile
	file File
	data []byte

	reused, heldAtTrim bool
}

// Whether a seal's segment has a successor, so that recovery can miss it.
const (
	sealContinued = 0
	sealFinal     = 1
)

// makeRoom needs mu. It leaves size bytes free in the active segment, and room for a seal.
// What is urgent may spend the space that is held in reserve.
func (l *Log) makeRoom(size int, urgent bool) error {
	if err := l.Err(); err != nil {
		return err
	}
	size += sealSize
	if l.active == nil || int(l.end)+size > len(l.active.data) {
		if err := l.roll(fileHeaderSize+size, urgent); err != nil {
			return err
		}
		l.chooseBare()
	}
	if nearlyFull := int(l.end)+size > len(l.active.data)/4*3; nearlyFull != l.nearlyFull.Load() {
		l.nearlyFull.Store(nearlyFull)
	}
	if !l.spareAsked && int(l.end)+size > len(l.active.data)/3 {
		l.spareAsked = true
		if !l.opts.Scratch || !l.hasFree() {
			l.spareLate.Store(true)
			l.background(l.prepareSpare)
		}
	}
	return nil
}

// Roll begins a new segment, so that the present one can be reclaimed.
func (l *Log) Roll() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return err
	}
	return l.roll(fileHeaderSize+sealSize, false)
}

func (l *Log) roll(size int, urgent bool) error {
	next, err := l.takeSpare(size, urgent)
	if err != nil {
		return err
	}
	last := l.active
	if last != nil && !l.opts.Scratch {
		l.addMark(kindSeal, sealContinued)
		if err := l.writePending(); err != nil {
			return errors.Join(err, next.file.Close(), next.view.unmap())
		}
		l.filled = append(l.filled, last)
	}
	l.filesMu.Lock()
	next.active = true
	l.files[next.id] = next.segmentFile
	l.filesMu.Unlock()
	l.active = next
	l.end = fileHeaderSize
	l.spareAsked = false
	if last != nil && l.opts.Scratch {
		l.retire(last)
	}
	return nil
}

// retire ends the writing of a segment, after which it can be packed or reclaimed.
func (l *Log) retire(w *writable) {
	_ = w.file.Close() // what it holds is synced, or need not be
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	w.active = false
	w.holders++
	l.release(w.segmentFile)
}

// prepareSpare keeps file creation away from appenders. If it fails, takeSpare tries again and reports.
func (l *Log) prepareSpare() {
	l.spareMu.Lock()
	defer l.spareMu.Unlock()
	if l.spare == nil && l.Err() == nil {
		l.spare, _ = l.newSegment(l.opts.SegmentSize)
	}
	l.spareLate.Store(false)
}

// AlmostFull reports whether Append may soon have to wait for the disk to make the next segment.
func (l *Log) AlmostFull() bool { return l.nearlyFull.Load() && l.spareLate.Load() }

// AwaitRoom blocks while the log is AlmostFull.
func (l *Log) AwaitRoom() {
	if l.AlmostFull() {
		l.prepareSpare()
	}
}

func (l *Log) takeSpare(size int, urgent bool) (w *writable, err error) {
	l.spareMu.Lock()
	defer l.spareMu.Unlock()
	w, l.spare = l.spare, nil
	if w != nil && len(w.data) < size {
		if err := errors.Join(w.file.Close(), l.destroy(w.segmentFile)); err != nil {
			return nil, l.fail(err) // a second file with this id would confuse recovery
		}
		w = nil
	}
	if w == nil {
		w, err = l.newSegment(max(size, l.opts.SegmentSize))
	}
	if urgent && IsFull(err) && l.Err() == nil {
		size += l.noteReserve() // too small for anything that is not urgent
		err = l.opts.WithReserve(int64(size), func() (err error) {
			w, err = l.newSegment(size)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	l.nextID++
	return w, nil
}

// newSegment needs spareMu. It reuses a dead file if it can, whose pages are
// cached and whose blocks need no metadata write at each sync.
func (l *Log) newSegment(size int) (*writable, error) {
	if l.nextID == 0 || l.nextID == math.MaxUint32 {
		return nil, ErrNoIDs
	}
	s := newSegmentFile(l.nextID, l.opts.Salt())
	s.size, s.capacity = int64(size), int64(size)
	name := fileName(s.id, s.salt, plainSuffix)
	w := &writable{segmentFile: s}
	var err error
	if old := l.takeFree(s.size); old != nil {
		s.name, s.view = old.name, old.view
		if l.opts.Scratch && s.view != nil && !s.view.writable { // Trim unmapped it, and a reader mapped it again
			_ = s.view.unmap()
			s.view = nil
		}
		w.reused = true
		w.file = nopFile
		if !l.opts.Scratch || s.view == nil {
			w.file, err = l.opts.Dir.Open(s.name)
		}
	} else {
		s.name = name + TempSuffix
		w.file, err = l.createFile(s.name, s.size)
	}
	if err == nil {
		if err = l.install(w, name); err != nil {
			_ = w.file.Close()
		}
	}
	if err != nil {
		if cleanup := l.destroy(s); cleanup != nil && s.name == name {
			return nil, l.fail(errors.Join(err, cleanup))
		}
		return nil, err
	}
	return w, nil
}

func (l *Log) createFile(name string, size int64) (File, error) {
	f, err := l.opts.Dir.Create(name)
	if err != nil {
		return nil, err
	}
	if err = f.Allocate(size); err == nil {
		_, err = f.WriteAt(fileHeader(plainMagic, uint32(size)), 0)
	}
	if err == nil && l.syncs() {
		err = f.Sync()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// install maps a new segment and gives it its name, which must be durable before any record in it is.
func (l *Log) install(w *writable, name string) error {
	if w.view == nil {
		data, unmap, err := w.file.Map(int(w.size), l.opts.Scratch)
		if err != nil {
			return err
		}
		w.view = &view{data: data, unmap: unmap, writable: l.opts.Scratch, holders: 1}
	}
	w.data = w.view.data
	if l.opts.Scratch {
		w.readable.Store(uint32(w.size))
		return nil // nothing reads a scratch file's name
	}
	w.readable.Store(fileHeaderSize)
	if err := l.opts.Dir.Rename(w.name, name); err != nil {
		return err
	}
	w.name = name
	return l.syncDir()
}

func (l *Log) syncs() bool { return !l.opts.Scratch && !l.opts.NoSync }

func (l *Log) syncDir() error {
	if !l.syncs() {
		return nil
	}
	if err := l.opts.Dir.Sync(); err != nil {
		return l.fail(err)
	}
	return nil
}

// nopFile stands for the file of a reused scratch segment, which is reached only through its map.
var nopFile File = closedFile{}

type closedFile struct{ File }

func (closedFile) Close() error { return nil }

// seal ends a segment for good at offset, and gives back the rest of its space.
func (l *Log) seal(s *segmentFile, offset uint32, synced Position) error {
	f, err := l.opts.Dir.Open(s.name)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(appendSeal(nil, s.key, offset, synced), int64(offset))
	if err == nil && l.syncs() {
		err = f.Sync() // before the file shrinks: see finished
	}
	if end := int64(offset) + sealSize; err == nil && !s.damaged {
		s.size = end
		err = f.Truncate(end)
	}
	s.readable.Store(uint32(s.size))
	return errors.Join(err, f.Close())
}
