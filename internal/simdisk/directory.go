package simdisk

import (
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"

	"github.com/leveretmq/leveret/segment"
)

type entries map[string]*inode

// link is a creation (no from), a removal (no to) or a rename.
type link struct {
	from, to       string
	node, replaced *inode
}

// apply does nothing if the link builds on one that was lost. Otherwise a crash
// could destroy a file that was moved out of the way in time, which no file system does.
func (e entries) apply(l link) {
	if l.from != "" && e[l.from] != l.node || l.to != "" && e[l.to] != l.replaced {
		return
	}
	delete(e, l.from)
	if l.to != "" {
		e[l.to] = l.node
	}
}

type directory struct {
	disk     *Disk
	name     string
	entries  entries
	durable  entries
	unsynced []link
}

// Dir returns the directory called name. It always exists.
func (d *Disk) Dir(name string) segment.FS {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.directory(name)
}

func (d *Disk) directory(name string) *directory {
	if d.dirs[name] == nil {
		d.dirs[name] = &directory{disk: d, name: name, entries: entries{}, durable: entries{}}
	}
	return d.dirs[name]
}

// do runs a call under the disk's lock, if the hook allows it.
func (d *directory) do(call Call, effect func() error) error {
	d.disk.mu.Lock()
	defer d.disk.mu.Unlock()
	call.Dir = d.name
	err := d.disk.consult(call)
	if err == nil {
		err = effect()
	}
	return pathError(string(call.Op), d.name, call.Name, err)
}

func (d *directory) change(l link) {
	d.entries.apply(l)
	d.unsynced = append(d.unsynced, l)
}

func (d *directory) open(node *inode) segment.File {
	node.users++
	d.disk.openFiles++
	return &file{dir: d, node: node}
}

// Create empties an existing file in place, as O_TRUNC does.
func (d *directory) Create(name string) (f segment.File, err error) {
	err = d.do(Call{Op: OpCreate, Name: name}, func() error {
		if name == "" {
			return syscall.EISDIR
		}
		node := d.entries[name]
		if node == nil {
			node = newInode(int64(d.disk.options.BlockSize))
			node.name, node.users = name, 1
			d.change(link{to: name, node: node})
		}
		d.disk.resize(node, 0)
		f = d.open(node)
		return nil
	})
	return f, err
}

func (d *directory) Open(name string) (f segment.File, err error) {
	err = d.do(Call{Op: OpOpen, Name: name}, func() error {
		if d.entries[name] == nil {
			return syscall.ENOENT
		}
		f = d.open(d.entries[name])
		return nil
	})
	return f, err
}

func (d *directory) Rename(from, to string) error {
	return d.do(Call{Op: OpRename, Name: from, To: to}, func() error {
		node, replaced := d.entries[from], d.entries[to]
		switch {
		case node == nil:
			return syscall.ENOENT
		case to == "":
			return syscall.EISDIR
		case replaced != nil && replaced != node:
			d.disk.release(replaced)
		}
		node.name = to
		d.change(link{from, to, node, replaced})
		return nil
	})
}

func (d *directory) Remove(name string) error {
	return d.do(Call{Op: OpRemove, Name: name}, func() error {
		node := d.entries[name]
		if node == nil {
			return syscall.ENOENT
		}
		d.disk.release(node)
		d.change(link{from: name, node: node})
		return nil
	})
}

func (d *directory) List() (names []string, err error) {
	err = d.do(Call{Op: OpList}, func() error {
		names = slices.Sorted(maps.Keys(d.entries))
		return nil
	})
	return names, err
}

func (d *directory) Sync() error {
	return d.do(Call{Op: OpSyncDir}, func() error {
		if !d.disk.options.LyingSync {
			for _, l := range d.unsynced {
				d.durable.apply(l)
			}
			d.unsynced = nil
		}
		return nil
	})
}

func (d *directory) crashInto(next *directory, rng *rand.Rand) {
	found, survives := maps.Clone(d.durable), survival(rng)
	for _, l := range d.unsynced {
		if survives() {
			found.apply(l)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if node := found[name]; !node.vanished {
			next.entries[name] = node.afterCrash(rng)
		}
	}
	next.durable = maps.Clone(next.entries)
}

func (d *directory) copyInto(next *directory) {
	copies := map[*inode]*inode{}
	copyOf := func(node *inode) *inode {
		if node != nil && copies[node] == nil {
			copies[node] = node.clone()
		}
		return copies[node]
	}
	for name, node := range d.entries {
		next.entries[name] = copyOf(node)
	}
	for name, node := range d.durable {
		next.durable[name] = copyOf(node)
	}
	for _, l := range d.unsynced {
		next.unsynced = append(next.unsynced, link{l.from, l.to, copyOf(l.node), copyOf(l.replaced)})
	}
}
