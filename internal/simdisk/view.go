package simdisk

import (
	"bytes"
	"slices"
)

// poison fills memory that is no longer mapped, so that a late reader fails its checksums.
const poison = 0xDB

// view is the memory behind one or more mappings of a file.
type view struct {
	data     []byte
	mappings int
	writable bool
}

// mapView shares a view that is large enough. A store into one view reaches a
// larger one, made after the file grew, only at the file's next Map, Sync or unmap.
func (n *inode) mapView(size int, writable bool) *view {
	n.collectStores()
	i := slices.IndexFunc(n.views, func(v *view) bool { return len(v.data) >= size })
	if i < 0 {
		i, n.views = len(n.views), append(n.views, &view{data: n.read(n.size)})
	}
	v := n.views[i]
	v.mappings++
	v.writable = v.writable || writable
	return v
}

func (n *inode) unmapView(v *view) {
	n.collectStores()
	v.mappings--
	if v.mappings > 0 {
		return
	}
	n.views = slices.DeleteFunc(n.views, func(other *view) bool { return other == v })
	v.data[0] = poison
	for done := 1; done < len(v.data); done *= 2 {
		copy(v.data[done:], v.data[:done])
	}
}

// show copies a write into the mappings.
func (n *inode) show(p []byte, offset int64) {
	for _, v := range n.views {
		if offset < int64(len(v.data)) {
			copy(v.data[offset:], p)
		}
	}
}

// collectStores dirties the blocks that were changed through a mapping.
func (n *inode) collectStores() {
	for _, v := range n.views {
		if !v.writable {
			continue
		}
		scratch := make([]byte, n.blockSize)
		data := v.data[:min(int64(len(v.data)), n.size)]
		for start := int64(0); start < int64(len(data)); start += n.blockSize {
			seen := scratch[:min(n.blockSize, int64(len(data))-start)]
			peek(seen, data[start:])
			if cached := n.blocks[start/n.blockSize].cached; len(cached) < len(seen) || !bytes.Equal(seen, cached[:len(seen)]) {
				n.collectBlock(v, seen, start)
			}
		}
	}
}

func (n *inode) collectBlock(from *view, seen []byte, start int64) {
	before := n.copyBlock(n.blocks[start/n.blockSize].cached)
	if bytes.Equal(seen, before[:len(seen)]) {
		return
	}
	copy(n.edit(start/n.blockSize), seen)
	for _, v := range n.views {
		if v != from && start < int64(len(v.data)) {
			poke(v.data[start:], before, seen)
		}
	}
}

// peek reads mapped memory as the kernel's writeback does: at any time, even
// while the program stores into it. The race detector must not object, and it
// would to the built-in copy.
//
//go:norace
func peek(dst, mapped []byte) {
	for i := 0; i < len(dst); i++ {
		dst[i] = mapped[i]
	}
}

// poke stores the bytes that changed, and leaves alone those that the program may be storing.
//
//go:norace
func poke(mapped, before, after []byte) {
	for i := range min(len(mapped), len(after)) {
		if after[i] != before[i] {
			mapped[i] = after[i]
		}
	}
}
