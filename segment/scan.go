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
	r.scan(from, to, func(record Record) bool {
		if record.Kind >= FirstKind {
			visit(record)
		}
		return true
	}, func(at Position, length int) bool {
		damaged(l.damage(r.segment, at, length, "these bytes hold no sound record"))
		return true
	})
	return nil
}

// scan walks the pinned segment until its seal, or until a callback returns false.
func (r *Reader) scan(from, to uint32, visit func(Record) bool, gap func(at Position, length int) bool) {
	s := r.segment
	if p := r.view.packed; p != nil {
		scanPacked(s.id, p, from, to, visit, gap)
		return
	}
	file := r.view.data[:min(len(r.view.data), int(s.readable.Load()))]
	for offset := max(int(from), fileHeaderSize); offset < int(to); {
		at := At(s.id, uint32(offset))
		kind, payload, ok := parseMappedRecord(file, s.key, offset)
		if !ok {
			next := max(nextRecord(file, s.key, offset+1), offset)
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
}

// scanPacked gives the records in order, with the copies of those that damaged blocks have lost.
func scanPacked(id uint32, p *packedView, from, to uint32, visit func(Record) bool, gap func(at Position, length int) bool) {
	more := true
	for _, g := range p.gaps {
		more = more && gap(At(id, uint32(g[0])), g[1]-g[0])
	}
	// walk visits a block's records from next on, up to an offset, and reports whether the block is intact.
	next := from
	walk := func(ref *blockRef, to uint32) bool {
		if !more || ref.last < next || ref.first >= to {
			return true
		}
		b := p.decode(ref)
		if b == nil {
			more = gap(At(id, uint32(ref.at)), 0)
			return false
		}
		for i, offset := range b.offsets {
			if more && offset >= next && offset < to {
				more = visit(b.record(id, i))
				next = offset + 1
			}
		}
		return true
	}
	walkCopies := func(to uint32) {
		for i := range p.copies {
			walk(&p.copies[i], to)
		}
	}
	for i := range p.blocks {
		ref := &p.blocks[i]
		if ref.gapBefore != 0 {
			walkCopies(min(ref.first, to))
		}
		if !walk(ref, to) {
			walkCopies(min(ref.last+1, to))
		}
	}
	if p.lastGap != 0 {
		walkCopies(to)
	}
}
