package openwire

import "github.com/leveretmq/leveret/internal/openwire/codec"

// An acknowledgement names the first and the last message that the program has read, and says how many there were.
// Most clients read in the order of dispatch, so that is a range of the window. But one with messagePrioritySupported
// takes the highest priority that has arrived, and nothing on the wire says which kind a client is.
//
// So a message counts as acknowledged only if it must have been read in both orders. The others that may be meant are marked
// maybeAcked. They are settled once the client has acknowledged as many unidentified messages as are marked. Otherwise they are redelivered.

// span is an acknowledgement's place in the window.
type span struct {
	first, last int // last is -1 if the window lacks the message
	count       int
	// named says that the client has named the message at first, and current that it knows it from this socket.
	named, current bool
}

// spanOf reports false if only the last message can be trusted, for the others may be ones that the program has not seen.
func (k *consumer) spanOf(m *codec.MessageAck) (s span, ok bool) {
	w, renumbered := &k.window, k.conn.reconnected
	last := w.find(&m.Last, renumbered)
	alone := span{first: last, last: last, count: 1, named: true, current: true}
	hasFirst := m.First.Producer.Connection != nil
	// The client leaves First out for one expired message, which says nothing of those before it.
	if last < 0 || m.Type == codec.AckIndividual || m.Type == codec.AckDelivered || m.Type == codec.AckExpired && !hasFirst {
		return alone, last >= 0
	}
	s = span{first: w.head, last: last, count: int(m.Count)}
	if hasFirst {
		s.first = w.find(&m.First, renumbered)
		s.named = s.first >= 0
	}
	switch {
	case s.named:
		s.current = w.entries[s.first].number == m.First.BrokerSequence
	case hasFirst && renumbered:
		return alone, false
	case hasFirst: // it has expired or been poisoned since
		s.first = min(w.search(m.First.BrokerSequence), last)
	}
	// After a failover the messages have been sent again, perhaps with others among them.
	if renumbered && !s.current && (s.first > last || w.unsettled(s.first, last) > s.count) {
		return alone, false
	}
	return s, true
}

func (w *window) unsettled(first, last int) (count int) {
	for i := first; i <= last; i++ {
		if !w.entries[i].settled {
			count++
		}
	}
	return count
}

// appendRange appends the places of the unsettled messages from first to last.
func (w *window) appendRange(places []int, first, last int) []int {
	for i := first; i <= last; i++ {
		if !w.entries[i].settled {
			places = append(places, i)
		}
	}
	return places
}

// isRange reports whether a span can mean only the messages from its first to its last.
func (w *window) isRange(s span) bool {
	count := w.unsettled(s.first, s.last)
	if s.first > s.last || count > s.count {
		return false
	}
	top := w.entries[s.last].priority
	lowest := top
	for i := s.first; i < s.last; i++ {
		if d := &w.entries[i]; !d.settled && (i > s.first || !s.named) {
			lowest = min(lowest, d.priority)
		}
	}
	if lowest == top && (count == s.count || !s.current) {
		return true
	}
	for i := w.head; i < len(w.entries); i++ {
		if (i < s.first || i > s.last) && w.mayMean(s, i) {
			return false
		}
	}
	return true
}

// mayMean reports whether a client can have read a message between a span's first and its last.
func (w *window) mayMean(s span, i int) bool {
	switch d := &w.entries[i]; {
	case d.settled:
		return false
	case i < s.first:
		return d.priority < w.entries[s.first].priority
	case i > s.last:
		return d.priority > w.entries[s.last].priority
	}
	return true
}

// hasRead reports whether a client must have read a message before the one at last, in either order.
func (w *window) hasRead(i, last int) bool {
	return i <= last && w.entries[i].priority >= w.entries[last].priority
}

// identify appends the places of the messages that a span must mean. With remember, it also sets and resolves maybeAcked.
// With lenient, the count may be too low, as it is when a topic's listener has thrown in a dups-ok session.
func (w *window) identify(places []int, s span, remember, lenient bool) []int {
	if w.isRange(s) && (w.unaccounted == 0 || !remember) {
		return w.appendRange(places, s.first, s.last)
	}
	unaccounted := 0
	if remember {
		unaccounted = w.unaccounted
	}
	var possible, earlier []int
	for i := w.head; i < len(w.entries); i++ {
		marked := remember && w.entries[i].maybeAcked && !w.entries[i].settled
		switch {
		case i == s.last || i == s.first && s.named:
			places = append(places, i)
		case (marked || w.mayMean(s, i)) && w.hasRead(i, s.last):
			earlier = append(earlier, i)
		case marked || s.count > 2 && w.mayMean(s, i):
			possible = append(possible, i)
		}
	}
	unaccounted += s.count - len(places)
	switch {
	case len(earlier) > unaccounted && !lenient: // some have been recovered, and wait in the client to be read again
		w.markAllRead(earlier)
		possible = nil
	case len(earlier)+len(possible) == unaccounted && s.current:
		places = append(append(places, earlier...), possible...)
		possible = nil
	default:
		places = append(places, earlier...)
		unaccounted -= len(earlier)
	}
	if remember {
		w.markMaybeAcked(possible, unaccounted, s.current)
	}
	return places
}

func (w *window) markAllRead(places []int) {
	for _, i := range places {
		w.markRead(&w.entries[i])
	}
}

// markMaybeAcked replaces the set of marked messages, and notes how many of them the client has acknowledged. A count that cannot be right is dropped.
func (w *window) markMaybeAcked(places []int, acknowledged int, trusted bool) {
	for i := range w.live() {
		w.live()[i].maybeAcked = false
	}
	w.unaccounted = 0
	if !trusted || acknowledged <= 0 || acknowledged >= len(places) {
		return
	}
	w.unaccounted = acknowledged
	for _, i := range places {
		w.entries[i].maybeAcked = true
	}
}
