package segment

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

const (
	formatVersion  = 1
	fileHeaderSize = 24
	// Every format begins with a magic number, a version and a check of those two.
	versionedSize = 16

	plainMagic  = "LVRT-SEG"
	packedMagic = "LVRT-PAK"

	plainSuffix   = ".seg"
	packedSuffix  = ".pack"
	damagedSuffix = ".damaged"
)

// segmentFile is one segment. The fields from name on are guarded by Log.filesMu.
type segmentFile struct {
	id   uint32
	salt uint64
	key  uint64 // the id and the salt, for checksums
	// capacity is the size that a plain file was made with, or zero if its header is damaged.
	capacity  int64
	badHeader bool
	// bare says that the records of its batches have no checks, so that Scan takes them for damage. It is only for scratch.
	bare     bool
	pageSums atomic.Pointer[[]uint32]
	// readable is how many bytes of the file may be read through the map.
	readable atomic.Uint32
	// mapMu keeps the file from being replaced while it is being mapped, or mapped twice.
	mapMu sync.Mutex

	name     string
	size     int64
	holders  int // Retain calls, readers and appenders
	writers  int // appenders
	view     *view
	active   bool // it is being appended to, or is not yet synced
	packed   bool
	used     bool // it was read since the last Trim
	damaged  bool
	copyKept bool // a copy of the damaged file has been kept
}

// view is a mapping. It is unmapped when its segment and every reader have let go.
type view struct {
	data     []byte
	unmap    func() error
	writable bool
	holders  int
	packed   *packedView
}

// The salt is in the name, so that recycling a file is one rename and no damage to its bytes can lose the salt.
func fileName(id uint32, salt uint64, suffix string) string {
	return fmt.Sprintf("%010d-%016x%s", id, salt, suffix)
}

func newSegmentFile(id uint32, salt uint64) *segmentFile {
	return &segmentFile{id: id, salt: salt, key: salt ^ uint64(id)*0x9e3779b97f4a7c15}
}

func parseFileName(name string) (s *segmentFile, ok bool) {
	var id uint32
	var salt uint64
	var suffix string
	if _, err := fmt.Sscanf(name, "%10d-%16x%s", &id, &salt, &suffix); err != nil {
		return nil, false
	}
	s = newSegmentFile(id, salt)
	s.name, s.packed = name, suffix == packedSuffix
	return s, (s.packed || suffix == plainSuffix) && id != 0 && name == fileName(id, salt, suffix)
}

func fileHeader(magic string, capacity uint32) []byte {
	header := le.AppendUint32([]byte(magic), formatVersion)
	header = le.AppendUint32(header, uint32(xxhash.Sum64(header)))
	return le.AppendUint32(le.AppendUint32(header, capacity), ^capacity)
}

// inspect takes the size and the header of an existing file. It tells a later
// release's file, which is an error, from one whose header is damaged.
func (s *segmentFile) inspect(dir FS) error {
	data, unmap, err := mapFile(dir, s.name)
	if err != nil {
		return err
	}
	var header [fileHeaderSize]byte
	_ = catchFault(func() { copy(header[:], data) }) // a fault leaves a header that is wrong
	s.size = int64(len(data))
	s.readable.Store(uint32(len(data)))
	magic, version, capacity := plainMagic, le.Uint32(header[8:]), le.Uint32(header[versionedSize:])
	if s.packed {
		magic = packedMagic
	}
	if version > formatVersion && le.Uint32(header[12:]) == uint32(xxhash.Sum64(header[:12])) {
		err = fmt.Errorf("%s has format %d, and this release reads up to %d: %w", s.name, version, formatVersion, ErrNewerFormat)
	} else {
		s.badHeader = !bytes.Equal(header[:], fileHeader(magic, capacity))
		if !s.badHeader {
			s.capacity = int64(capacity)
		}
	}
	return errors.Join(err, unmap())
}

// finished reports whether the file can have no torn tail. Only what is synced
// is ever packed or cut to length, so a short file without its seal is damaged.
func (s *segmentFile) finished() bool { return s.packed || s.size < max(s.capacity, fileHeaderSize) }

// pin holds a segment and its mapping, which it makes if there is none.
func (l *Log) pin(id uint32) (*segmentFile, *view, error) {
	l.filesMu.Lock()
	s := l.files[id]
	if s == nil {
		l.filesMu.Unlock()
		return nil, nil, missingFile(id)
	}
	s.holders++
	v := s.holdView()
	l.filesMu.Unlock()
	if v != nil {
		return s, v, nil
	}
	v, err := l.mapSegment(s)
	if err != nil {
		l.Release(id)
		return nil, nil, err
	}
	return s, v, nil
}

func (s *segmentFile) holdView() *view {
	s.used = true
	if s.view != nil {
		s.view.holders++
	}
	return s.view
}

func (l *Log) mapSegment(s *segmentFile) (*view, error) {
	s.mapMu.Lock()
	defer s.mapMu.Unlock()
	l.filesMu.Lock()
	v, name, packed := s.holdView(), s.name, s.packed
	l.filesMu.Unlock()
	if v != nil {
		return v, nil
	}
	data, unmap, err := mapFile(l.opts.Dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missingFile(s.id)
	} else if err != nil {
		return nil, err
	}
	v = &view{data: data, unmap: unmap, holders: 2}
	if packed {
		v.packed = indexBlocks(data, s.key)
	}
	l.filesMu.Lock()
	s.view = v
	l.filesMu.Unlock()
	return v, nil
}

func (l *Log) unpin(s *segmentFile, v *view) {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.releaseView(v)
	l.release(s)
}

// releaseView needs filesMu.
func (l *Log) releaseView(v *view) {
	if v == nil {
		return
	}
	v.holders--
	if v.holders == 0 {
		l.background(func() { _ = v.unmap() }) // fails only for a range that was never mapped
	}
}
