// Package faults keeps the faults that an administrator has set, and decides
// when they fire. It knows nothing of messages: the broker injects the faults.
//
// Invariants:
//   - Whether a fault's nth chance is a hit depends only on its share and seed.
//   - With no fault set, Registry.Active is one atomic load that gives nil.
//   - When Set or Clear returns, the fault that it ended has been undone.
package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxFaults bounds the work that each batch does for them.
const maxFaults = 100

// Fault is a Spec in force. It is safe for concurrent use.
type Fault struct {
	Name string
	Spec

	undo   func()
	expiry *time.Timer

	mu            sync.Mutex
	rng           *rand.Rand
	chances, hits int64
}

// Fires draws one chance, and reports whether the fault fires.
func (f *Fault) Fires() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Count > 0 && f.hits == f.Count {
		return false
	}
	f.chances++
	hit := f.rng.Float64() < f.Share
	if hit {
		f.hits++
	}
	return hit
}

// Tally returns how many chances it has taken, and how many were hits.
func (f *Fault) Tally() (chances, hits int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.chances, f.hits
}

// Registry holds a node's faults. The zero value is ready.
type Registry struct {
	active   atomic.Pointer[[]*Fault] // never changed in place
	changing sync.Mutex
}

// Active returns the faults by name. The caller must not change the slice.
func (b *Registry) Active() []*Fault {
	if active := b.active.Load(); active != nil {
		return *active
	}
	return nil
}

// Set starts a fault in place of any with its name. The function that begin returns, unless nil, is called at its end.
func (b *Registry) Set(name string, spec Spec, begin func(*Fault) (undo func())) (created bool, err error) {
	if name == "" || len(name) > maxName {
		return false, fmt.Errorf("the name of a fault has 1 to %d bytes", maxName)
	}
	if err := spec.check(); err != nil {
		return false, err
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	created = !b.remove(func(f *Fault) bool { return f.Name == name })
	if len(b.Active()) == maxFaults {
		return false, fmt.Errorf("a node has at most %d faults", maxFaults)
	}
	f := &Fault{Name: name, Spec: spec, rng: rand.New(rand.NewPCG(uint64(spec.Seed), 0))}
	f.undo = begin(f)
	if spec.Duration > 0 {
		f.expiry = time.AfterFunc(spec.Duration.Duration(), func() { b.Clear(func(other *Fault) bool { return other == f }) })
	}
	active := append(slices.Clone(b.Active()), f)
	slices.SortFunc(active, func(x, y *Fault) int { return cmp.Compare(x.Name, y.Name) })
	b.active.Store(&active)
	return created, nil
}

// Clear ends the faults that pass a test, and reports whether there were any.
func (b *Registry) Clear(test func(*Fault) bool) bool {
	b.changing.Lock()
	defer b.changing.Unlock()
	return b.remove(test)
}

func (b *Registry) remove(test func(*Fault) bool) (found bool) {
	var kept []*Fault
	for _, f := range b.Active() {
		if !test(f) {
			kept = append(kept, f)
			continue
		}
		found = true
		if f.expiry != nil {
			f.expiry.Stop()
		}
		if f.undo != nil {
			f.undo()
		}
	}
	if kept == nil {
		b.active.Store(nil)
	} else {
		b.active.Store(&kept)
	}
	return found
}
