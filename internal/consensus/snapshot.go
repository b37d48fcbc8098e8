package consensus

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	// offerPause is how long a leader waits for a follower to fetch a snapshot before it offers another.
	offerPause = 500 * time.Millisecond
	maxFetches = 8
	chunkSize  = 64 << 10
	// askSize is what precedes Have in a stream: version, group, source and index.
	askSize = 1 + 3*8
)

// offered takes a leader's offer of a snapshot, and reports whether Raft may see it:
// only if the machine needs nothing, or already has it.
func (r *replica) offered(m *pb.Message) bool {
	d := decoder{rest: m.Context}
	c, index := d.config(), m.GetIndex()
	if !c.has(r.self) || (r.suspect() && c.votes(r.self)) {
		return false
	}
	m.Snapshot = describeSnapshot(index, m.GetLogTerm(), c)
	if m.GetTerm() < r.term || index <= max(r.commit, r.synced) || r.termAt(index) == m.GetLogTerm() {
		return true
	}
	if !r.restoring {
		r.offer = m
	}
	return false
}

// fetch starts to restore the snapshot on offer, unless too many others are being fetched.
func (r *replica) fetch() bool {
	h, g, m := r.host, r.group, r.offer
	if m.GetTerm() < r.term || m.GetIndex() <= r.commit || r.leading != nil {
		r.offer = nil
		return false
	}
	if h.fetching >= maxFetches {
		if !r.queued {
			r.queued, h.fetchQueue = true, append(h.fetchQueue, r)
		}
		return false
	}
	h.fetching++
	r.offer, r.busy, r.restoring = nil, true, true
	r.loseVerdicts()
	h.spawn(func() {
		err := g.restore(ReplicaID(m.GetFrom()), m.GetIndex())
		h.post(func() {
			h.fetching--
			for _, waiting := range h.fetchQueue {
				waiting.queued = false
				waiting.touch()
			}
			h.fetchQueue = nil
			if r.group == g {
				r.restored(m, err)
			}
		})
	})
	return true
}

func (r *replica) restored(m *pb.Message, err error) {
	r.touch()
	r.busy, r.restoring = false, false
	if err != nil {
		r.host.logger.Warn("cannot fetch a snapshot", "group", r.id, "from", ReplicaID(m.GetFrom()), "error", err)
		return
	}
	r.setApplied(m.GetIndex())
	r.synced, r.failures, r.retryAt = max(r.synced, m.GetIndex()), 0, 0
	if r.node != nil {
		r.step(m)
	}
}

var errStopped = errors.New("the replica has stopped")

func (g *Group) restore(source ReplicaID, index uint64) error {
	c, err := g.host.opts.Transport.Stream(source.Node())
	if err != nil {
		return err
	}
	defer g.gate.watch(c, source.Node())()
	err = errStopped
	g.gate.pass(func() {
		machine := g.opts.Machine
		ask := le.AppendUint64(le.AppendUint64(le.AppendUint64([]byte{formatVersion}, g.opts.ID), uint64(source)), index)
		err = writeChunked(c, func(w io.Writer) error {
			_, err := w.Write(append(ask, machine.Have()...))
			return err
		})
		if err != nil {
			return
		}
		in := &chunkReader{from: c}
		if err = in.next(); err != nil { // the source refuses, and the machine need not know
			return
		}
		if err = machine.Restore(in); err == nil {
			_, err = io.Copy(io.Discard, in) // only the end shows that the source succeeded
		}
		err = cmp.Or(err, g.sync())
	})
	return err
}

// ServeStream sends a snapshot to the node that opened the stream, and closes that.
func (h *Host) ServeStream(from uint32, c io.ReadWriteCloser) {
	defer func() { _ = c.Close() }()
	if err := h.serve(from, c); err != nil {
		h.logger.Warn("cannot send a snapshot", "node", from, "error", err)
	}
}

func (h *Host) serve(from uint32, c io.ReadWriteCloser) error {
	in := &chunkReader{from: c}
	var ask [askSize]byte
	if _, err := io.ReadFull(in, ask[:]); err != nil {
		return err
	}
	if err := checkVersion(ask[0]); err != nil {
		return err
	}
	h.mu.Lock()
	g := h.groups[le.Uint64(ask[1:])]
	h.mu.Unlock()
	if g == nil || uint64(g.opts.Self) != le.Uint64(ask[9:]) || !g.hasApplied(le.Uint64(ask[17:])) {
		return errStopped
	}
	defer g.gate.watch(c, from)()
	g.serving.Add(1)
	defer g.serving.Add(-1)
	var have bytes.Buffer
	if n, err := have.ReadFrom(io.LimitReader(in, MaxData+1)); err != nil || n > MaxData {
		return cmp.Or(err, ErrTooLarge)
	}
	err := errStopped
	g.gate.pass(func() {
		err = writeChunked(c, func(w io.Writer) error { return g.opts.Machine.Snapshot(have.Bytes(), w) })
	})
	if err == nil {
		_, _ = c.Read(ask[:1]) // the receiver hangs up once it has synced
	}
	return err
}

func (g *Group) hasApplied(index uint64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.applied >= index
}

// writeChunked ends what fill writes with an empty chunk, so that a cut cannot pass for the end.
func writeChunked(to io.Writer, fill func(io.Writer) error) error {
	w := &chunkWriter{to: to, chunk: make([]byte, 4, 512)}
	if err := fill(w); err != nil {
		return err
	}
	if len(w.chunk) > 4 {
		if err := w.flush(); err != nil {
			return err
		}
	}
	return w.flush()
}

type chunkWriter struct {
	to    io.Writer
	chunk []byte // with room for its length
}

func (w *chunkWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		n := min(len(p)-written, chunkSize-len(w.chunk))
		w.chunk = append(w.chunk, p[written:written+n]...)
		written += n
		if len(w.chunk) == chunkSize {
			err = w.flush()
		}
	}
	return written, err
}

func (w *chunkWriter) flush() error {
	le.PutUint32(w.chunk, uint32(len(w.chunk)-4))
	_, err := w.to.Write(w.chunk)
	w.chunk = w.chunk[:4]
	return err
}

type chunkReader struct {
	from io.Reader
	left int
	err  error // io.EOF only after the empty chunk
}

// next makes sure that a chunk has begun, or that the stream is at its proper end.
func (r *chunkReader) next() error {
	if r.left == 0 && r.err == nil {
		var length [4]byte
		if _, err := io.ReadFull(r.from, length[:]); err != nil {
			r.err = cutShort(err)
		} else {
			r.left = int(le.Uint32(length[:]))
			if r.left == 0 {
				r.err = io.EOF
			}
		}
	}
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}

func (r *chunkReader) Read(p []byte) (int, error) {
	_ = r.next()
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.from.Read(p[:min(len(p), r.left)])
	r.left, r.err = r.left-n, cutShort(err)
	return n, r.err
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
