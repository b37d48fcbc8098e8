package consensus

import (
	"errors"
	"io"

	"github.com/leveretmq/leveret/internal/wire"
)

// Each direction of a snapshot stream is a header of numbered fields and then the machine's own
// bytes, all cut into chunks.
const (
	chunkSize       = 64 << 10
	maxStreamHeader = 64 << 10
)

// snapshotRequest is the follower's header. The leader's has no fields yet.
type snapshotRequest struct {
	group  uint64
	source ReplicaID
	index  uint64 // that of the offer
}

// The fields of a snapshotRequest.
const (
	requestGroup  = 1
	requestSource = 2
	requestIndex  = 3
)

func (s snapshotRequest) encode() (b []byte) {
	b = wire.AppendUint(b, requestGroup, s.group)
	b = wire.AppendUint(b, requestSource, uint64(s.source))
	return wire.AppendUint(b, requestIndex, s.index)
}

func parseSnapshotRequest(b []byte) (s snapshotRequest, _ error) {
	r := wire.NewReader(b)
	for r.Next() {
		switch r.Field() {
		case requestGroup:
			s.group = r.Uint()
		case requestSource:
			s.source = ReplicaID(r.Uint())
		case requestIndex:
			s.index = r.Uint()
		}
	}
	return s, r.Err()
}

// writeStream writes the header after its length, and then what fill writes.
func writeStream(to io.Writer, header []byte, fill func(io.Writer) error) error {
	return writeChunked(to, func(w io.Writer) error {
		if _, err := w.Write(append(le.AppendUint32(nil, uint32(len(header))), header...)); err != nil {
			return err
		}
		return fill(w)
	})
}

func readStreamHeader(from io.Reader) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(from, length[:]); err != nil {
		return nil, cutShort(err)
	}
	size := le.Uint32(length[:])
	if size > maxStreamHeader {
		return nil, errMalformed
	}
	header := make([]byte, size)
	_, err := io.ReadFull(from, header)
	return header, cutShort(err)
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
