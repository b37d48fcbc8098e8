package catalog

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/segment"
)

// docs/catalog-format.md describes the layout.
const (
	magic          = "LEVRTCAT"
	formatVersion  = 1
	prologueSize   = 16 // the part of the header that no version may change
	headerSize     = 48
	recordHeadSize = 32
)

var le = binary.LittleEndian

// header starts a file, and is rewritten in place. It lies within one sector,
// so a power loss leaves the old one or the new.
type header struct {
	generation uint64 // rises with each snapshot
	synced     int64  // this file is durable up to here
	twinSynced int64  // so is the other copy, in this generation; 0 if unknown
	boot       uint32
}

func checksum32(b []byte) uint32 { return uint32(xxhash.Sum64(b)) }

func (h header) encode() []byte {
	b := le.AppendUint32(append(make([]byte, 0, headerSize), magic...), formatVersion)
	b = le.AppendUint32(b, checksum32(b))
	b = le.AppendUint64(b, h.generation)
	b = le.AppendUint64(b, uint64(h.synced))
	b = le.AppendUint64(b, uint64(h.twinSynced))
	b = le.AppendUint32(b, h.boot)
	return le.AppendUint32(b, checksum32(b))
}

// decodeHeader fails with segment.ErrNewerFormat or segment.ErrDamaged. The
// version has its own checksum, so that a flipped bit is not taken for a later release.
func decodeHeader(name string, b []byte) (header, error) {
	if len(b) < prologueSize || string(b[:8]) != magic || le.Uint32(b[12:]) != checksum32(b[:12]) {
		return header{}, damageAt(name, 0, "it does not start like a catalog")
	}
	if version := le.Uint32(b[8:]); version > formatVersion {
		return header{}, fmt.Errorf("%s was %w (format %d; this release reads %d)", name, segment.ErrNewerFormat, version, formatVersion)
	}
	if len(b) < headerSize || le.Uint32(b[44:]) != checksum32(b[:44]) {
		return header{}, damageAt(name, prologueSize, "the header fails its checksum")
	}
	h := header{le.Uint64(b[16:]), int64(le.Uint64(b[24:])), int64(le.Uint64(b[32:])), le.Uint32(b[40:])}
	if h.generation == 0 || h.synced < headerSize || h.twinSynced < 0 {
		return header{}, damageAt(name, prologueSize, "the header is out of range")
	}
	return h, nil
}

func damageAt(name string, offset int64, cause string) error {
	return fmt.Errorf("%s is %w at offset %d: %s", name, segment.ErrDamaged, offset, cause)
}

// record is the commands of one Apply, or a slice of a snapshot. It repeats
// two header fields so that Repair can do without the header.
type record struct {
	generation uint64
	boot       uint32
	payload    []byte
}

func (r record) size() int64 { return recordHeadSize + int64(len(r.payload)) }

// appendTo appends the record to dst, which will be written at offset base.
func (r record) appendTo(dst []byte, base int64) []byte {
	start := len(dst)
	dst = le.AppendUint64(dst, uint64(len(r.payload)))
	dst = le.AppendUint64(dst, r.generation)
	dst = le.AppendUint64(dst, xxhash.Sum64(r.payload))
	dst = le.AppendUint32(dst, r.boot)
	dst = le.AppendUint32(dst, headChecksum(dst[start:], base+int64(start)))
	return append(dst, r.payload...)
}

func headChecksum(head []byte, offset int64) uint32 {
	var covered [8 + recordHeadSize - 4]byte
	le.PutUint64(covered[:], uint64(offset))
	copy(covered[8:], head)
	return checksum32(covered[:])
}

// recordAt reads a record, which borrows file. If only its payload is bad, the
// record is returned with ok false, so that a search can step over it.
func recordAt(file []byte, offset int64) (r record, ok bool) {
	if int64(len(file))-offset < recordHeadSize {
		return r, false
	}
	head, rest := file[offset:], file[offset+recordHeadSize:]
	length, generation := le.Uint64(head), le.Uint64(head[8:])
	if generation == 0 || length > uint64(len(rest)) || le.Uint32(head[28:]) != headChecksum(head, offset) {
		return r, false
	}
	r = record{generation, le.Uint32(head[24:]), rest[:length]}
	return r, le.Uint64(head[16:]) == xxhash.Sum64(r.payload) && wellFormed(r.payload)
}
