package front

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/segment"
)

// ErrRefused is the outcome of a message that a queue would not take.
var ErrRefused = amqperr.Errorf(frame.ResourceError, "a queue refused the message")

// Confirmer answers the requests of a Confirms.
type Confirmer interface {
	// Confirm gives the outcome of a run of requests: nil, ErrRefused, or a failure of storage or of a node.
	// It may write and may call Conn.Close, but must not commit.
	Confirm(first, last uint64, err error)
}

// Confirms numbers requests from 1, and has them answered in that order, each once the batch that it was added to is
// durable. A connection may have several, such as one for each channel, which do not wait for each other.
type Confirms struct {
	// Stats, if set, is the session whose statistics count the confirms.
	Stats *broker.Session

	conn      *Conn
	confirmer Confirmer
	channel   uint16

	added, committed, answered uint64
	batches                    []batch   // committed, and not yet answered
	refused                    []refusal // sorted by number, unless unsorted says otherwise

	unsorted, dropped bool
	touched, waiting  bool // it is in the list of that name in syncs
}

// batch is the requests after those of the batch before it, up to last.
type batch struct {
	last   uint64
	at     segment.Position
	future *broker.Future
	err    error
}

type refusal struct {
	number uint64
	err    error
}

// A token is a channel's number above a request's.
const numberBits = 48

// Open needs a channel number that no other open Confirms of the connection has.
func (k *Confirms) Open(c *Conn, channel uint16, confirmer Confirmer) {
	k.conn, k.channel, k.confirmer = c, channel, confirmer
}

// NextToken returns the Token for a message that will be the next request added, by which a refusal finds it. It is never zero.
func (k *Confirms) NextToken() uint64 { return uint64(k.channel)<<numberBits | (k.added + 1) }

// Add puts a request in the open batch.
func (k *Confirms) Add() {
	k.added++
	if !k.touched {
		k.touch()
	}
}

func (k *Confirms) touch() {
	c := k.conn
	k.touched, c.uncommitted = true, true
	c.syncs.touched = append(c.syncs.touched, k)
}

// Drop leaves every request unanswered, for a channel that has closed.
func (k *Confirms) Drop() { k.dropped, k.batches, k.refused = true, nil, nil }

// Flush answers what is durable by now, without waiting for the loop to be told so.
func (k *Confirms) Flush() { k.flush(nil) }

// noteRefusal ignores one that is not for a request of this channel after one number and up to another.
func (k *Confirms) noteRefusal(r broker.Refusal, after, last uint64) {
	number := r.Token - uint64(k.channel)<<numberBits
	if number > after && number <= last {
		k.refused = append(k.refused, refusal{number, cmp.Or(r.Cause, ErrRefused)})
		k.unsorted = true
	}
}

// flush answers the batches whose outcome is known, with one call for each run of successes.
// If a sync has failed, that is the outcome of all the others.
func (k *Confirms) flush(syncFailure error) {
	before, reached, done := k.answered, k.answered, 0
	for _, b := range k.batches {
		if b.err == nil && (b.future.Pending() || !k.conn.Broker.Synced(b.at)) {
			if syncFailure == nil {
				break
			}
			b.err = syncFailure
		}
		if !b.future.Pending() {
			b.err = cmp.Or(b.err, b.future.Err())
			for _, r := range b.future.Refused() {
				k.noteRefusal(r, reached, b.last)
			}
		}
		if b.err != nil {
			k.answerUpTo(reached, nil)
			k.answerUpTo(b.last, b.err)
		}
		reached = b.last
		done++
	}
	k.answerUpTo(reached, nil)
	k.batches = slices.Delete(k.batches, 0, done)
	if k.Stats != nil && !k.dropped {
		k.Stats.CountConfirms(int(k.answered-before), int(k.added-k.answered))
	}
}

// answerUpTo gives an outcome to every request up to last, except for those that were refused.
func (k *Confirms) answerUpTo(last uint64, err error) {
	if k.unsorted {
		slices.SortStableFunc(k.refused, func(a, b refusal) int { return cmp.Compare(a.number, b.number) })
		k.unsorted = false
	}
	for len(k.refused) > 0 && k.refused[0].number <= last {
		r := k.refused[0]
		k.refused = k.refused[1:]
		if len(k.refused) > 0 && k.refused[0].number == r.number {
			continue // several queues refused it, and the last one's reason is given
		}
		k.answer(r.number-1, err)
		k.answer(r.number, r.err)
	}
	k.answer(last, err)
}

func (k *Confirms) answer(last uint64, err error) {
	if last <= k.answered {
		return
	}
	first := k.answered + 1
	k.answered = last
	if k.conn.phase != closed {
		k.confirmer.Confirm(first, last, err)
	}
}
