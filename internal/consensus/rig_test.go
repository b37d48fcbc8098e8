package consensus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

// rig joins hosts that run on real goroutines and the real clock.
type rig struct {
	t     testing.TB
	sizes sizes
	dir   func(node uint32) segment.FS
	hosts [6]atomic.Pointer[Host]
	sent  atomic.Int64
}

type rigLink struct {
	*rig
	from uint32
}

func (l rigLink) Send(node uint32, parts [][]byte, sent func()) {
	frame := bytes.Join(parts, nil)
	sent()
	l.sent.Add(1)
	if h := l.hosts[node].Load(); h != nil {
		if err := h.Receive(l.from, frame); err != nil {
			l.t.Errorf("node %d refuses a frame of node %d: %v", node, l.from, err)
		}
	}
}

func (l rigLink) Stream(node uint32) (io.ReadWriteCloser, error) {
	h := l.hosts[node].Load()
	if h == nil {
		return nil, net.ErrClosed
	}
	near, far := net.Pipe()
	go h.ServeStream(l.from, far)
	return near, nil
}

func newRig(t testing.TB) *rig {
	disk := simdisk.New(simdisk.Options{})
	r := &rig{
		t: t, sizes: sizes{segment: 64 << 10, keptSegments: 2, mostSegments: 8, cached: 16 << 10, backlog: 1 << 20},
		dir: func(node uint32) segment.FS { return disk.Dir(fmt.Sprint(node)) },
	}
	t.Cleanup(func() {
		for node := range r.hosts {
			if h := r.hosts[node].Load(); h != nil {
				_ = h.Close()
			}
		}
	})
	return r
}

func (r *rig) open(node uint32, change ...func(*Options)) *Host {
	opts := Options{Node: node, Dir: r.dir(node), Transport: rigLink{r, node}}
	for _, change := range change {
		change(&opts)
	}
	h, err := open(opts, realEnvironment(), r.sizes)
	if err != nil {
		r.t.Fatal(err)
	}
	r.hosts[node].Store(h)
	r.tell(node, true)
	return h
}

func (r *rig) close(node uint32) {
	if err := r.hosts[node].Swap(nil).Close(); err != nil {
		r.t.Fatal(err)
	}
	r.tell(node, false)
}

func (r *rig) tell(node uint32, up bool) {
	for other := range r.hosts {
		if h := r.hosts[other].Load(); h != nil {
			h.SetReachable(node, up)
		}
	}
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("never came true: %s", what)
		}
	}
}

var (
	trio      = []ReplicaID{Replica(1, 1), Replica(2, 1), Replica(3, 1)}
	errResult = errors.New("the machine says no")
)

// list is a machine that keeps what it is given.
type list struct {
	*Group
	mu         sync.Mutex
	index      uint64
	items      []string
	owned      int
	leaderTerm uint64
	aligned    Members
}

func (r *rig) start(id uint64, self ReplicaID, founders ...ReplicaID) *list {
	return r.resume(&list{}, GroupOptions{ID: id, Self: self, Founders: founders})
}

func (r *rig) resume(l *list, opts GroupOptions) *list {
	opts.Machine, l.leaderTerm = l, 0
	l.Group = r.hosts[opts.Self.Node()].Load().Start(opts)
	return l
}

func (r *rig) startTrio(id uint64) []*list {
	var lists []*list
	for _, self := range trio {
		if r.hosts[self.Node()].Load() == nil {
			r.open(self.Node())
		}
		lists = append(lists, r.start(id, self, trio...))
	}
	return lists
}

func (r *rig) leader(lists ...*list) (leader *list, leaderTerm uint64) {
	r.t.Helper()
	r.until("a leader terms", func() bool {
		for _, l := range lists {
			l.with(func() { leader, leaderTerm = l, l.leaderTerm })
			if leaderTerm != 0 {
				return true
			}
		}
		return false
	})
	return leader, leaderTerm
}

// submit tries again while that is safe, since a busy machine can outlast a request's patience.
func (r *rig) submit(l *list, item string) {
	r.t.Helper()
	var err error
	r.until("a majority answers", func() bool {
		err = l.Submit(context.Background(), []byte(item))
		return !errors.Is(err, ErrNoMajority)
	})
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) holds(l *list, want ...string) {
	r.t.Helper()
	r.until("a barrier passes", func() bool { return l.Barrier(context.Background()) == nil })
	l.with(func() {
		if !slices.Equal(l.items, want) {
			r.t.Errorf("%v holds %d items %.20q, want %d %.20q", l.opts.Self, len(l.items), l.items, len(want), want)
		}
	})
}

func (l *list) with(look func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	look()
}

func (l *list) Apply(index uint64, data []byte, own bool) (result, failure error) {
	if string(data) == "refuse" {
		return errResult, nil
	}
	l.with(func() {
		if index > l.index {
			l.index, l.items, l.owned = index, append(l.items, string(data)), l.owned+int(flag(own))
		}
	})
	return nil, nil
}

func (l *list) Lead(leaderTerm uint64) { l.with(func() { l.leaderTerm = leaderTerm }) }
func (l *list) Aligned(m Members)      { l.with(func() { l.aligned = m }) }
func (l *list) Have() []byte           { return nil }
func (l *list) Sync() error            { return nil }

func (l *list) Snapshot(_ []byte, w io.Writer) error {
	var image []byte
	l.with(func() {
		image = appendNumbers(nil, l.index)
		for _, item := range l.items {
			image = append(appendNumbers(image, uint64(len(item))), item...)
		}
	})
	_, err := w.Write(image)
	return err
}

func (l *list) Restore(r io.Reader) error {
	image, err := io.ReadAll(r)
	l.with(func() {
		d := decoder{rest: image}
		if index := d.number(); err == nil && index >= l.index {
			for l.index, l.items = index, nil; len(d.rest) > 0; {
				l.items = append(l.items, string(d.bytes()))
			}
		}
	})
	return err
}
