package netio

// Loopback's segments have 64 KiB, and Linux sends none that the peer's window cannot take whole. A peer that fixes its receive buffer,
// as PerfTest does, often offers a little less, and the sender then waits 200 ms for its probe timer. So output is cut into smaller
// segments until the peer has shown a wide window. Doing so for every peer would cost a third of the rate of large messages.
const (
	// A segment is ended once it has minNarrowSegment bytes, and has about maxNarrowSegment at most.
	minNarrowSegment, maxNarrowSegment = 40 << 10, 48 << 10
	// wideWindow is how many full segments a wide window takes.
	wideWindow = 4
)

// peerWindow is what a connection knows of its peer's receive window.
type peerWindow struct {
	wide bool
	open int // the bytes written since the last segment was ended
}

// plan returns the most that the next write may take of some pending bytes, and whether it must end a segment.
func (w *peerWindow) plan(fd, pending int) (limit int, endSegment bool) {
	if w.wide || w.open+pending < minNarrowSegment {
		return maxWriteBytes, false
	}
	w.wide = hasWideWindow(fd)
	if w.wide {
		return maxWriteBytes, false
	}
	return maxNarrowSegment - min(w.open, minNarrowSegment), true
}

func (w *peerWindow) wrote(size int, endedSegment bool) {
	w.open += size
	if endedSegment {
		w.open = 0
	}
}
