package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/tasks"
)

// environment is all that a host takes from its surroundings, so that a simulation can replace it.
type environment struct {
	now   func() time.Duration // monotonic, and above zero
	spawn func(work func())    // for work that may wait for the disk
	loop  func(work func())
	// direct runs work that never waits on the caller's goroutine, which spares it a wake-up. A simulation may put it off.
	direct func(work func())
	after  func(delay time.Duration, work func())
	random func() uint64
	// end follows the last use.
	end func()
}

func realEnvironment() environment {
	pool := tasks.NewPool()
	start := time.Now().Add(-time.Second)
	return environment{
		now:    func() time.Duration { return time.Since(start) },
		spawn:  pool.Go,
		loop:   pool.Go,
		direct: func(work func()) { work() },
		after:  func(delay time.Duration, work func()) { time.AfterFunc(delay, work) },
		random: rand.Uint64,
		end:    pool.Close,
	}
}

type sizes struct {
	segment int
	// The log is trimmed to keptSegments, or to mostSegments while a machine or a follower lags.
	keptSegments, mostSegments uint32
	// A replica keeps cached bytes of unapplied entries in memory, and takes no more once backlog bytes are committed and unapplied.
	cached, backlog int
}

var realSizes = sizes{segment: 32 << 20, keptSegments: 4, mostSegments: 64, cached: 32 << 20, backlog: 256 << 20}

// Host holds a node's replicas.
//
// One loop owns every replica. It runs only while there is something in its inbox, and never
// waits: the disk and the machines are called on other goroutines, which post their results.
type Host struct {
	opts    Options
	logger  *slog.Logger
	env     environment
	sizes   sizes
	damaged bool
	wal     wal
	first   atomic.Uint32 // the oldest segment that is needed
	failure atomic.Pointer[error]
	work    sync.WaitGroup
	close   func() error

	mu              sync.Mutex
	inbox           []func()
	running, closed bool
	groups          map[uint64]*Group // those that are started

	// The rest is the loop's own.
	now       time.Duration
	spare     []func()
	replicas  map[uint64]*replica
	touched   []*replica
	down      map[uint32]bool
	outbox    map[uint32]*framer
	addressed []uint32        // the nodes with something in outbox
	receiving *buffers.Shared // the frame whose messages are being stepped
	bulkUntil time.Duration   // when the large frames that were sent should have arrived

	batch                   *batch
	unsynced                []*batch
	active                  uint32 // the segment of the last durable record
	trimming, marking, full bool
	condemned               uint32 // the last segment that is known to be damaged
	disk                    diskWatch
	past                    rollbackWatch

	fetching   int
	fetchQueue []*replica
}

// Open recovers the log.
func Open(opts Options) (*Host, error) {
	s := realSizes
	s.segment = cmp.Or(opts.SegmentSize, s.segment)
	return open(opts, realEnvironment(), s)
}

func open(opts Options, w environment, s sizes) (*Host, error) {
	h := &Host{
		opts: opts, logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), env: w, sizes: s,
		groups: map[uint64]*Group{}, replicas: map[uint64]*replica{}, down: map[uint32]bool{}, outbox: map[uint32]*framer{},
	}
	h.close = sync.OnceValue(h.shutDown)
	if err := h.begin(); err != nil {
		w.end()
		return nil, fmt.Errorf("replication log: %w", err)
	}
	return h, nil
}

func (h *Host) begin() error {
	if err := h.recoverLog(); err != nil {
		return err
	}
	if h.opts.Force {
		h.each((*replica).force)
	}
	if b := h.batch; b != nil {
		if err := errors.Join(h.wal.append([]*batch{b}), h.wal.log.Sync()); err != nil {
			return errors.Join(err, h.wal.log.Close())
		}
	}
	h.post(h.saveHistory) // the turn's end also finishes the batch
	return nil
}

// Damaged reports whether Open set a damaged log aside.
func (h *Host) Damaged() bool { return h.damaged }

