package broker

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// maxSortedChanges is where sorting afresh is no dearer than keeping track.
const maxSortedChanges = 16 << 10

// sortedQueueList keeps a vhost's queues sorted by name, so that a listing costs little
// more than what has changed since the last. It costs nothing until there is one.
type sortedQueueList struct {
	mu     sync.Mutex // comes before VHost.mu
	sorted []*Queue   // never changed, only replaced

	// These need VHost.mu, or else mu and VHost.mu for reading.
	tracking bool
	changed  []string
}

// note needs VHost.mu. It says that a queue has come or gone.
func (r *sortedQueueList) note(name string) {
	if !r.tracking {
		return
	}
	r.changed = append(r.changed, name)
	if len(r.changed) > maxSortedChanges {
		r.tracking, r.changed = false, nil
		if r.mu.TryLock() { // so that deleted queues can be collected; if it fails, a listing is about to replace them
			r.sorted = nil
			r.mu.Unlock()
		}
	}
}

// named keeps the name beside its queue, so that sorting follows fewer pointers.
type named struct {
	name  string
	queue *Queue // nil if there is none of that name any more
}

func (v *VHost) sortedQueues() []*Queue {
	r := &v.sorted
	r.mu.Lock()
	defer r.mu.Unlock()
	var changes []named
	v.mu.RLock()
	if r.tracking {
		for _, name := range r.changed {
			changes = append(changes, named{name, v.queues[name]})
		}
	} else {
		r.sorted, changes = nil, make([]named, 0, len(v.queues))
		for name, q := range v.queues {
			changes = append(changes, named{name, q})
		}
	}
	r.tracking, r.changed = true, nil
	v.mu.RUnlock()
	if len(changes) > 0 {
		slices.SortFunc(changes, func(a, b named) int { return strings.Compare(a.name, b.name) })
		r.sorted = mergeChanges(r.sorted, slices.Compact(changes))
	}
	return r.sorted
}

func mergeChanges(old []*Queue, changes []named) []*Queue {
	merged := make([]*Queue, 0, len(old)+len(changes))
	for _, change := range changes {
		i, found := slices.BinarySearchFunc(old, change.name, func(q *Queue, name string) int { return strings.Compare(q.def.Name, name) })
		merged, old = append(merged, old[:i]...), old[i:]
		if found {
			old = old[1:]
		}
		if change.queue != nil {
			merged = append(merged, change.queue)
		}
	}
	return slices.Clip(append(merged, old...))
}

// vhostsNamed returns the vhost of a name, if there is one, or with "" all by name.
func (b *Broker) vhostsNamed(name string) []*VHost {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if name == "" {
		return slices.SortedFunc(maps.Values(b.vhosts), func(a, b *VHost) int { return strings.Compare(a.name, b.name) })
	}
	if v := b.vhosts[name]; v != nil {
		return []*VHost{v}
	}
	return nil
}

// Queues returns the queues of a vhost, or with "" of all, by vhost and name. The caller must not change the slice.
func (b *Broker) Queues(vhost string) []*Queue {
	var lists [][]*Queue
	for _, v := range b.vhostsNamed(vhost) {
		if queues := v.sortedQueues(); len(queues) > 0 {
			lists = append(lists, queues)
		}
	}
	if len(lists) == 1 {
		return lists[0]
	}
	return slices.Concat(lists...)
}

// Queue returns a queue, or nil.
func (b *Broker) Queue(vhost, name string) *Queue {
	v := b.VHost(vhost)
	if v == nil {
		return nil
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.queues[name]
}
