package consensus

import (
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/segment"
)

const (
	// writeSize keeps the bytes of one write in the processor's cache from the copy to the system call.
	writeSize     = 512 << 10
	fullDiskPause = 250 * time.Millisecond
	// markDelay is how soon a last sync is recorded, after which damage cannot pass for a torn tail.
	markDelay = 200 * time.Millisecond
)

// batch is the records of one turn of the loop, and what waits for them to be durable.
type batch struct {
	host    *Host
	records []record
	replies []reply
	then    []func() // run on the loop once it is durable
	done    bool
}

// reply holds messages that may be sent only once the batch is durable.
type reply struct {
	replica  *replica
	node     *raft.RawNode
	messages []*pb.Message
}

// wal writes batches in order, while the sync of earlier ones is under way.
type wal struct {
	log *segment.Log

	mu      sync.Mutex
	queue   []*batch
	writing bool

	buffer segment.Batch // the writer's own
}

// currentBatch returns the batch of this turn of the loop.
func (h *Host) currentBatch() *batch {
	if h.batch == nil {
		h.batch = &batch{host: h}
	}
	return h.batch
}

// onceDurable runs work when the records of this turn, of which there must be one, are durable.
func (h *Host) onceDurable(work func()) { h.batch.then = append(h.batch.then, work) }

func (h *Host) submitBatch() {
	b, w := h.batch, &h.wal
	h.batch = nil
	if b == nil || h.Err() != nil {
		return
	}
	h.unsynced = append(h.unsynced, b)
	h.checkDiskSoon()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, b)
	if !w.writing {
		w.writing = true
		h.spawn(h.write)
	}
}

func (h *Host) write() {
	for w := &h.wal; ; {
		w.mu.Lock()
		batches := w.queue
		w.writing = len(batches) > 0
		w.mu.Unlock()
		if len(batches) == 0 {
			return
		}
		if err := w.append(batches); segment.IsFull(err) && w.log.Err() == nil {
			h.post(h.awaitRoom)
			return
		} else if err != nil {
			h.fail(err)
			return
		}
		w.log.AfterSync(w.log.Appended(), batches[len(batches)-1])
		w.mu.Lock()
		w.queue = append([]*batch(nil), w.queue[len(batches):]...)
		w.mu.Unlock()
	}
}

// awaitRoom steps down in every group, and tries the write again later.
func (h *Host) awaitRoom() {
	if !h.full {
		h.logger.Error("the disk has no room for the replication log")
	}
	h.full = true
	h.each(func(r *replica) {
		if r.leading != nil {
			r.stepDown()
		}
	})
	h.after(fullDiskPause, func() { h.spawn(h.write) })
}

// append can be repeated after an error.
func (w *wal) append(batches []*batch) error {
	reader := w.log.NewReader()
	defer reader.Release()
	defer w.buffer.Reset()
	var buffered []*record
	for _, b := range batches {
		for i := range b.records {
			rec := &b.records[i]
			if rec.at.Segment() != 0 {
				continue
			}
			data := rec.data
			if rec.from != 0 {
				var err error
				if data, err = readEntry(&reader, rec.from); err != nil {
					return err
				}
			}
			offset, payload := w.buffer.Add(rec.kind, len(rec.head)+len(data))
			copy(payload[copy(payload, rec.head):], data)
			rec.at, buffered = segment.At(0, offset), append(buffered, rec)
			if w.buffer.Len() >= writeSize {
				if err := w.flush(buffered); err != nil {
					return err
				}
				buffered = buffered[:0]
			}
		}
	}
	return w.flush(buffered)
}

func (w *wal) flush(buffered []*record) error {
	if len(buffered) == 0 {
		return nil
	}
	a, err := w.log.Append(&w.buffer, 0)
	if err != nil {
		return err
	}
	for _, rec := range buffered {
		rec.at += a.Base()
	}
	a.Commit()
	w.buffer.Reset()
	return nil
}

// Synced implements segment.Waiter.
func (b *batch) Synced(err error) {
	if err != nil {
		b.host.fail(err)
		return
	}
	b.host.run(func() { b.host.durable(b) })
}

// durable finishes the batches up to one that has been synced.
func (h *Host) durable(last *batch) {
	active := h.active
	h.disk.log = 0
	h.judgeDisk()
	for h.full = false; !last.done && h.Err() == nil; {
		b := h.unsynced[0]
		h.unsynced[0], h.unsynced = nil, h.unsynced[1:]
		b.done = true
		for i := range b.records {
			rec := &b.records[i]
			if rec.owner != nil {
				rec.owner.recordDurable(rec)
			}
			h.noteDurable(rec)
			h.active = rec.at.Segment()
		}
		for _, reply := range b.replies {
			if reply.replica.node == reply.node {
				reply.replica.deliver(reply.messages)
				reply.replica.advance()
			}
		}
		for _, work := range b.then {
			work()
		}
		b.records, b.replies, b.then = nil, nil, nil
	}
	if h.active != active {
		h.trim()
	}
	if !h.marking {
		h.marking = true
		h.after(markDelay, func() {
			h.marking = false
			h.spawn(func() {
				if err := h.wal.log.Sync(); err != nil {
					h.fail(err)
				}
			})
		})
	}
}

func (r *replica) recordDurable(rec *record) {
	r.touch()
	if rec.kind == kindState {
		r.stateIn = rec.at.Segment()
	}
	if s := rec.slot; s != nil {
		s.at = rec.at
		if r.node == nil || s.index <= r.applied || r.bytesBetween(r.applied, s.index-1) > r.host.sizes.cached {
			s.evict()
		}
	}
}

// writing reports whether any of the replica's records is not yet durable.
func (r *replica) writing() bool { return r.lastBatch != nil && !r.lastBatch.done }
