// Package netio runs connections on event loops. It owns listeners, TLS, buffers
// and back-pressure, and knows no protocol.
//
// A loop works in turns. A turn reads the clock once, handles one read or one
// ring of its doorbell, runs the mailbox, and then writes once to each connection
// that has new output.
//
// Invariants:
//   - A connection stays on one loop. Its Handler is called only there, and never
//     from inside a Conn method.
//   - Every Handler gets Closed exactly once, as its last call.
//   - Input that has arrived is delivered before Closed, unless we close first or
//     a hold outlasts the grace given to a peer that has gone.
//   - An open connection has one descriptor and no goroutine, with TLS too. An idle one holds no buffer of ours.
//   - A loop never blocks on a peer.
//   - No input waits in order to be batched, unless Options.StreamDelay asks for that.
package netio

import "time"

const (
	// readBufferSize is the most that one turn reads.
	readBufferSize = 1 << 20
	// For sharedFor after a loop has read another connection, a read is sized to take readShare, but is at least minReadSize.
	sharedFor, readShare, minReadSize = 200 * time.Millisecond, 200 * time.Microsecond, 64 << 10
	// heldFramedInput is how much a held connection with a Framing buffers before it is no longer read.
	heldFramedInput = 256 << 10
	// congestionMark is the pending output at which a connection is Congested.
	congestionMark = 1 << 20
	// timingStep is how much output is queued between looks at the clock.
	timingStep = 32 << 10
	// backlogCap is the pending copied output above which input is held, until half has gone.
	backlogCap = 8 << 20
	// maxWriteBytes and maxWriteSlices (IOV_MAX) bound a connection's write in one turn.
	maxWriteBytes  = 2 << 20
	maxWriteSlices = 1024
	// earlyWriteBytes of output are written before the next task, so that a fan-out reuses one buffer while it is in the cache.
	earlyWriteBytes = 128 << 10
	// Output of up to gatherBytes may wait one poll, if the last write was within gatherWindow.
	gatherBytes  = 32 << 10
	gatherWindow = 100 * time.Microsecond
	// mailboxRounds is how many generations of tasks run before I/O is polled again.
	mailboxRounds = 4
	// timerTick is the grid that timers fire on, so that neighbours share a wake-up.
	timerTick = 50 * time.Millisecond
)

// timeouts are an engine's bounds on slow peers. Tests change them.
type timeouts struct {
	handshake time.Duration // to complete a TLS handshake
	linger    time.Duration // for a closing connection to make progress
	grace     time.Duration // for a hold to end once the peer has gone
	share     time.Duration // of a turn, for sending from a backlog
}

var defaultTimeouts = timeouts{
	handshake: 10 * time.Second, linger: 5 * time.Second, grace: 10 * time.Second, share: 250 * time.Microsecond,
}
