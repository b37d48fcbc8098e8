package netio

import (
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// Task is work for a loop.
type Task interface{ Run() }

// TaskFunc makes a Task of a function.
type TaskFunc func()

// Run calls f.
func (f TaskFunc) Run() { f() }

// Loop is one goroutine that serves many connections.
type Loop struct {
	engine *Engine
	index  int
	poller *poller      // nil in a MemoryEngine
	load   atomic.Int64 // connections assigned

	mu      sync.Mutex
	bell    doorbell
	mailbox []Task
	inTurn  bool // the mailbox will be looked at before the loop sleeps
	ringing bool
	stopped bool

	// The rest belongs to the loop's goroutine.
	now           time.Time
	reader        *Conn   // whose input this turn is handling, if any
	lastReader    int     // a descriptor
	sharedUntil   instant // the loop has had more than one reader of late
	conns         map[*Conn]struct{}
	spareMailbox  []Task
	yielding      bool             // the mailbox has had its rounds, and waits for the doorbell
	unwritten     int              // about how much output those in unsettled have been given
	unsettled     worklist[*Conn]  // to settle at the end of this turn
	postponed     worklist[*Conn]  // to continue their output at the doorbell
	unread        worklist[*Conn]  // to continue their input then
	endedLoans    worklist[func()] // done functions of loans that have ended
	timers        timers
	inputBuffers  bufferPool
	outputBuffers bufferPool
	gathered      [][]byte
	writer        socketWriter
	stopping      bool
}

func newLoop(e *Engine, index int) *Loop {
	l := &Loop{engine: e, index: index, conns: map[*Conn]struct{}{}}
	l.timers.init(l)
	l.inputBuffers.init(l, &sharedInputBuffers)
	l.outputBuffers.init(l, &sharedOutputBuffers)
	return l
}

func (l *Loop) stop() (err error) {
	l.mu.Lock()
	l.stopped = true
	l.mailbox = nil
	l.mu.Unlock()
	if l.poller != nil {
		err = l.poller.stop()
	}
	l.timers.clock.Stop()
	l.inputBuffers.trimmer.Stop()
	l.outputBuffers.trimmer.Stop()
	return err
}

// Index returns the loop's number, from 0 to Engine.Loops()-1.
func (l *Loop) Index() int { return l.index }

// Now returns the time at which this turn began. Call it only on the loop.
func (l *Loop) Now() time.Time { return l.now }

// Post runs t on the loop, after the tasks posted before it. Any goroutine may
// call it. After Stop it does nothing.
func (l *Loop) Post(t Task) {
	l.mu.Lock()
	if l.stopped {
		l.mu.Unlock()
		return
	}
	l.mailbox = append(l.mailbox, t)
	l.unlockAndRing(!l.inTurn)
}

func (l *Loop) ring() {
	l.mu.Lock()
	l.unlockAndRing(true)
}

// unlockAndRing releases mu and, if wanted, makes sure that a turn will follow.
func (l *Loop) unlockAndRing(wanted bool) {
	if wanted && !l.ringing {
		l.ringing = true
		l.bell.ring() // under the lock, so that it cannot come after the bell is closed
	}
	l.mu.Unlock()
}

func (l *Loop) hasWork() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.idle()
}

// idle needs mu.
func (l *Loop) idle() bool { return len(l.mailbox) == 0 && !l.hasLeftovers() }

func (l *Loop) hasLeftovers() bool { return l.yielding || !l.postponed.empty() || !l.unread.empty() }

// silenceIfIdle lets the loop sleep if it has no work, and reports whether it did.
func (l *Loop) silenceIfIdle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.idle() {
		return false
	}
	l.ringing = false
	l.bell.silence()
	return true
}

func (l *Loop) beginTurn() {
	l.now = time.Now()
	l.mu.Lock()
	l.inTurn = true
	l.mu.Unlock()
}

// onDoorbell does what was posted, and what was put off so that the loop could poll for I/O.
func (l *Loop) onDoorbell() {
	l.beginTurn()
	l.yielding = false
	l.postponed.drain((*Conn).continueOutput)
	l.endTurn()
	l.unread.drain((*Conn).continueInput)
}

// endTurn runs the mailbox and then writes. If work is left over, it rings for another turn.
func (l *Loop) endTurn() {
	rounds := mailboxRounds
	if l.yielding {
		rounds = 0
	}
	for {
		for rounds > 0 && l.runMailbox() {
			rounds--
		}
		l.settleAll()
		l.endedLoans.drain(func(done func()) { l.run(TaskFunc(done)) })

		l.mu.Lock()
		more := len(l.mailbox) > 0 || !l.unsettled.empty() || !l.endedLoans.empty()
		if more && rounds > 0 {
			l.mu.Unlock()
			l.runMailbox()
			rounds--
			continue
		}
		l.inTurn = false
		l.yielding = more
		l.unlockAndRing(l.hasLeftovers())
		break
	}
	l.reader = nil
}

func (l *Loop) settleAll() {
	l.unwritten = 0
	l.unsettled.drain((*Conn).settle)
}

// runMailbox runs the tasks posted so far, and reports whether there were any.
func (l *Loop) runMailbox() bool {
	l.mu.Lock()
	tasks := l.mailbox
	if len(tasks) == 0 {
		l.mu.Unlock()
		return false
	}
	l.mailbox = l.spareMailbox
	l.mu.Unlock()
	for _, t := range tasks {
		l.run(t)
		if l.unwritten >= earlyWriteBytes {
			l.settleAll()
		}
	}
	l.spareMailbox = recycle(tasks)
	return true
}

func (l *Loop) run(t Task) {
	defer func() {
		if value := recover(); value != nil {
			l.reportPanic(value, "panic in a task")
		}
	}()
	t.Run()
}

func (l *Loop) reportPanic(value any, message string, attributes ...any) {
	options := &l.engine.options
	options.Logger.Error(message, append(attributes, "panic", value, "stack", string(debug.Stack()))...)
	if options.OnPanic != nil {
		options.OnPanic(value)
	}
}

func (l *Loop) shutdownAll() {
	l.stopping = true
	for c := range l.conns {
		if !c.closed {
			c.call(Handler.Shutdown)
		} else if c.lingering {
			c.checkLingerLater()
		}
	}
}

func (l *Loop) abortAll() {
	for c := range l.conns {
		c.settle() // a close frame gets one attempt to be written, however short the wait was
		c.Abort()
	}
}

// worklist is a list that may grow while it is drained, and reuses its memory.
type worklist[T any] struct{ items, spare []T }

func (w *worklist[T]) add(item T) { w.items = append(w.items, item) }

func (w *worklist[T]) empty() bool { return len(w.items) == 0 }

// drain visits the present items. Those added meanwhile wait for the next call.
func (w *worklist[T]) drain(visit func(T)) {
	items := w.items
	if len(items) == 0 {
		return
	}
	w.items = w.spare
	for _, item := range items {
		visit(item)
	}
	w.spare = recycle(items)
}

// recycle empties a list for reuse, unless a burst has made it huge.
func recycle[T any](list []T) []T {
	const maxKept = 1 << 16
	if cap(list) > maxKept {
		return nil
	}
	clear(list)
	return list[:0]
}
