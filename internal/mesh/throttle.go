package mesh

import (
	"slices"
	"sync"
	"time"
)

const (
	throttleWindow = time.Minute
	linesPerWindow = 20
)

// throttle keeps a node that redials, or a stranger, from filling the log.
type throttle struct {
	mu     sync.Mutex
	since  time.Time
	logged []string
}

// allows lets each line through once in a window, and only so many different ones.
func (t *throttle) allows(line string, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.since) >= throttleWindow {
		t.since, t.logged = now, nil
	}
	if len(t.logged) == linesPerWindow || slices.Contains(t.logged, line) {
		return false
	}
	t.logged = append(t.logged, line)
	return true
}
