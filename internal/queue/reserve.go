package queue

import (
	"sync/atomic"

	"github.com/leveretmq/leveret/index"
)

// A transaction must know that every queue will take its messages before it gives any of them one, and it may hold
// only one queue's lock at a time. So it first reserves room in each. Other publishers count that room as used.

// reservations is the room that transactions have reserved in a queue. While there are shares, the queue is not deleted for being empty.
type reservations struct {
	shares, count, bytes atomic.Int64
	// made counts all that there have been. It needs the queue's lock.
	made uint64
}

// add needs the queue's lock.
func (r *reservations) add(room index.Totals) reservation {
	r.made++
	r.shares.Add(1)
	r.count.Add(int64(room.Count))
	r.bytes.Add(room.Bytes)
	return reservation{r, room}
}

func (r *reservations) addTo(t index.Totals) index.Totals {
	t.Count += int(r.count.Load())
	t.Bytes += r.bytes.Load()
	return t
}

// reservation is one transaction's part of that.
type reservation struct {
	in   *reservations
	room index.Totals
}

// Unreserve gives back the room that Reserve has taken for the share, if any. It needs no lock.
func (s *Share) Unreserve() {
	if r := &s.reservation; r.in != nil {
		r.in.shares.Add(-1)
		r.in.count.Add(int64(-r.room.Count))
		r.in.bytes.Add(-r.room.Bytes)
		*r = reservation{}
	}
}

// CountsOn reports whether a transaction fails without the share's queue, if that is durable.
// A subscription or a reply queue may go at any time, but a sender counts on a queue that it has named.
func (t *Terms) CountsOn(share *Share) bool { return t.AllOrNothing && share.Named }

// Reserve makes sure that the queue will take a share, and so holds off a deletion for being empty. If it will not, Reserve returns the first message that would be refused.
func (q *Queue) Reserve(w *Work, share *Share) (refused *Staged) {
	q.Lock()
	defer q.Unlock()
	b := &w.Batch
	missed := (q.deleted || q.deleting) && b.CountsOn(share) && q.config.Durable
	switch {
	case len(share.Messages) == 0:
		return nil
	case missed || q.sealed:
		return &b.Staged[share.Messages[0]]
	case q.deleted || !q.knowsRoom():
		return nil
	}
	var room index.Totals
	if q.rules.Rejects() {
		room, refused = q.roomFor(b, share)
	}
	if refused == nil {
		share.reservation = q.reserved.add(room)
	}
	return refused
}

// knowsRoom needs the lock. A recovering queue knows only if it has no limit at which it refuses messages.
func (q *Queue) knowsRoom() bool { return q.serving || q.recovering && !q.rules.Rejects() }

// roomFor returns the room that a share needs, or else the first of its messages that does not fit.
func (q *Queue) roomFor(b *Batch, share *Share) (room index.Totals, refused *Staged) {
	ahead := q.incoming()
	var credit index.Totals
	if ahead.Count == 0 && !q.Journaled() {
		credit = q.idleCredit(len(share.Messages))
	}
	for _, i := range share.Messages {
		m := &b.Staged[i]
		if q.lacksRoom(index.Totals{Count: ahead.Count + room.Count, Bytes: ahead.Bytes + room.Bytes}, m) {
			return room, m
		}
		if credit.Count > 0 && credit.Bytes > 0 && m.Delay == 0 && !m.grouped {
			credit.Count--
			credit.Bytes -= int64(m.size) + DeliveryOverhead
		} else {
			room.Count++
			room.Bytes += int64(m.size)
		}
	}
	return room, nil
}

// Book is Reserve for messages that are still on another node, of which only the sizes are known.
// If there is room, it returns the Share whose Unreserve gives that back.
func (q *Queue) Book(sizes []uint32) (booked *Share, err error) {
	q.Lock()
	knowsRoom := q.knowsRoom()
	q.Unlock()
	if !knowsRoom {
		return nil, ErrNotServing
	}
	w, share := new(Work), new(Share)
	for i, size := range sizes {
		w.Batch.Staged = append(w.Batch.Staged, Staged{size: size})
		share.Messages = append(share.Messages, int32(i))
	}
	if q.Reserve(w, share) != nil {
		return nil, nil
	}
	return share, nil
}

// Hold is Book for no room, and so only holds off a deletion for being empty. It returns nil if that has begun.
func (q *Queue) Hold() (held *Share, err error) {
	q.Lock()
	defer q.Unlock()
	switch {
	case q.sealed:
		return nil, nil
	case !q.serving && !q.recovering:
		return nil, ErrNotServing
	}
	return &Share{reservation: q.reserved.add(index.Totals{})}, nil
}

// idleCredit returns how much would go straight to waiting consumers, and so needs no room.
func (q *Queue) idleCredit(most int) (credit index.Totals) {
	if q.messages.HasReady() || !q.dispatches() || q.filter != nil {
		return credit
	}
	for _, c := range q.consumers {
		if c.next != nil && c.hasCredit() && c.channel.limit.Load() == 0 {
			credit.Count += min(c.prefetch-c.unsettled, most)
			credit.Bytes += int64(inboxBytes - c.backlog)
		}
	}
	return credit
}
