package remote

import (
	"errors"
	"math"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// frameKind is the first byte of a frame. Numbered fields follow it. A frame of an unknown kind is passed over.
type frameKind byte

const (
	// From the node that has the client.
	frameRequest frameKind = iota + 1
	framePublish
	frameSettle
	// From the node that serves the queue.
	frameReply
	framePublished
	frameDeliver
	frameLeader
	// The first on a link.
	frameHello
	// From the node that serves the queue.
	frameHandOver
)

// The fields of framePublish. Each message is the last of the fields that describe it.
const (
	publishID wire.Field = iota + 1
	publishProgress
	publishAtomic
	publishMoving
	publishAllOrNothing
	publishSettlements // as in frameSettle
	publishQueues      // packed ids, which hold for the next message and those after it
	publishDurable
	publishDelay
	publishTTL // one more than it is
	publishMessage
	publishTicket
	publishPlace // of the next message, if that is not the one after the last
	publishBooking
	publishProducer // to whom the next number belongs
	publishNumber
	publishUnsent
	publishFloor
	publishBooked
	publishPreparing
)

// The fields of a ticket.
const (
	ticketQueue wire.Field = iota + 1
	ticketTerm
	ticketSerial
	ticketFloor
)

// The fields of frameDeliver. A delivery or an ending is the last of the fields that describe it.
const (
	deliverSession  wire.Field = iota + 1
	deliverConsumer            // holds for the rest of the frame, or until the next
	deliverRedelivered
	deliverFirstOfGroup
	deliverReturns
	deliverSeq
	deliverMessage
	deliverEnding
)

// The values of deliverEnding.
const (
	endingCancelled = iota + 1
	endingMoved
)

// The fields of frameSettle, each of which may be repeated, and those inside them.
const (
	settleRun wire.Field = iota + 1
	settleWindow
)

const (
	runSession wire.Field = iota + 1
	runOutcome
	runFirst
	runCount // of a window, the bytes that are given back
)

func encodeFrame(kind frameKind, r wire.Record) []byte { return wire.Encode([]byte{byte(kind)}, r) }

// appendMessage appends a field that holds a message as it is stored.
func appendMessage(b []byte, field wire.Field, m *message.Message) []byte {
	return wire.AppendPrefixed(b, field, m.AppendTo)
}

// appendDelivery leaves out the Tag, for both ends count those.
func appendDelivery(b []byte, d *broker.Delivery) []byte {
	b = wire.AppendBool(b, deliverRedelivered, d.Redelivered)
	b = wire.AppendBool(b, deliverFirstOfGroup, d.FirstOfGroup)
	b = wire.AppendUint(b, deliverReturns, uint64(d.Returns))
	b = wire.AppendUint(b, deliverSeq, uint64(d.Seq))
	return appendMessage(b, deliverMessage, &d.Message)
}

// deliveries reads the fields of frameDeliver.
type deliveries struct {
	wire.Reader
	consumer uint64
}

// next reads a delivery into d, or else an ending. It reports false at the end of the frame, or after an error.
func (r *deliveries) next(d *broker.Delivery) (ending uint64, ok bool) {
	d.Redelivered, d.FirstOfGroup, d.Returns, d.Seq = false, false, 0, 0
	for r.Next() {
		switch r.Field() {
		case deliverConsumer:
			r.consumer = r.Uint()
		case deliverRedelivered:
			d.Redelivered = r.Bool()
		case deliverFirstOfGroup:
			d.FirstOfGroup = r.Bool()
		case deliverReturns:
			d.Returns = uint16(r.Uint())
		case deliverSeq:
			d.Seq = index.Seq(r.Uint())
		case deliverEnding:
			return max(r.Uint(), endingCancelled), r.Err() == nil
		case deliverMessage:
			if !d.Decode(r.Bytes()) {
				r.Fail()
			}
			return 0, r.Err() == nil
		}
	}
	return 0, false
}

// windowCost is what a delivery takes of its session's window. Both ends work it out, so it depends on the message alone.
func windowCost(d *broker.Delivery) int { return d.Size() + 16 }

// run is an outcome for consecutive deliveries of a session.
type run struct {
	session      uint64
	outcome      queue.Outcome
	first, count uint64
}

func (r run) appendTo(b []byte, field wire.Field) []byte {
	b, start := wire.Begin(b, field)
	b = wire.AppendUint(b, runSession, r.session)
	b = wire.AppendUint(b, runOutcome, uint64(r.outcome))
	b = wire.AppendUint(b, runFirst, r.first)
	b = wire.AppendUint(b, runCount, r.count)
	wire.End(b, start)
	return b
}

func parseRun(b []byte) (r run, err error) {
	in := wire.NewReader(b)
	for in.Next() {
		switch in.Field() {
		case runSession:
			r.session = in.Uint()
		case runOutcome:
			r.outcome = queue.Outcome(min(in.Uint(), math.MaxUint8))
		case runFirst:
			r.first = in.Uint()
		case runCount:
			r.count = in.Uint()
		}
	}
	if r.outcome > queue.PassedOn || r.count == 0 || r.count > math.MaxInt32 {
		in.Fail()
	}
	return r, in.Err()
}

// runs writes the fields of frameSettle, with one run for consecutive tags.
type runs struct {
	b    []byte
	open run
}

func (r *runs) add(session uint64, outcome queue.Outcome, tag uint64) {
	if o := &r.open; session != o.session || outcome != o.outcome || tag != o.first+o.count || o.count == math.MaxInt32 {
		r.end()
		r.open = run{session: session, outcome: outcome, first: tag}
	}
	r.open.count++
}

func (r *runs) end() []byte {
	if r.open.count > 0 {
		r.b = r.open.appendTo(r.b, settleRun)
	}
	r.open = run{}
	return r.b
}

// ticket numbers a frame's share for a replicated queue, as queue.Ticket does. One with no serial has the queue left out.
type ticket struct{ queue, term, serial, floor uint64 }

func (t ticket) appendTo(b []byte) []byte {
	b, start := wire.Begin(b, publishTicket)
	b = wire.AppendUint(b, ticketQueue, t.queue)
	b = wire.AppendUint(b, ticketTerm, t.term)
	b = wire.AppendUint(b, ticketSerial, t.serial)
	b = wire.AppendUint(b, ticketFloor, t.floor)
	wire.End(b, start)
	return b
}

func parseTicket(b []byte) (t ticket, err error) {
	in := wire.NewReader(b)
	for in.Next() {
		switch in.Field() {
		case ticketQueue:
			t.queue = in.Uint()
		case ticketTerm:
			t.term = in.Uint()
		case ticketSerial:
			t.serial = in.Uint()
		case ticketFloor:
			t.floor = in.Uint()
		}
	}
	return t, in.Err()
}

// hello is the body of frameHello.
type hello struct{ run uint64 }

func (h *hello) Fields(c *wire.Codec) { wire.Number(c, 1, &h.run) }

// leader is the body of frameLeader.
type leader struct {
	queue, term uint64
	// founding rises if the queue gets a new Raft group, whose terms begin again.
	founding uint32
	// awaitsReports asks each node for opReport.
	awaitsReports bool
	// discarded says that the sender has deleted the queue with all its messages.
	discarded bool
}

func (l *leader) Fields(c *wire.Codec) {
	wire.Number(c, 1, &l.queue)
	wire.Number(c, 2, &l.term)
	c.Bool(3, &l.awaitsReports)
	wire.Number(c, 4, &l.founding)
	c.Bool(5, &l.discarded)
}

// published is the body of framePublished.
type published struct {
	id       uint64
	failure  failure
	refusals []refusal
	// bounced are the queues whose shares must be sent again. The rest does not hold for those.
	bounced []uint64
}

func (p *published) Fields(c *wire.Codec) {
	wire.Number(c, 1, &p.id)
	c.Nested(2, p.failure.Fields)
	wire.Repeated(c, 3, &p.refusals, (*refusal).Fields)
	wire.Packed(c, 4, &p.bounced)
}

func (p *published) bounces(queue uint64) bool { return slices.Contains(p.bounced, queue) }

// refusal names a message by the place of its first offer among all the frame's, and then one of its queues.
type refusal struct {
	offer, queue uint64
	final        bool
	cause        failure
}

func (r *refusal) Fields(c *wire.Codec) {
	wire.Number(c, 1, &r.offer)
	wire.Number(c, 2, &r.queue)
	c.Bool(3, &r.final)
	c.Nested(4, r.cause.Fields)
}

// failure is an error on its way to another node.
type failure struct {
	// kind is for the errors that the other node acts on. One that it does not know leaves the code and the text.
	kind uint8
	code frame.ReplyCode
	text string
}

const (
	failedNotServing = iota + 1
	failedDeleting
	failedUnknownOutcome
	failedCommitRefused
	failedTakenBack
	failedUnreachable
	failedDeletedUnderWay
)

func (f *failure) Fields(c *wire.Codec) {
	wire.Number(c, 1, &f.kind)
	wire.Number(c, 2, &f.code)
	c.String(3, &f.text)
}

func failureOf(err error) failure {
	if err == nil {
		return failure{}
	}
	known, ok := errors.AsType[*amqperr.Error](err)
	if !ok {
		return failureOf(amqperr.Storage(err))
	}
	f := failure{code: known.Code, text: known.Text}
	switch {
	case errors.Is(err, queue.ErrNotServing):
		f.kind = failedNotServing
	case errors.Is(err, queue.ErrDeleting):
		f.kind = failedDeleting
	case errors.Is(err, queue.ErrUnknownOutcome):
		f.kind = failedUnknownOutcome
	case errors.Is(err, broker.ErrCommitRefused) && known.Code == frame.ResourceError:
		f.kind = failedCommitRefused
	case errors.Is(err, broker.ErrTakenBack) && known.Code == frame.PreconditionFailed:
		f.kind = failedTakenBack
	case errors.Is(err, broker.ErrUnreachable) && known.Code == frame.ResourceError:
		f.kind = failedUnreachable
	case errors.Is(err, broker.ErrDeletedUnderWay) && known.Code == frame.ResourceError:
		f.kind = failedDeletedUnderWay
	}
	return f
}

func (f failure) err() error {
	switch {
	case f == failure{}:
		return nil
	case f.kind == failedNotServing:
		return queue.ErrNotServing
	case f.kind == failedDeleting:
		return queue.ErrDeleting
	case f.kind == failedUnknownOutcome:
		return queue.ErrUnknownOutcome
	case f.kind == failedUnreachable:
		return broker.ErrUnreachable
	case f.kind == failedDeletedUnderWay:
		return broker.ErrDeletedUnderWay
	case f.kind == failedTakenBack:
		return broker.ErrTakenBack
	case f.kind == failedCommitRefused:
		return &amqperr.Error{Code: f.code, Text: f.text, Cause: broker.ErrCommitRefused}
	}
	return &amqperr.Error{Code: f.code, Text: f.text}
}
