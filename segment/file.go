package segment

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

const (
	formatVersion  = 1
	fileHeaderSize = 16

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
	// readable is how many bytes of the file may be read through the map.
	readable atomic.Uint32
	// mapMu keeps the file from being replaced while it is being mapped, or mapped twice.
	mapMu sync.Mutex

	name     string
	size     int64
	holders  int // Retain calls, readers and appenders
	view     *view
	active   bool // it is being appended to, or is not yet synced
	packed   bool
	used     bool // it was read since the last Trim
	damaged  bool
	evidence bool // a copy of the damaged file has been kept
}

// view is a mapping. It is unmapped when its segment and every reader have let go.
type view struct {
	data    []byte
	unmap   func() error
	holders int
	packed  *packedView
}

// The salt is in the name, so that recycling a file is one rename and no damage to its bytes can lose the salt.
func fileName(id uint32, salt uint64, suffix string) string {
	return fmt.Sprintf("%010d-%016x%s", id, salt, suffix)
}

func parseFileName(name string) (s *segmentFile, ok bool) {
	s = &segmentFile{name: name}
	var suffix string
	if _, err := fmt.Sscanf(name, "%10d-%16x%s", &s.id, &s.salt, &suffix); err != nil {
		return nil, false
	}
	s.packed = suffix == packedSuffix
	return s, (s.packed || suffix == plainSuffix) && s.id != 0 && name == fileName(s.id, s.salt, suffix)
}

func fileHeader(magic string) []byte {
	header := le.AppendUint32([]byte(magic), formatVersion)
	return le.AppendUint32(header, uint32(xxhash.Sum64(header)))
}

// checkFileHeader tells a later release's file, whose header is sound, from a damaged one.
func (s *segmentFile) checkFileHeader(data []byte) error {
	magic := plainMagic
	if s.packed {
		magic = packedMagic
	}
	if bytes.HasPrefix(data, fileHeader(magic)) {
		return nil
	}
	if len(data) >= fileHeaderSize && le.Uint32(data[12:]) == uint32(xxhash.Sum64(data[:12])) &&
		le.Uint32(data[8:]) > formatVersion {
		return fmt.Errorf("%s has format %d, and this release reads up to %d: %w",
			s.name, le.Uint32(data[8:]), formatVersion, ErrNewerFormat)
	}
	return &Damage{File: s.name, At: At(s.id, 0), Length: fileHeaderSize, Cause: "the file header is wrong"}
}

// pin holds a segment and its mapping, which it makes if there is none.
func (l *Log) pin(id uint32) (*segmentFile, *view, error) {
	l.filesMu.Lock()
	s := l.files[id]
	if s == nil {
		l.filesMu.Unlock()
		return nil, nil, &Damage{File: fmt.Sprintf("segment %010d", id), At: At(id, 0), Cause: "the file is missing"}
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
	if err != nil {
		return nil, err
	}
	v = &view{data: data, unmap: unmap, holders: 2}
	if packed {
		v.packed = indexBlocks(data, s.salt)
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
	if v.holders--; v.holders == 0 {
		l.background(func() { _ = v.unmap() }) // fails only for a range that was never mapped
	}
}
