package segment

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// packedView lists the intact blocks of a packed file. The blocks say which
// records they hold, so there is no directory whose loss would lose them all.
type packedView struct {
	file           []byte
	key            uint64
	blocks, copies []blockRef
	// gaps are the ranges of the file that hold no intact block.
	gaps    [][2]int
	lastGap int // where damage starts after the last block, or zero
}

type blockRef struct {
	first, last uint32
	at          int // in the file
	gapBefore   int // where damage starts since the block before, or zero
}

// block is a block's records, unpacked.
type block struct {
	plain   []byte
	offsets []uint32
	places  []blockPlace
}

type blockPlace struct {
	start, end uint32 // of the payload in plain
	kind       Kind
}

func (b *block) record(id uint32, i int) Record {
	place := b.places[i]
	return Record{At: At(id, b.offsets[i]), Kind: place.kind, Payload: b.plain[place.start:place.end:place.end]}
}

var decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(2*maxCompressed))
})

func indexBlocks(file []byte, key uint64) *packedView {
	p := &packedView{file: file, key: key}
	for offset := fileHeaderSize; ; {
		kind, payload, ok := parseMappedRecord(file, key, offset)
		if !ok {
			next := max(nextRecord(file, key, offset+1), offset)
			p.gaps = append(p.gaps, [2]int{offset, next})
			p.lastGap = cmp.Or(p.lastGap, offset)
			offset = next
			if next >= len(file) {
				return p
			}
			continue
		}
		if kind == kindSeal {
			return p
		}
		if (kind == kindBlock || kind == kindCopy) && len(payload) >= blockPrefix {
			ref := blockRef{first: le.Uint32(payload), last: le.Uint32(payload[4:]), at: offset, gapBefore: p.lastGap}
			if kind == kindBlock {
				p.blocks = append(p.blocks, ref)
			} else {
				p.copies = append(p.copies, ref)
			}
		}
		offset = offset + HeaderSize + len(payload)
		p.lastGap = 0
	}
}

// searchBlocks returns the first block that ends at or after an offset, or nil.
func searchBlocks(refs []blockRef, offset uint32) *blockRef {
	if i := sort.Search(len(refs), func(i int) bool { return refs[i].last >= offset }); i < len(refs) {
		return &refs[i]
	}
	return nil
}

func (r *Reader) unpack(at Position) (Record, error) {
	p, offset := r.view.packed, at.Offset()
	if b := r.block; b == nil || offset < b.offsets[0] || offset > b.offsets[len(b.offsets)-1] {
		gap := p.lastGap
		r.block = nil
		if ref := searchBlocks(p.blocks, offset); ref != nil && offset < ref.first {
			gap = ref.gapBefore
		} else if ref != nil {
			gap = ref.at
			r.block = r.log.blocks.get(p, ref)
		}
		if r.block == nil && gap == 0 {
			return Record{}, ErrDropped
		} else if r.block == nil {
			return r.unpackCopy(at, r.damage(At(at.Segment(), uint32(gap)), "a compressed block fails its checksum"))
		}
	}
	if i, found := slices.BinarySearch(r.block.offsets, offset); found {
		return r.block.record(at.Segment(), i), nil
	}
	return Record{}, ErrDropped
}

// unpackCopy returns the second copy of a record that damage has lost, if it has one.
func (r *Reader) unpackCopy(at Position, damage error) (Record, error) {
	p := r.view.packed
	if ref := searchBlocks(p.copies, at.Offset()); ref != nil && at.Offset() >= ref.first {
		if b := r.log.blocks.get(p, ref); b != nil {
			if i, found := slices.BinarySearch(b.offsets, at.Offset()); found {
				return b.record(at.Segment(), i), nil
			}
		}
	}
	return Record{}, damage
}

// decode checks a block again, since its pages may have come from the disk again. It returns nil for damage.
func (p *packedView) decode(ref *blockRef) *block {
	_, payload, ok := parseMappedRecord(p.file, p.key, ref.at)
	if !ok || len(payload) < blockPrefix {
		return nil
	}
	size, codec := int(le.Uint32(payload[8:])), payload[blockPrefix-1]
	b := &block{plain: payload[blockPrefix:]}
	if codec != codecNone {
		unzipper, err := decoder()
		if err != nil || codec != codecZstd || size > maxCompressed {
			return nil
		}
		b.plain, err = unzipper.DecodeAll(b.plain, make([]byte, 0, size))
		if err != nil {
			return nil
		}
	}
	if !b.index(ref.first) || b.offsets[len(b.offsets)-1] != ref.last {
		return nil
	}
	return b
}

// index finds the records of plain, the first of which belongs at offset. What is
// skipped counts modulo 2^32, so that Repair can keep even records that overlap.
func (b *block) index(offset uint32) bool {
	for at := 0; at < len(b.plain); {
		kind := Kind(b.plain[at])
		skipped, width := binary.Uvarint(b.plain[at+1:])
		at += 1 + width
		if width <= 0 || skipped > math.MaxUint32 {
			return false
		}
		length, width := binary.Uvarint(b.plain[at:])
		at += width
		if width <= 0 || length > uint64(len(b.plain)-at) {
			return false
		}
		offset += uint32(skipped)
		if n := len(b.offsets); offset == math.MaxUint32 || n > 0 && offset <= b.offsets[n-1] {
			return false
		}
		b.offsets = append(b.offsets, offset)
		b.places = append(b.places, blockPlace{uint32(at), uint32(at + int(length)), kind})
		at += int(length)
		offset = offset + HeaderSize + uint32(length)
	}
	return len(b.offsets) > 0
}

// blockCache holds what a prefetch has unpacked until it is read. It keeps two
// generations, which bounds it without a list to update at each hit.
type blockCache struct {
	mu         sync.Mutex
	young, old map[*blockRef]*block
	youngBytes int
}

const generationBytes = 6 << 20

// get may return a block that lies in the map of p, which the caller has pinned.
func (c *blockCache) get(p *packedView, ref *blockRef) *block {
	c.mu.Lock()
	b := c.young[ref]
	if b == nil {
		b = c.old[ref]
	}
	c.mu.Unlock()
	if b != nil {
		return b
	}
	b = p.decode(ref)
	if b == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.young == nil || c.youngBytes > generationBytes {
		c.old, c.young, c.youngBytes = c.young, map[*blockRef]*block{}, 0
	}
	c.young[ref] = b
	c.youngBytes += min(len(b.plain), maxCompressed)
	return b
}

func (c *blockCache) trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.old, c.young = c.young, nil
}
