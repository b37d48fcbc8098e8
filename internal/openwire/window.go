package openwire

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// messageKey is what makes two message ids equal.
type messageKey struct {
	connection                  uint64 // hashed
	session, producer, sequence int64
}

func keyOf(id *codec.MessageID) messageKey {
	return messageKey{xxhash.Sum64(id.Producer.Connection), id.Producer.Session, id.Producer.Value, id.Sequence}
}

// dispatched is a message that a consumer has been sent.
type dispatched struct {
	key    messageKey
	tag    uint64
	number int64 // its BrokerSequence

	persistent bool
	priority   uint8
	// maybeAcked says that an acknowledgement may have meant it.
	maybeAcked bool
	// read says that it no longer counts against the prefetch, and ackPending that an open transaction has acknowledged it.
	read, ackPending, settled bool
}

// window lists a consumer's unsettled messages, in the order of their dispatch.
type window struct {
	entries []dispatched
	head    int // those before it are settled
	cursor  int // those before it are read
	settled int
	unread  int
	// unaccounted is how many of the maybeAcked messages the client has acknowledged.
	unaccounted int
}

func (w *window) add(m *codec.Message, tag uint64) {
	w.entries = append(w.entries, dispatched{})
	d := &w.entries[len(w.entries)-1] // filled in place, for a copy of it would stall on the stores just made
	d.key, d.tag, d.number, d.persistent = keyOf(&m.ID), tag, m.ID.BrokerSequence, m.Persistent
	d.priority = min(m.Priority, maxPriority)
	w.unread++
}

func (w *window) live() []dispatched { return w.entries[w.head:] }

// search returns the place of the first entry with at least a number.
func (w *window) search(number int64) int {
	if live := w.live(); len(live) == 0 || live[0].number >= number {
		return w.head
	}
	i, _ := slices.BinarySearchFunc(w.live(), number, func(d dispatched, number int64) int { return cmp.Compare(d.number, number) })
	return w.head + i
}

// find returns the place of an unsettled message, or -1. After a failover the
// client may still name it by the number that it had on the old socket.
func (w *window) find(id *codec.MessageID, renumbered bool) int {
	key := keyOf(id)
	matches := func(d dispatched) bool { return d.key == key && !d.settled }
	if i := w.search(id.BrokerSequence); i < len(w.entries) && matches(w.entries[i]) {
		return i
	}
	if renumbered {
		if i := slices.IndexFunc(w.live(), matches); i >= 0 {
			return w.head + i
		}
	}
	return -1
}

func (w *window) markRead(d *dispatched) {
	if !d.read {
		d.read = true
		w.unread--
	}
}

// noteRead takes a client's word that it has read count more messages, ending with the one at last.
func (w *window) noteRead(last, count int) {
	again := w.entries[last].read
	w.readUpTo(last)
	// After a recover, a client that reads by priority takes new messages before those that it had, and need not name them.
	for i := last + 1; again && count > 0 && i < len(w.entries); i++ {
		if d := &w.entries[i]; !d.read && d.priority > w.entries[last].priority {
			w.markRead(d)
			count--
		}
	}
}

// readUpTo marks every entry up to a place.
func (w *window) readUpTo(last int) {
	for ; w.cursor <= last; w.cursor++ {
		w.markRead(&w.entries[w.cursor])
	}
}

func (w *window) settle(d *dispatched) {
	w.markRead(d)
	d.settled = true
	w.settled++
}

// compact removes the settled entries once they are half of the list, so an entry is moved a constant number of times.
func (w *window) compact() {
	for w.head < len(w.entries) && w.entries[w.head].settled {
		w.head++
	}
	if w.settled <= len(w.entries)/2 {
		return
	}
	w.entries = slices.DeleteFunc(w.entries, func(d dispatched) bool { return d.settled })
	if cap(w.entries) > max(2<<10, 16*len(w.entries)) {
		w.entries = append([]dispatched(nil), w.entries...)
	}
	w.head, w.cursor, w.settled = 0, 0, 0
}
