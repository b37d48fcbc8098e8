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
	mu    sync.Mutex
	since time.Time
	said  []string
}

// allows lets each line through once in a window, and only so many different ones.
func (t *throttle) allows(line string, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.since) >= throttleWindow {
		t.since, t.said = now, nil
	}
	if len(t.said) == linesPerWindow || slices.Contains(t.said, line) {
		return false
	}
	t.said = append(t.said, line)
	return true
}
