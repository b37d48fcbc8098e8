package segment

// Scan checks the records of a segment that lie from one offset up to another,
// and gives the caller's own to visit. It steps over damage and gives that to
// damaged. A payload is valid only during the call. In an active or scratch
// segment, unwritten space also counts as damage.
func (l *Log) Scan(id, from, to uint32, visit func(Record), damaged func(*Damage)) error {
	r := l.NewReader()
	defer r.Release()
	if err := r.enter(id); err != nil {
		return err
	}
	return r.scan(from, to, func(record Record) bool {
		if record.Kind >= FirstKind {
			visit(record)
		}
		return true
	}, func(at Position, length int) bool {
		damaged(l.damage(r.segment, at, length, "these bytes hold no sound record"))
		return true
	})
}

// scan walks the pinned segment until its seal, or until a callback returns false.
func (r *Reader) scan(from, to uint32, visit func(Record) bool, gap func(at Position, length int) bool) error {
	return guard(func() {
		if r.view.packed != nil {
			r.scanPacked(from, to, visit, gap)
			return
		}
		s := r.segment
		file := r.view.data[:min(len(r.view.data), int(s.readable.Load()))]
		for offset := max(int(from), fileHeaderSize); offset < int(to); {
			at := At(s.id, uint32(offset))
			kind, payload, ok := parseRecord(file[min(offset, len(file)):], s.salt, uint32(offset), true)
			if !ok {
				next := max(nextRecord(file, s.salt, offset), offset)
				if !gap(at, next-offset) || next >= len(file) {
					return
				}
				offset = next
				continue
			}
			if !visit(Record{At: at, Kind: kind, Payload: payload}) || kind == kindSeal {
				return
			}
			offset += HeaderSize + len(payload)
		}
	})
}

func (r *Reader) scanPacked(from, to uint32, visit func(Record) bool, gap func(at Position, length int) bool) {
	s, p := r.segment, r.view.packed
	for _, g := range p.gaps {
		if !gap(At(s.id, uint32(g[0])), g[1]-g[0]) {
			return
		}
	}
	for _, ref := range p.blocks {
		if ref.last < from || ref.first >= to {
			continue
		}
		b := decodeBlock(ref.payload)
		if b == nil {
			if !gap(At(s.id, ref.first), len(ref.payload)) {
				return
			}
			continue
		}
		for i, offset := range b.offsets {
			if offset < from || offset >= to {
				continue
			}
			kind, payload, ok := parseRecord(b.plain[b.starts[i]:], s.salt, offset, true)
			if ok && !visit(Record{At: At(s.id, offset), Kind: kind, Payload: payload}) || !ok && !gap(At(s.id, offset), 0) {
				return
			}
		}
	}
}
