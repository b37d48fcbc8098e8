package segment

import "bytes"

// Reader reads records, and pins the segment that it read last. It is for one
// goroutine at a time. A payload is valid until the next call on the Reader.
type Reader struct {
	log     *Log
	segment *segmentFile
	view    *view
	block   *block
}

// NewReader returns a Reader that pins nothing yet.
func (l *Log) NewReader() Reader { return Reader{log: l} }

// Read returns the record at a position, after checking it. An error that
// matches neither ErrDamaged nor ErrDropped may be temporary, as when descriptors run out.
func (r *Reader) Read(at Position) (record Record, err error) {
	if fault := catchFault(func() { record, err = r.read(at) }); fault != nil {
		return Record{}, r.damage(at, "a page cannot be read")
	}
	return record, err
}

// Fresh returns the payload of a record that this process wrote a moment ago.
// That has not come from a disk, so only its header is checked. It returns nil
// if there is no such record to be had cheaply; Read then gets it, or says why not.
func (r *Reader) Fresh(at Position, kind Kind) []byte {
	if (r.segment == nil || r.segment.id != at.Segment()) && r.enter(at.Segment()) != nil {
		return nil
	}
	offset, readable := at.Offset(), r.segment.readable.Load()
	if r.view.packed != nil || offset >= readable || int(readable) > len(r.view.data) {
		return nil
	}
	var found Kind
	var payload []byte
	if data := r.view.data[offset:readable]; r.segment.bare {
		found, payload, _ = parseBare(data)
	} else {
		found, payload, _ = parseRecord(data, r.segment.key, offset, false)
	}
	if found != kind {
		return nil
	}
	return payload
}

func (r *Reader) read(at Position) (Record, error) {
	if r.segment == nil || r.segment.id != at.Segment() {
		if err := r.enter(at.Segment()); err != nil {
			return Record{}, err
		}
	}
	if r.view.packed != nil {
		return r.unpack(at)
	}
	var data []byte
	if offset, readable := at.Offset(), r.segment.readable.Load(); offset < readable && int(readable) <= len(r.view.data) {
		data = r.view.data[offset:readable]
	} else {
		data = r.unwritten(offset)
	}
	kind, payload, ok := parseRecord(data, r.segment.key, at.Offset(), true)
	if !ok && r.segment.bare {
		kind, payload, ok = parseBare(data)
		ok = ok && r.segment.pagesIntact(r.view.data, int(at.Offset()), HeaderSize+len(payload))
	}
	if !ok {
		return Record{}, r.damage(at, "a record fails its checksum")
	}
	return Record{At: at, Kind: kind, Payload: payload}, nil
}

func (r *Reader) enter(id uint32) (err error) {
	r.Release()
	r.segment, r.view, err = r.log.pin(id)
	return err
}

// unwritten returns the bytes from an offset that was beyond the written part of the file.
func (r *Reader) unwritten(offset uint32) []byte {
	l := r.log
	l.tailMu.Lock()
	defer l.tailMu.Unlock()
	readable := min(int(r.segment.readable.Load()), len(r.view.data))
	if int(offset) < readable {
		return r.view.data[offset:readable]
	}
	// These are another segment's bytes if this one is sealed, and then they fail the checksum.
	data := l.pending[min(int(offset)-readable, len(l.pending)):]
	if len(data) >= HeaderSize {
		data = data[:min(len(data), HeaderSize+int(le.Uint32(data)))]
	}
	return bytes.Clone(data)
}

func (r *Reader) damage(at Position, cause string) error {
	if r.segment == nil {
		return &Damage{At: at, Cause: cause}
	}
	return r.log.damage(r.segment, at, 0, cause)
}

func (l *Log) damage(s *segmentFile, at Position, length int, cause string) *Damage {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	s.damaged = true
	return &Damage{File: s.name, At: at, Length: length, Cause: cause}
}

// Keep makes the last payload stay valid until release is called.
func (r *Reader) Keep() (release func()) {
	l, s, v := r.log, r.segment, r.view
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	s.holders++
	v.holders++
	return func() { l.unpin(s, v) }
}

// Release lets go of the pinned segment. The Reader can be used again.
func (r *Reader) Release() {
	if r.segment != nil {
		r.log.unpin(r.segment, r.view)
		r.segment, r.view, r.block = nil, nil, nil
	}
}
