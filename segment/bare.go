package segment

import (
	"math"

	"github.com/cespare/xxhash/v2"
)

// While the readers of a scratch log keep up, nearly all its records are gone within milliseconds. So it writes *bare* segments,
// whose batches have no checks. The few that are still held at a Trim get a checksum for each page instead, which is kept in memory.

// shortLog is the most segments that a log may have, for its readers to count as keeping up.
const shortLog = 4

// chooseBare needs mu, and follows the roll from a full segment. A file is there to be reused only if one has lately been emptied.
func (l *Log) chooseBare() {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.active.bare = l.opts.Scratch && l.active.reused && len(l.files) <= shortLog
}

// parseBare reads a record that starts data and has zeros in place of its checks.
func parseBare(data []byte) (kind Kind, payload []byte, ok bool) {
	if len(data) < HeaderSize {
		return 0, nil, false
	}
	end, checks := HeaderSize+int(le.Uint32(data)), le.Uint64(data[4:])
	if checks == 0 || checks > math.MaxUint8 || end > len(data) {
		return 0, nil, false
	}
	return Kind(checks), data[HeaderSize:end:end], true
}

func pageSum(file []byte, page int) uint32 {
	return uint32(xxhash.Sum64(file[page*pageSize : min((page+1)*pageSize, len(file))]))
}

// pagesIntact reports whether some bytes of a bare segment agree with its checksums, if it has any yet.
func (s *segmentFile) pagesIntact(file []byte, offset, size int) bool {
	sums := s.pageSums.Load()
	for page := offset / pageSize; sums != nil && page*pageSize < offset+size; page++ {
		if (*sums)[page] != pageSum(file, page) {
			return false
		}
	}
	return true
}

// sumBareSegments first ends the active segment if that is bare, and was held at the last call too.
func (l *Log) sumBareSegments() error {
	if !l.opts.Scratch {
		return nil
	}
	err := l.endLingering()
	r := l.NewReader()
	defer r.Release()
	for _, info := range l.Segments() {
		if info.Active || !info.unchecked || r.enter(info.ID) != nil || r.view.packed != nil {
			continue
		}
		file := r.view.data
		sums := make([]uint32, (len(file)+pageSize-1)/pageSize)
		_ = catchFault(func() { // the pages from there on then count as damaged
			for page := range sums {
				sums[page] = pageSum(file, page)
			}
		})
		r.segment.pageSums.Store(&sums)
	}
	return err
}

func (l *Log) endLingering() error {
	lingering := l.lingeringSegment()
	if lingering == nil {
		return nil
	}
	l.prepareSpare() // or appenders would wait for the new file
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.active != lingering || l.Err() != nil {
		return nil
	}
	return l.roll(fileHeaderSize+sealSize, false)
}

// lingeringSegment returns the active segment if it is bare, and has held records at this call and the last.
func (l *Log) lingeringSegment() *writable {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.active == nil || !l.active.bare {
		return nil
	}
	l.filesMu.Lock()
	held := l.active.holders > 0
	l.filesMu.Unlock()
	if held && l.active.heldAtTrim {
		return l.active
	}
	l.active.heldAtTrim = held
	return nil
}
