package simdisk

import "syscall"

// The methods here stand for the world outside the program. No hook sees them,
// and the damage that they do is durable at once and shows in mappings.

// Files returns a copy of each file in a directory, as a read would see it.
func (d *Disk) Files(dir string) map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	for name, node := range d.directory(dir).entries {
		if !d.dead {
			node.collectStores()
		}
		files[name] = node.read(node.size)
	}
	return files
}

// FlipBit inverts one bit, from 0 to 7, of the byte at offset.
func (d *Disk) FlipBit(dir, name string, offset int64, bit int) error {
	return d.damage("flip a bit of", dir, name, offset, func(node *inode) {
		node.corrupt(offset, offset+1, func(b byte) byte { return b ^ 1<<bit })
	})
}

// ZeroPage clears the page that holds the byte at offset.
func (d *Disk) ZeroPage(dir, name string, offset int64) error {
	return d.damage("zero a page of", dir, name, offset, func(node *inode) {
		start := offset - offset%PageSize
		node.corrupt(start, min(start+PageSize, node.size), func(byte) byte { return 0 })
	})
}

// Truncate cuts a file to a smaller size.
func (d *Disk) Truncate(dir, name string, size int64) error {
	return d.damage("truncate", dir, name, size, func(node *inode) {
		d.resize(node, size)
		node.settleSize()
	})
}

// Remove makes a file vanish.
func (d *Disk) Remove(dir, name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	in := d.directory(dir)
	node, err := d.victim(in, name)
	if err != nil {
		return pathError("remove", dir, name, err)
	}
	d.release(node)
	in.change(link{from: name, node: node})
	node.vanished = true
	return nil
}

func (d *Disk) victim(in *directory, name string) (*inode, error) {
	if d.dead {
		return nil, ErrCrashed
	}
	if in.entries[name] == nil {
		return nil, syscall.ENOENT
	}
	return in.entries[name], nil
}

func (d *Disk) damage(op, dir, name string, offset int64, harm func(*inode)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	node, err := d.victim(d.directory(dir), name)
	if err == nil && (offset < 0 || offset >= node.size) {
		err = syscall.EINVAL
	}
	if err == nil {
		node.collectStores()
		harm(node)
	}
	return pathError(op, dir, name, err)
}

// corrupt changes both the cached and the durable bytes of a range.
func (n *inode) corrupt(start, end int64, change func(byte) byte) {
	for start < end {
		b, from := &n.blocks[start/n.blockSize], start%n.blockSize
		to := min(n.blockSize, from+end-start)
		b.cached, b.durable = n.copyBlock(b.cached), n.copyBlock(b.durable)
		for i := from; i < to; i++ {
			b.cached[i], b.durable[i] = change(b.cached[i]), change(b.durable[i])
		}
		n.show(b.cached[from:to], start)
		start += to - from
	}
}
