package segment

import "slices"

// headroom lets the log put its small pending records in front of a batch, and write both in one call.
const headroom = 8 << 10

// Batch collects records to append together. The zero value is empty.
type Batch struct {
	buf   []byte
	loans []loan
	lent  int // the bytes in loans
}

// loan is the end of a record, which belongs at an offset of the batch's buffer and has not been copied there.
type loan struct {
	at    int
	bytes []byte
}

// Add makes room for a record, and returns its offset in the batch and its
// payload, which the caller fills before the next Add.
func (b *Batch) Add(kind Kind, size int) (offset uint32, payload []byte) {
	start := max(len(b.buf), headroom)
	end := start + HeaderSize + size
	if end > cap(b.buf) {
		b.buf = slices.Grow(b.buf, end-len(b.buf))
	}
	b.buf = b.buf[:end]
	le.PutUint32(b.buf[start:], uint32(size))
	le.PutUint64(b.buf[start+4:], uint64(kind))
	return uint32(start - headroom + b.lent), b.buf[start+HeaderSize:]
}

// AddLent is Add for a payload that goes on with tail, which must stay as it is until
// the batch is appended or reset. A scratch log then copies those bytes only once.
func (b *Batch) AddLent(kind Kind, size int, tail []byte) (offset uint32, head []byte) {
	offset, head = b.Add(kind, size)
	le.PutUint32(b.buf[len(b.buf)-size-HeaderSize:], uint32(size+len(tail)))
	b.loans = append(b.loans, loan{len(b.buf), tail})
	b.lent += len(tail)
	return offset, head
}

// Payload returns that of the record at an offset from Add.
func (b *Batch) Payload(offset uint32) []byte {
	record := b.records()[offset:]
	return record[HeaderSize:][:le.Uint32(record)]
}

// Len returns the bytes that the batch will take in the log.
func (b *Batch) Len() int { return max(len(b.buf)-headroom, 0) + b.lent }

// Reset empties the batch. It keeps the buffer unless that has grown unusually large.
func (b *Batch) Reset() {
	b.buf = b.buf[:0]
	if cap(b.buf) > 4<<20 {
		b.buf = nil
	}
	b.endLoans()
}

func (b *Batch) endLoans() {
	clear(b.loans)
	b.loans, b.lent = b.loans[:0], 0
}

// records returns the batch in one piece.
func (b *Batch) records() []byte {
	if b.lent > 0 {
		whole := slices.Grow(b.buf, b.lent)[:len(b.buf)+b.lent]
		b.copyTo(whole[headroom:])
		b.buf = whole
		b.endLoans()
	}
	return b.buf[min(len(b.buf), headroom):]
}

// copyTo fills to, which has the batch's length. It goes backwards, so to may start where the batch's own records do.
func (b *Batch) copyTo(to []byte) {
	end := len(b.buf)
	for _, l := range slices.Backward(b.loans) {
		to = copyToEnd(to, b.buf[l.at:end])
		to = copyToEnd(to, l.bytes)
		end = l.at
	}
	copy(to, b.buf[min(end, headroom):end])
}

// copyToEnd returns the part of to that lies before the copy.
func copyToEnd(to, from []byte) []byte {
	start := len(to) - len(from)
	copy(to[start:], from)
	return to[:start]
}
