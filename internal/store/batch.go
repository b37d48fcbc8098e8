package store

import (
	"slices"
	"unsafe"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/segment"
)

// Batch stores messages, and their admission to queues, as one atomic group:
// Add the messages, Begin, then for each queue Append and Log under its lock, and Commit.
// A message that no queue admits is never recovered.
type Batch struct {
	store     *Store
	records   [2]segment.Batch
	extra     [2]int
	appenders [2]segment.Appender
	open      [2]bool
	buf       []byte
	lent      []byte
}

// Ref is a message's place in its Batch.
type Ref struct {
	offset  uint32
	durable bool
}

// Durable reports whether the message goes to the durable log.
func (r Ref) Durable() bool { return r.durable }

// NewBatch returns an empty batch, which can be used again after each Commit or Reset.
func (s *Store) NewBatch() Batch { return Batch{store: s} }

// routeSpace is the most that one message in one queue adds in enqueue records, counting the second copy of each.
const routeSpace = segment.HeaderSize + enqueuePrefix + 2*maxEntrySize

// Add copies in a message that may be appended to a number of queues.
func (b *Batch) Add(m *message.Message, durable bool, queues int) Ref {
	durable = durable && b.store.Durable()
	log := logIndex(durable)
	var offset uint32
	var payload []byte
	if len(m.Body) >= minLoan && !durable && within(m.Body, b.lent) {
		offset, payload = b.records[log].AddLent(kindMessage, m.Size()-len(m.Body), m.Body)
	} else {
		offset, payload = b.records[log].Add(kindMessage, m.Size())
	}
	m.Encode(payload)
	b.extra[log] += queues * routeSpace
	return Ref{offset, durable}
}

// minLoan is the smallest body that costs more to copy than to keep track of.
const minLoan = 256

// Lend says that some bytes stay as they are until the batch has begun or been reset. That saves
// a copy of each transient body among them. It holds for later batches too, until the next call.
func (b *Batch) Lend(bytes []byte) { b.lent = bytes }

// within reports whether part, which is not empty, lies in the memory of whole.
func within(part, whole []byte) bool {
	start := uintptr(unsafe.Pointer(&part[0])) - uintptr(unsafe.Pointer(unsafe.SliceData(whole)))
	return start < uintptr(len(whole)) && len(part) <= len(whole)-int(start)
}

// Message borrows one that has been added, until the batch begins.
func (b *Batch) Message(ref Ref) (m message.Message) {
	m.Decode(b.records[logIndex(ref.durable)].Payload(ref.offset))
	return m
}

// PlanLate makes room for AddLate, of a message that takes up to size bytes.
func (b *Batch) PlanLate(size int) {
	b.extra[logIndex(b.store.Durable())] += segment.HeaderSize + size + routeSpace
}

// AddLate is Add, of a durable message for one queue, after Begin. It is for a record of what the batch has done.
func (b *Batch) AddLate(m *message.Message) Ref {
	durable := b.store.Durable()
	appender := &b.appenders[logIndex(durable)]
	b.buf = slices.Grow(b.buf[:0], m.Size())[:m.Size()]
	m.Encode(b.buf)
	return Ref{appender.Add(kindMessage, b.buf).Offset() - appender.Base().Offset(), durable}
}

// PlanSettles makes room for LogSettled, of up to count messages.
func (b *Batch) PlanSettles(count int) {
	if b.store.Durable() {
		b.extra[durableLog] += count * (segment.HeaderSize + 8 + settleRunSize)
	}
}

// Size returns the most bytes that the batch will take in the logs.
func (b *Batch) Size() int {
	return b.records[0].Len() + b.records[1].Len() + b.extra[0] + b.extra[1]
}

// Begin writes the messages. If it fails the batch is reset; otherwise Commit must follow soon,
// for other durable batches wait.
func (b *Batch) Begin() error {
	err := b.store.Err()
	for log := 0; log < len(b.records) && err == nil; log++ {
		if b.extra[log]+b.records[log].Len() > 0 {
			b.appenders[log], err = b.store.logs[log].Append(&b.records[log], b.extra[log])
			b.open[log] = err == nil
		}
	}
	if err != nil {
		b.Commit()
	}
	return err
}

// Append admits a message to a queue.
func (b *Batch) Append(q *Queue, ref Ref, priority uint8, size uint32, deadline, now int64) index.Seq {
	base := b.appenders[logIndex(ref.durable)].Base()
	entry := index.Entry{Offset: base.Offset() + ref.offset, Size: size, Deadline: deadline}
	return q.Index.Append(index.LaneOf(priority, ref.durable), base.Segment(), entry, now)
}

// Place returns what AppendAll needs to know of a message with a body of some size.
func (r Ref) Place(size uint32) index.Place { return index.Place{Offset: r.offset, Size: size} }

// AppendAll is Append for messages of one log that have no priority and no deadline.
func (b *Batch) AppendAll(q *Queue, durable bool, places []index.Place, now int64) {
	base := b.appenders[logIndex(durable)].Base()
	q.Index.AppendAll(index.LaneOf(0, durable), base.Segment(), base.Offset(), places, now)
}

// Item describes a message that no queue has admitted, so that a Reader can read it before Commit.
func (b *Batch) Item(ref Ref) index.Item {
	base := b.appenders[logIndex(ref.durable)].Base()
	return index.Item{Seq: index.LaneOf(0, ref.durable).First(), Segment: base.Segment(), Offset: base.Offset() + ref.offset, Fresh: true}
}

// Log records what has been appended to a queue. It must come before the queue is unlocked or anything in it is settled.
func (b *Batch) Log(q *Queue) {
	q.Index.Log(func(run index.Run) uint32 {
		durable := run.First.Lane().Durable()
		appender := &b.appenders[logIndex(durable)]
		b.buf = appendEnqueue(b.buf[:0], q.id, run)
		link := appender.Add(kindEnqueue, b.buf).Offset()
		if durable && len(run.Entries) > 1 {
			appender.Add(kindEnqueue, b.buf) // a second copy, so that one damaged record cannot lose many messages
		}
		return link
	})
}

// LogSettled makes what has just been settled in a locked queue part of the batch's group.
func (b *Batch) LogSettled(q *Queue) {
	if len(q.settled) > 0 {
		b.appenders[durableLog].Add(kindSettle, q.settled)
		q.settled = q.settled[:0]
	}
}

// Commit ends the group and resets the batch. The group is durable once the
// store has synced up to the position returned, which is zero if nothing needs that.
func (b *Batch) Commit() (end segment.Position) {
	for log, open := range b.open {
		if open {
			end = max(end, b.appenders[log].Commit())
		}
	}
	b.Reset()
	return end
}

// Reset forgets the messages of a batch that has not begun.
func (b *Batch) Reset() {
	b.records[0].Reset()
	b.records[1].Reset()
	b.extra, b.open = [2]int{}, [2]bool{}
}