// Err returns the failure that has stopped the log, if any.
func (h *Host) Err() error {
	if err := h.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (h *Host) fail(err error) {
	if !h.failure.CompareAndSwap(nil, &err) {
		return
	}
	h.logger.Error("the replication log has failed", "error", err)
	h.post(func() {
		h.each((*replica).halt)
		if h.opts.OnFailure != nil {
			h.env.spawn(func() { h.opts.OnFailure(err) }) // Close does not wait for it, so it may call Close
		}
	})
}

// Close stops every group and closes the log.
func (h *Host) Close() error { return h.close() }

func (h *Host) shutDown() error {
	defer h.env.end()
	h.mu.Lock()
	h.enqueue(func() {
		h.each(func(r *replica) {
			r.stop()
			if r.savedCommit < r.commit {
				r.saveVote()
			}
		})
		if h.past.unsaved {
			h.saveHistory()
		}
	})
	h.closed = true
	groups := slices.Collect(maps.Values(h.groups))
	h.mu.Unlock()
	for _, g := range groups {
		g.gate.shut()
	}
	h.work.Wait()
	err := h.wal.log.Close()
	if err == nil && h.Err() == nil {
		err = head{h.first.Load(), h.wal.log.Synced()}.write(h.opts.Dir)
	}
	return cmp.Or(h.Err(), err)
}

// Receive takes a frame from another node's Transport.Send, and owns it from then on: it may give it to buffers.Put.
// It may run a whole turn of the Raft loop, and so call Send.
func (h *Host) Receive(from uint32, frame []byte) error {
	f, err := parseFrame(from, h.opts.Node, frame)
	if err != nil {
		return err
	}
	h.run(func() {
		if !h.checkStamps(from, f.sender, f.receiver) {
			return
		}
		h.receiving = buffers.Share(frame)
		for _, m := range f.messages {
			if r := h.replicas[m.group]; r != nil && r.node != nil && uint64(r.self) == m.GetTo() {
				r.receive(m.Message)
			}
		}
		h.receiving.Release()
		h.receiving = nil
	})
	return nil
}

// bufferOf holds the buffer of a proposed entry that is being stored, which is a leader's frame or else the proposal itself.
func (h *Host) bufferOf(data []byte) *buffers.Shared {
	if h.receiving == nil {
		return buffers.Share(data)
	}
	h.receiving.Hold()
	return h.receiving
}

// SetReachable says whether a node can be reached. One that has not been mentioned can.
func (h *Host) SetReachable(node uint32, up bool) {
	h.post(func() {
		if down, known := h.down[node]; node != h.opts.Node && (!known || down == up) {
			h.down[node] = !up
			if up {
				h.address(node) // the frame's stamps find a rollback even if no group has anything to say
			}
			h.each(func(r *replica) { r.reachabilityChanged(node, up) })
		}
	})
}

// Prune forgets the groups that are stored, not started, and refused by keep. It calls keep before it returns.
func (h *Host) Prune(keep func(group uint64) bool) {
	listed := make(chan []uint64, 1)
	if !h.post(func() { listed <- sortedKeys(h.replicas) }) {
		return
	}
	refused := slices.DeleteFunc(<-listed, keep)
	h.post(func() {
		for _, id := range refused {
			if r := h.replicas[id]; r != nil && r.group == nil {
				r.drop()
			}
		}
	})
}

func sortedKeys[V any](m map[uint64]V) []uint64 { return slices.Sorted(maps.Keys(m)) }

// each goes in order, so that a simulation can be repeated.
func (h *Host) each(visit func(*replica)) {
	for _, id := range sortedKeys(h.replicas) {
		visit(h.replicas[id])
	}
}

func (h *Host) send(group uint64, m *pb.Message, carried []*slot) {
	node := ReplicaID(m.GetTo()).Node()
	if node == h.opts.Node || (h.Err() != nil && m.GetType() != msgHello) {
		return
	}
	f := h.address(node)
	f.add(group, m)
	f.hold(carried)
	if f.len() >= frameSize {
		h.flush(node)
	}
}

// address has a frame sent to a node at the end of this turn, even one with no messages.
func (h *Host) address(node uint32) *framer {
	f := h.outbox[node]
	if f == nil {
		f = &framer{}
		h.outbox[node] = f
	}
	if !f.due {
		f.due = true
		h.addressed = append(h.addressed, node)
	}
	return f
}

func (h *Host) flush(node uint32) {
	if f := h.outbox[node]; f.due {
		f.heads = h.appendStamps(f.heads, node)
		if f.len() > bulkFrame {
			h.allowFor(f.len())
		}
		h.opts.Transport.Send(node, f.frame(), f.sent())
		*f = framer{}
	}
}

// allowFor notes a large frame. Most links are much faster than bulkRate, so the estimate must not run ahead without bound.
func (h *Host) allowFor(size int) {
	travel := time.Duration(size) * time.Second / bulkRate
	limit := max(h.bulkUntil, h.now+max(bulkBacklog, bulkCopies*travel))
	h.bulkUntil = min(max(h.bulkUntil, h.now)+travel, limit)
}
