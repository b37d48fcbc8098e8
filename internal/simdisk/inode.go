package simdisk

import (
	"math/rand/v2"
	"slices"
)

// maxFileSize turns a wild offset into ENOSPC rather than an exhausted machine.
const maxFileSize = 16 << 30

// block is one unit of a file. Absent bytes are zeros. Only the cached bytes of a
// dirty block ever change, so all others can be shared between disks.
type block struct {
	cached, durable []byte
	dirty           bool
}

// inode is a file's content. Its disk's lock guards it.
type inode struct {
	name      string
	users     int // names, handles and mappings
	blockSize int64
	blocks    []block // enough for the largest of sizes; cached bytes past size are zero
	size      int64
	sizes     []int64 // the durable size, then each since
	views     []*view
	vanished  bool // no crash brings it back
}

func newInode(blockSize int64) *inode { return &inode{blockSize: blockSize, sizes: []int64{0}} }

func (n *inode) blocksFor(size int64) int { return int((size + n.blockSize - 1) / n.blockSize) }

func (n *inode) footprint(size int64) int64 { return int64(n.blocksFor(size)) * n.blockSize }

func (n *inode) copyBlock(b []byte) []byte {
	fresh := make([]byte, n.blockSize)
	copy(fresh, b)
	return fresh
}

// edit returns the cached bytes of a block, ready to be changed.
func (n *inode) edit(index int64) []byte {
	b := &n.blocks[index]
	if !b.dirty || b.cached == nil {
		b.cached, b.dirty = n.copyBlock(b.cached), true
	}
	return b.cached
}

// write stores bytes within the file's size.
func (n *inode) write(p []byte, offset int64) {
	n.show(p, offset)
	for len(p) > 0 {
		done := copy(n.edit(offset / n.blockSize)[offset%n.blockSize:], p)
		p, offset = p[done:], offset+int64(done)
	}
}

func (n *inode) read(size int64) []byte {
	data := make([]byte, size)
	for i, b := range n.blocks[:n.blocksFor(size)] {
		copy(data[int64(i)*n.blockSize:], b.cached)
	}
	return data
}

func (n *inode) resize(size int64) {
	if size == n.size {
		return
	}
	if size < n.size {
		n.collectStores()
		n.write(make([]byte, min(n.footprint(size), n.size)-size), size)
		for i := n.blocksFor(size); i < len(n.blocks); i++ {
			n.blocks[i].cached, n.blocks[i].dirty = nil, true
		}
		for _, v := range n.views {
			clear(v.data[min(size, int64(len(v.data))):])
		}
	}
	n.blocks = append(n.blocks, make([]block, max(n.blocksFor(size)-len(n.blocks), 0))...)
	n.size, n.sizes = size, append(n.sizes, size)
}

func (n *inode) sync() {
	n.collectStores()
	for i := range n.blocks {
		if b := &n.blocks[i]; b.dirty {
			b.durable, b.dirty = b.cached, false
		}
	}
	n.settleSize()
}

// settleSize makes the present size the durable one.
func (n *inode) settleSize() {
	n.blocks, n.sizes = n.blocks[:n.blocksFor(n.size)], append(n.sizes[:0], n.size)
	if tail := n.size % n.blockSize; tail > 0 {
		last := &n.blocks[len(n.blocks)-1]
		last.durable = last.durable[:min(tail, int64(len(last.durable)))]
	}
}

// failSync forgets that data was written. Truncations stay pending: they are metadata.
func (n *inode) failSync() {
	n.collectStores()
	for i := range n.blocks {
		if n.blocks[i].cached != nil {
			n.blocks[i].dirty = false
		}
	}
}

func (n *inode) afterCrash(rng *rand.Rand) *inode {
	survives := survival(rng)
	next := &inode{blockSize: n.blockSize, size: n.size, blocks: slices.Clone(n.blocks)}
	if len(n.sizes) > 1 && !survives() {
		next.size = n.sizes[rng.IntN(len(n.sizes)-1)*rng.IntN(2)] // the durable size at least half the time
	}
	for i := range next.blocks {
		if b := &next.blocks[i]; b.dirty && survives() {
			b.durable = b.cached // the old disk is dead, so these change no more
		}
	}
	next.settleSize()
	for i, b := range next.blocks {
		next.blocks[i] = block{cached: b.durable, durable: b.durable}
	}
	return next
}

func (n *inode) clone() *inode {
	next := &inode{blockSize: n.blockSize, size: n.size, sizes: slices.Clone(n.sizes), blocks: slices.Clone(n.blocks)}
	next.vanished = n.vanished
	for i, b := range next.blocks {
		if b.dirty {
			next.blocks[i].cached = slices.Clone(b.cached)
		}
	}
	return next
}
