package remote

import (
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// op is what one node asks of another. Publishes, deliveries and outcomes have frames of their own.
// The values are sent, so they never change. An unknown one is answered with NOT_IMPLEMENTED.
type op uint32

const (
	opSubscribe op = iota + 1
	opCancel
	opGrant
	opSharedPrefetch
	opCloseSession
	opGet
	opDrained
	opRead
	opPurge
	opDelete
	opDrop
	opMove
	opReplay
	opStatus
	opBrowse
	opMessage
	opTransferLeadership
	opReports
	opCatchUp
)

// repeatable reports whether it does no harm to carry out a request twice.
func (o op) repeatable() bool {
	return o == opStatus || o == opBrowse || o == opMessage || o == opTransferLeadership
}

// request is the body of frameRequest.
type request struct {
	id uint64 // zero if no reply is wanted
	op op
	// progress is that of the sender's definitions. It tells a queue that is unknown yet from one that has been deleted.
	progress       uint64
	queue, session uint64
	// consumer numbers one within its session.
	consumer  uint64
	arguments []byte
}

func (r *request) fields(c *codec) {
	number(c, 1, &r.id)
	number(c, 2, &r.op)
	number(c, 3, &r.progress)
	number(c, 4, &r.queue)
	number(c, 5, &r.session)
	number(c, 6, &r.consumer)
	c.bytes(7, &r.arguments)
}

// reply is the body of frameReply.
type reply struct {
	id      uint64
	failure failure
	result  []byte
}

func (r *reply) fields(c *codec) {
	number(c, 1, &r.id)
	c.nested(2, r.failure.fields)
	c.bytes(3, &r.result)
}

// amount and flag are the arguments or the result of an operation that has one value.
type amount struct{ n int64 }

func (a *amount) fields(c *codec) { number(c, 1, &a.n) }

type flag struct{ set bool }

func (f *flag) fields(c *codec) { c.bool(1, &f.set) }

// deliveryTag names a delivery of a proxy session. For a cancel or a close it is the last that the sender has dealt with.
type deliveryTag struct{ tag uint64 }

func (t *deliveryTag) fields(c *codec) { number(c, 1, &t.tag) }

type subscribeArguments struct {
	tag, selector                           string
	arguments                               []byte
	autoAck, exclusive, preferred, credited bool
	prefetch                                int
	sharedPrefetch                          int64
}

func (a *subscribeArguments) fields(c *codec) {
	c.string(1, &a.tag)
	c.string(2, &a.selector)
	c.bytes(3, &a.arguments)
	c.bool(4, &a.autoAck)
	c.bool(5, &a.exclusive)
	c.bool(6, &a.preferred)
	c.bool(7, &a.credited)
	number(c, 8, &a.prefetch)
	number(c, 9, &a.sharedPrefetch)
}

type getResult struct {
	delivery  []byte // as in frameDeliver, or empty if there is none
	tag       uint64
	remaining int
}

func (r *getResult) fields(c *codec) {
	c.bytes(1, &r.delivery)
	number(c, 2, &r.tag)
	number(c, 3, &r.remaining)
}

type drainedResult struct {
	drained bool
	lastTag uint64
}

func (r *drainedResult) fields(c *codec) {
	c.bool(1, &r.drained)
	number(c, 2, &r.lastTag)
}

type deleteArguments queue.Condition

func (a *deleteArguments) fields(c *codec) {
	c.bool(1, &a.IfUnused)
	c.bool(2, &a.IfEmpty)
}

type statusResult queue.Status

func (r *statusResult) fields(c *codec) {
	number(c, 1, &r.Ready)
	number(c, 2, &r.Unsettled)
	number(c, 3, &r.Consumers)
}

func idFields(id *message.ID, c *codec) {
	number(c, 1, &id.Position.Seq)
	number(c, 2, &id.Position.Arrival)
	number(c, 3, &id.Fingerprint)
}

// browseArguments are also those of opMessage and opDrop.
type browseArguments struct {
	id             message.ID
	count, maxBody int
}

func (a *browseArguments) fields(c *codec) {
	c.nested(1, func(c *codec) { idFields(&a.id, c) })
	number(c, 2, &a.count)
	number(c, 3, &a.maxBody)
}

// listed is also the result of opMessage and opRead.
type listed queue.Listed

func (m *listed) fields(c *codec) {
	c.message(1, &m.Message)
	c.nested(2, func(c *codec) { idFields(&m.ID, c) })
	number(c, 3, &m.Size)
	c.bool(4, &m.Ready)
	c.bool(5, &m.Redelivered)
	number(c, 6, &m.Returns)
}

type browseResult struct {
	page []queue.Listed
	more bool
}

func (r *browseResult) fields(c *codec) {
	repeated(c, 1, &r.page, func(m *queue.Listed, c *codec) { (*listed)(m).fields(c) })
	c.bool(2, &r.more)
}

type transferArguments struct {
	target string
	which  queue.Selection
	byID   bool // or an empty list of ids would pick every message
}

func (a *transferArguments) fields(c *codec) {
	c.string(1, &a.target)
	repeated(c, 2, &a.which.IDs, idFields)
	number(c, 3, &a.which.Limit)
	c.bool(4, &a.byID)
}

func (a *transferArguments) selection() queue.Selection {
	if a.byID && a.which.IDs == nil {
		return queue.Selection{IDs: []message.ID{}}
	}
	return a.which
}

type transferResult queue.Transferred

func (r *transferResult) fields(c *codec) {
	number(c, 1, &r.Moved)
	number(c, 2, &r.Skipped)
}

// Report is what the node that serves a queue knows of it.
type Report struct {
	ID uint64
	queue.Stats
	Lags []Lag
}

// Lag is how many entries of a queue's log the replica on a node is behind the leader.
type Lag struct {
	Node    uint32
	Entries uint64
}

func (r *Report) fields(c *codec) {
	number(c, 1, &r.ID)
	number(c, 2, &r.Ready.Count)
	number(c, 3, &r.Ready.Bytes)
	number(c, 4, &r.Unacked.Count)
	number(c, 5, &r.Unacked.Bytes)
	c.bool(6, &r.Paused)
	number(c, 7, &r.Memory)
	number(c, 8, &r.Consumers)
	number(c, 9, &r.ActiveConsumers)
	c.string(10, &r.ExclusiveConsumer)
	c.string(11, &r.SingleActiveConsumer)
	number(c, 12, &r.Enqueued)
	c.nested(13, func(c *codec) {
		for i := range r.Counts {
			number(c, wire.Field(i+1), &r.Counts[i])
		}
	})
	repeated(c, 14, &r.Lags, func(lag *Lag, c *codec) {
		number(c, 1, &lag.Node)
		number(c, 2, &lag.Entries)
	})
}

type reportsResult struct{ reports []Report }

func (r *reportsResult) fields(c *codec) { repeated(c, 1, &r.reports, (*Report).fields) }
