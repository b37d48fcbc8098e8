package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// maxIntent is below what one Raft entry can hold. A client's transaction stays under it, but not always what a referee makes of one.
const maxIntent = MaxUncommitted * 7 / 4

const guardedField = 5

// intent is all that another node needs in order to finish a transaction. docs/raft-log-format.md has the layout.
type intent struct {
	// progress is that of the definitions by which it was routed.
	progress uint64
	booked   bool
	// settled are the queues that have prepared its outcomes.
	settled  []uint64
	messages []intendedMessage
	// guarded are the queues that its bookings keep from being deleted for being empty.
	guarded []uint64
}

type intendedMessage struct {
	message.Publishing
	// queues is empty if they are those of the message before.
	queues  []uint64
	durable bool
	// number is zero if it is the transaction's.
	number queue.Number
}

func (in *intent) Fields(c *wire.Codec) {
	wire.Number(c, 1, &in.progress)
	c.Bool(2, &in.booked)
	wire.Packed(c, 3, &in.settled)
	wire.Repeated(c, 4, &in.messages, (*intendedMessage).Fields)
	wire.Packed(c, guardedField, &in.guarded)
}

func (m *intendedMessage) Fields(c *wire.Codec) {
	wire.Packed(c, 1, &m.queues)
	c.Bool(2, &m.durable)
	wire.Number(c, 3, &m.TTL)
	wire.Number(c, 4, &m.Delay)
	wire.Number(c, 5, &m.number.Producer)
	wire.Number(c, 6, &m.number.Value)
	wire.Number(c, 7, &m.number.Floor)
	c.Custom(8, func(b []byte) []byte { return wire.AppendPrefixed(b, 8, m.AppendTo) }, m.Decode)
}

// encodeIntent takes the batch before it has begun. The result is never empty.
func (w *Worker) encodeIntent(settled, guarded []*Queue) ([]byte, error) {
	batch := &w.Batch
	in := intent{progress: max(w.broker.catalog.Progress(), 1), booked: batch.Booked, settled: queueIDs(settled), guarded: queueIDs(guarded)}
	encoded := wire.Encode(slices.Grow([]byte(nil), batch.Size()), &in)
	next := make([]int, len(w.targets)) // in each share
	var queues, before []uint64
	for i := range int32(len(batch.Staged)) {
		queues = queues[:0]
		for k := range w.targets {
			if t := &w.targets[k]; next[k] < len(t.Messages) && t.Messages[next[k]] == i {
				queues = append(queues, t.queue.ID())
				next[k]++
			}
		}
		if len(queues) == 0 { // a fault has refused it
			continue
		}
		m := intendedMessage{number: batch.Number(i)}
		m.Message, m.durable = batch.Message(i)
		m.TTL, m.Delay = batch.Staged[i].TTL, batch.Staged[i].Delay
		if !slices.Equal(queues, before) {
			before = append(before[:0], queues...)
			m.queues = before
		}
		encoded = wire.Encode(encoded, &intent{messages: []intendedMessage{m}})
		if len(encoded) > maxIntent {
			return nil, amqperr.Preconditionf("the transaction and its routes take more than the limit of %d bytes", maxIntent)
		}
	}
	return encoded, nil
}

func queueIDs(queues []*Queue) (ids []uint64) {
	for _, q := range queues {
		ids = append(ids, q.ID())
	}
	return ids
}

// decodeGuarded passes over an intent's messages.
func decodeGuarded(encoded []byte) (guarded []uint64, err error) {
	err = wire.Decode(encoded, func(c *wire.Codec) { wire.Packed(c, guardedField, &guarded) })
	return guarded, err
}

// decodeIntent returns one that borrows the bytes, and in which every message lists its queues.
func decodeIntent(encoded []byte) (in intent, err error) {
	err = wire.Decode(encoded, in.Fields)
	for i := 0; i < len(in.messages) && err == nil; i++ {
		m := &in.messages[i]
		if len(m.queues) == 0 && i > 0 {
			m.queues = in.messages[i-1].queues
		}
		m.Token = uint64(i)
		err = m.Decoded.Decode(m.View())
	}
	return in, err
}

// shares returns the places of each queue's messages.
func (in *intent) shares() map[uint64][]int {
	all := map[uint64][]int{}
	for i := range in.messages {
		for _, id := range in.messages[i].queues {
			all[id] = append(all[id], i)
		}
	}
	return all
}
