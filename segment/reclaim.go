package segment

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
)

// maxFree bounds the dead segments that are kept for reuse.
const maxFree = 3

// Info describes a segment.
type Info struct {
	ID     uint32
	Name   string
	Size   int64
	Packed bool
	// Active segments are still being written. Held ones are retained or being read.
	Active, Held bool
	Damaged      bool
	unchecked    bool
}

// Segments describes every segment, oldest first.
func (l *Log) Segments() []Info {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	infos := make([]Info, 0, len(l.files))
	for _, s := range l.sortedFiles() {
		infos = append(infos, Info{
			ID: s.id, Name: s.name, Size: s.size, Packed: s.packed,
			Active: s.active || s.writers > 0, Held: s.holders > 0, Damaged: s.damaged,
			unchecked: s.bare && !s.packed && s.pageSums.Load() == nil,
		})
	}
	return infos
}

// FileName returns the name of a segment's file, if the log has the segment.
func (l *Log) FileName(id uint32) (name string, ok bool) {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	if s := l.files[id]; s != nil {
		return s.name, true
	}
	return "", false
}

func (l *Log) sortedFiles() []*segmentFile {
	return slices.SortedFunc(maps.Values(l.files), func(a, b *segmentFile) int { return cmp.Compare(a.id, b.id) })
}

// Retain keeps a segment until a matching Release. It reports whether the segment exists.
func (l *Log) Retain(id uint32) bool {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	s := l.files[id]
	if s != nil {
		s.holders++
	}
	return s != nil
}

// Release undoes a Retain. A scratch segment that nobody holds is reclaimed at
// once; any other waits for Reclaim.
func (l *Log) Release(id uint32) {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	if s := l.files[id]; s != nil {
		l.release(s)
	}
}

// release needs filesMu.
func (l *Log) release(s *segmentFile) {
	s.holders--
	if s.holders == 0 && !s.active && l.opts.Scratch && !l.recycle(s) {
		l.background(func() { _ = l.destroy(s) }) // a scratch file left behind goes at the next start
	}
}

// recycle needs filesMu. It forgets a dead segment, and reports whether its file was kept for reuse.
func (l *Log) recycle(s *segmentFile) bool {
	delete(l.files, s.id)
	if s.packed || s.damaged || s.size != int64(l.opts.SegmentSize) || s.size != s.capacity || len(l.free) >= maxFree {
		return false
	}
	s.used = true
	l.free = append(l.free, s)
	return true
}

// Reclaim deletes or reuses a segment, unless it is active or held. The caller
// must first have made durable that none of its records is needed.
func (l *Log) Reclaim(id uint32) error {
	l.filesMu.Lock()
	s := l.files[id]
	keep := s == nil || s.active || s.holders > 0 || (s.damaged && !s.copyKept) || l.recycle(s)
	l.filesMu.Unlock()
	if keep {
		return nil
	}
	return l.destroy(s)
}

func (l *Log) hasFree() bool {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	return len(l.free) > 0
}

func (l *Log) takeFree(size int64) *segmentFile {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	last := len(l.free) - 1 // the likeliest to be in the processor's cache
	if last < 0 || l.free[last].size != size {
		return nil
	}
	s := l.free[last]
	l.free = l.free[:last]
	return s
}

// DropFree deletes the dead files that were kept for reuse, and reports whether there were any.
func (l *Log) DropFree() (dropped bool, err error) {
	l.filesMu.Lock()
	free := l.free
	l.free = nil
	l.filesMu.Unlock()
	for _, s := range free {
		err = errors.Join(err, l.destroy(s))
	}
	return len(free) > 0, err
}

// destroy deletes a segment that nobody can reach any more.
func (l *Log) destroy(s *segmentFile) error {
	var err error
	if s.view != nil {
		err = s.view.unmap()
		s.view = nil
	}
	if removed := l.opts.Dir.Remove(s.name); !errors.Is(removed, fs.ErrNotExist) {
		err = errors.Join(err, removed)
	}
	return err
}

// Trim gives back the mappings, cached blocks and reusable files that have not
// been used since the last call, and keeps a copy of each newly damaged file. It also gives checksums to bare segments that have lasted.
func (l *Log) Trim() error {
	err := l.sumBareSegments()
	var idle, damaged []*segmentFile
	l.filesMu.Lock()
	for _, s := range l.sortedFiles() {
		if !s.used && !s.active && s.writers == 0 && s.view != nil && s.view.holders == 1 {
			l.releaseView(s.view)
			s.view = nil
		}
		s.used = false
		if s.damaged && !s.copyKept && !l.opts.Scratch {
			s.holders++
			damaged = append(damaged, s)
		}
	}
	l.free = slices.DeleteFunc(l.free, func(s *segmentFile) bool {
		s.used = !s.used
		if s.used {
			idle = append(idle, s)
		}
		return s.used
	})
	l.filesMu.Unlock()
	l.blocks.trim()
	for _, s := range idle {
		err = errors.Join(err, l.destroy(s))
	}
	for _, s := range damaged {
		err = errors.Join(err, l.keepDamagedCopy(s))
		l.Release(s.id)
	}
	return err
}

// keepDamagedCopy copies a damaged file, which the caller holds, to a name that the log never deletes.
func (l *Log) keepDamagedCopy(s *segmentFile) error {
	err := l.copyFile(s, l.opts.Dir, damagedSuffix, 0)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	s.copyKept = err == nil
	return err
}
