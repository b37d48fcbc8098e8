package segment

import "errors"

// copyBuffer is the memory that copying a segment takes.
const copyBuffer = 256 << 10

// CopyTo copies a segment into another directory, and syncs it there. If end,
// which must be a value of Synced, lies in the segment, the copy is sealed
// at it. The caller keeps the segment from being packed meanwhile.
func (l *Log) CopyTo(to FS, id uint32, end Position) error {
	if !l.Retain(id) {
		return missingFile(id)
	}
	defer l.Release(id)
	l.filesMu.Lock()
	s := l.files[id]
	l.filesMu.Unlock()
	return l.copyFile(s, to, "", end)
}

func (l *Log) copyFile(s *segmentFile, to FS, suffix string, end Position) error {
	l.filesMu.Lock()
	name, packed := s.name, s.packed
	l.filesMu.Unlock()
	// A map of its own has the file's present size, and its pages leave the process with it.
	data, unmap, err := mapFile(l.opts.Dir, name)
	if err != nil {
		return err
	}
	if end.Segment() == s.id {
		data = data[:min(len(data), int(end.Offset()))]
	} else if !packed {
		data = data[:min(len(data), int(s.readable.Load()))]
	}
	err = replaceFile(to, name+suffix, true, func(f File) error {
		err := writeMapped(f, data, 0)
		if err == nil && end.Segment() == s.id {
			_, err = f.WriteAt(appendSeal(nil, s.key, end.Offset(), end), int64(end.Offset()))
		}
		return err
	})
	return errors.Join(err, unmap())
}

// writeMapped writes a mapped file's bytes, from an offset on, to the same
// offsets of f. A page that cannot be read becomes zeros, and so stays damage.
func writeMapped(f File, data []byte, offset int) error {
	buf := make([]byte, min(copyBuffer, len(data)))
	for offset < len(data) {
		piece := buf[:min(len(buf), len(data)-offset)]
		for done := 0; done < len(piece); {
			page := piece[done:min(len(piece), done+pageSize-(offset+done)%pageSize)]
			if catchFault(func() { copy(page, data[offset+done:]) }) != nil {
				clear(page)
			}
			done += len(page)
		}
		if _, err := f.WriteAt(piece, int64(offset)); err != nil {
			return err
		}
		offset += len(piece)
	}
	return nil
}
