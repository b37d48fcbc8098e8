package consensus

import "time"

// post has the loop run work, and reports false if the host is closed.
func (h *Host) post(work func()) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.enqueue(work)
}

// enqueue needs mu.
func (h *Host) enqueue(work func()) bool {
	if h.admit(work) {
		h.spawnBy(h.env.loop, h.loop)
	}
	return !h.closed
}

// run is post for a caller that holds no lock. If the loop is at rest, the caller takes its turn, and so wakes no other goroutine.
func (h *Host) run(work func()) {
	h.mu.Lock()
	begins := h.admit(work)
	if begins {
		h.work.Add(1) // under mu, or Close might not wait for it
	}
	h.mu.Unlock()
	if begins {
		h.env.direct(h.firstTurn)
	}
}

// admit needs mu. It adds to the inbox, and reports whether the caller must begin the loop.
func (h *Host) admit(work func()) (begins bool) {
	if h.closed {
		return false
	}
	h.inbox = append(h.inbox, work)
	begins = !h.running
	h.running = true
	return begins
}

func (h *Host) spawn(work func()) { h.spawnBy(h.env.spawn, work) }

func (h *Host) spawnBy(begin func(func()), work func()) {
	h.work.Add(1)
	begin(func() {
		defer h.work.Done()
		work()
	})
}

func (h *Host) after(delay time.Duration, work func()) {
	h.env.after(delay, func() { h.post(work) })
}

// firstTurn leaves further turns to another goroutine, for its own has other things to do.
func (h *Host) firstTurn() {
	defer h.work.Done()
	if h.turn() {
		h.spawnBy(h.env.loop, h.loop)
	}
}

func (h *Host) loop() {
	for h.turn() {
	}
}

// turn empties the inbox, and sends and writes what comes of that. It reports whether there is more.
func (h *Host) turn() (more bool) {
	h.mu.Lock()
	inbox := h.inbox
	h.inbox = h.spare
	h.mu.Unlock()
	h.now = h.env.now()
	for _, work := range inbox {
		work()
	}
	clear(inbox)
	h.spare = inbox[:0]
	for i := 0; i < len(h.touched); i++ {
		r := h.touched[i]
		r.service()
		r.touched, h.touched[i] = false, nil
	}
	h.touched = h.touched[:0]
	for _, node := range h.addressed {
		h.flush(node)
	}
	h.addressed = h.addressed[:0]
	h.submitBatch()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running = len(h.inbox) > 0
	return h.running
}
