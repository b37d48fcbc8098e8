package segment

import (
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// Position addresses a record by segment id and offset. Positions rise as the
// log grows and never change, even when a segment is packed. Zero is no record.
type Position uint64

// At returns the position of an offset in a segment.
func At(segment, offset uint32) Position { return Position(segment)<<32 | Position(offset) }

// Segment returns the id of the position's segment.
func (p Position) Segment() uint32 { return uint32(p >> 32) }

// Offset returns the position's offset in its segment.
func (p Position) Offset() uint32 { return uint32(p) }

// Kind tells the user of a log what a record holds.
type Kind uint8

const (
	kindMark  Kind = 1 // ends a group, and says how far the log was synced
	kindSeal  Kind = 2 // a mark that also ends its segment
	kindBlock Kind = 3 // a run of records in a packed segment
	kindCopy  Kind = 4 // a block of second copies
	kindPad   Kind = 5 // keeps the copies a page away from the blocks

	// FirstKind is the lowest kind that the log does not keep for itself.
	FirstKind Kind = 8
)

// HeaderSize is what the log adds to each record: length (4), kind (1), a check
// of those two (3) and a check of the payload (4).
const HeaderSize = 12

const (
	markSize = HeaderSize + 8
	sealSize = markSize + 1
	pageSize = 4096
)

var le = binary.LittleEndian

// Record is a record as read. Payload is borrowed, for as long as its source says.
type Record struct {
	At      Position
	Kind    Kind
	Payload []byte
}

func (r Record) end() Position { return r.At + Position(HeaderSize+len(r.Payload)) }

// placeKey ties a record to its place. The key is random for each use of a
// file, so neither a recycled file's stale records nor a forgery inside a
// message body can pass for a record.
func placeKey(key uint64, offset, length uint32, kind Kind) uint64 {
	hi, lo := bits.Mul64(key^(uint64(offset)<<32|uint64(length)), 0x9e3779b97f4a7c15)
	hi, lo = bits.Mul64(hi^lo^uint64(kind), 0xc2b2ae3d27d4eb4f)
	return hi ^ lo
}

// hashRecords is the costly half of checksumming, which needs no position and so no lock.
func hashRecords(records []byte) {
	for len(records) > 0 {
		end := HeaderSize + int(le.Uint32(records))
		le.PutUint32(records[8:], uint32(xxhash.Sum64(records[HeaderSize:end])))
		records = records[end:]
	}
}

// placeRecords finishes the checksums of hashed records that will start at offset.
func placeRecords(records []byte, key uint64, offset uint32) {
	for len(records) > 0 {
		header := records[:HeaderSize]
		length := le.Uint32(header)
		place := placeKey(key, offset, length, Kind(header[4]))
		le.PutUint64(header[4:], le.Uint64(header[4:])^place&^0xff)
		offset += HeaderSize + length
		records = records[HeaderSize+length:]
	}
}

// appendRecord appends a finished record that will lie at offset.
func appendRecord(dst []byte, key uint64, offset uint32, kind Kind, payload []byte) []byte {
	start := len(dst)
	dst = le.AppendUint32(dst, uint32(len(payload)))
	dst = le.AppendUint64(dst, uint64(kind))
	dst = append(dst, payload...)
	hashRecords(dst[start:])
	placeRecords(dst[start:], key, offset)
	return dst
}

// parseRecord reads the record that starts data and belongs at offset. It
// always checks the header, and with verify the payload too.
func parseRecord(data []byte, key uint64, offset uint32, verify bool) (kind Kind, payload []byte, ok bool) {
	if len(data) < HeaderSize {
		return 0, nil, false
	}
	length, checks := le.Uint32(data), le.Uint64(data[4:])
	kind = Kind(checks)
	if kind == 0 || uint64(length) > uint64(len(data)-HeaderSize) {
		return 0, nil, false
	}
	checks ^= placeKey(key, offset, length, kind)
	if uint32(checks)>>8 != 0 {
		return 0, nil, false
	}
	end := HeaderSize + int(length)
	payload = data[HeaderSize:end:end]
	return kind, payload, !verify || uint32(checks>>32) == uint32(xxhash.Sum64(payload))
}

// parseMappedRecord is parseRecord for an offset of a mapped file, whose pages may be unreadable.
func parseMappedRecord(file []byte, key uint64, offset int) (kind Kind, payload []byte, ok bool) {
	_ = catchFault(func() { // a fault leaves ok false
		kind, payload, ok = parseRecord(file[min(offset, len(file)):], key, uint32(offset), true)
	})
	return kind, payload, ok
}

// nextRecord finds the first whole record of a file at or after offset, or else the file's end.
func nextRecord(file []byte, key uint64, offset int) int {
	search := func() {
		for ; offset+HeaderSize <= len(file); offset++ {
			if le.Uint64(file[offset+4:]) == 0 { // no kind lies in these bytes
				offset += 7
			} else if _, _, ok := parseRecord(file[offset:], key, uint32(offset), true); ok {
				return
			}
		}
		offset = len(file)
	}
	for catchFault(search) != nil {
		offset += pageSize - offset%pageSize
	}
	return offset
}

func appendSeal(dst []byte, key uint64, offset uint32, synced Position) []byte {
	return appendRecord(dst, key, offset, kindSeal, append(le.AppendUint64(nil, uint64(synced)), sealFinal))
}
