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

// impatientWriter gives up on a caller who has stopped reading, whose request would
// otherwise keep its answer in memory, and the broker from stopping, for ever.
type impatientWriter struct{ http.ResponseWriter }

func (w impatientWriter) Write(data []byte) (written int, err error) {
	control := http.NewResponseController(w.ResponseWriter)
	for part := range slices.Chunk(data, writeSlice) {
		_ = control.SetWriteDeadline(time.Now().Add(stallTimeout)) // a writer with no deadlines has no peer to wait for
		n, err := w.ResponseWriter.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
