package api

import (
	"net/http"
	"slices"
	"time"
)

// A caller has stallTimeout to take each writeSlice of an answer.
const (
	stallTimeout = 30 * time.Second
	writeSlice   = 64 << 10
)

// deadlineWriter gives up on a caller who has stopped reading, whose request would
// otherwise keep its answer in memory, and the broker from stopping, for ever.
type deadlineWriter struct{ http.ResponseWriter }

// Unwrap lets an http.ResponseController flush.
func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w deadlineWriter) extendDeadline() {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout)) // a writer with no deadlines has no peer to wait for
}

func (w deadlineWriter) WriteHeader(status int) {
	w.extendDeadline()
	w.ResponseWriter.WriteHeader(status)
}

func (w deadlineWriter) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, writeSlice) {
		w.extendDeadline()
		n, err := w.ResponseWriter.Write(part)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
