package segment

import (
	"slices"
	"sort"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// packedView lists the sound blocks of a packed file. The blocks say which
// records they hold, so there is no directory whose loss would lose them all.
type packedView struct {
	blocks []blockRef
	// gaps are the ranges of the file that hold no sound block.
	gaps [][2]int
}

type blockRef struct {
	first, last uint32
	payload     []byte
}

// block is a block's records, each after its offset.
type block struct {
	plain   []byte
	offsets []uint32
	starts  []uint32
}

var decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(2*maxCompressed))
})

// indexBlocks takes the salt of the records. Blocks use its inverse, so that
// the search past a gap cannot take a record inside a block for a block.
func indexBlocks(file []byte, salt uint64) *packedView {
	p := new(packedView)
	offset, sealed := fileHeaderSize, false
	_ = guard(func() { // a fault leaves it unsealed, which is reported below
		for offset < len(file) && !sealed {
			kind, payload, ok := parseRecord(file[offset:], ^salt, uint32(offset), true)
			if !ok {
				next := nextRecord(file, ^salt, offset)
				if next == len(file) {
					return
				}
				p.gaps, offset = append(p.gaps, [2]int{offset, next}), next
				continue
			}
			if kind == kindBlock && len(payload) >= blockPrefix {
				p.blocks = append(p.blocks, blockRef{le.Uint32(payload), le.Uint32(payload[4:]), payload})
			}
			offset, sealed = offset+HeaderSize+len(payload), kind == kindSeal
		}
	})
	if !sealed {
		p.gaps = append(p.gaps, [2]int{offset, max(offset, len(file))})
	}
	return p
}

// unpack returns bytes that start with the record at a position.
func (r *Reader) unpack(at Position) ([]byte, error) {
	offset := at.Offset()
	if b := r.block; b == nil || offset < b.offsets[0] || offset > b.offsets[len(b.offsets)-1] {
		p := r.view.packed
		i := sort.Search(len(p.blocks), func(i int) bool { return p.blocks[i].last >= offset })
		if i == len(p.blocks) || offset < p.blocks[i].first {
			if len(p.gaps) > 0 {
				return nil, r.damage(at, "a compressed block fails its checksum")
			}
			return nil, ErrDropped
		}
		if r.block = r.log.blocks.get(&p.blocks[i]); r.block == nil {
			return nil, r.damage(at, "a compressed block cannot be unpacked")
		}
	}
	i, found := slices.BinarySearch(r.block.offsets, offset)
	if !found {
		return nil, ErrDropped
	}
	return r.block.plain[r.block.starts[i]:], nil
}

func decodeBlock(payload []byte) *block {
	size, codec := int(le.Uint32(payload[8:])), payload[blockPrefix-1]
	b := &block{plain: payload[blockPrefix:]}
	if codec != codecNone {
		unzipper, err := decoder()
		if err != nil || codec != codecZstd || size > maxCompressed {
			return nil
		}
		if b.plain, err = unzipper.DecodeAll(b.plain, make([]byte, 0, size)); err != nil {
			return nil
		}
	}
	for at := 0; at+4+HeaderSize <= len(b.plain); at += 4 + HeaderSize + int(le.Uint32(b.plain[at+4:])) {
		b.offsets = append(b.offsets, le.Uint32(b.plain[at:]))
		b.starts = append(b.starts, uint32(at+4))
	}
	if len(b.offsets) == 0 {
		return nil
	}
	return b
}

// blockCache holds what a prefetch has unpacked until it is read. It keeps two
// generations, which bounds it without a list to update at each hit.
type blockCache struct {
	mu         sync.Mutex
	young, old map[*blockRef]*block
	youngBytes int
}

const generationBytes = 6 << 20

// get may return a block that lies in the map of ref's view, which the caller has pinned.
func (c *blockCache) get(ref *blockRef) *block {
	c.mu.Lock()
	b := c.young[ref]
	if b == nil {
		b = c.old[ref]
	}
	c.mu.Unlock()
	if b != nil {
		return b
	}
	if b = decodeBlock(ref.payload); b == nil {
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
