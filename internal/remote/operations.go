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
	opResume
	opReport
	opCheckpoint
	opDepose
	opBook
	opUnbook
	opDecide
	opConclude
	opIsCommitting
	opIsDiscarded
	opFence
	opConfirmLeadership
)

// repeatable reports whether it does no harm to carry out a request twice.
// Two purges before one answer are as good as the second alone, although they may count too few messages.
func (o op) repeatable() bool {
	return o == opStatus || o == opPurge || o == opBrowse || o == opMessage || o == opTransferLeadership || o == opDecide || o == opConclude || o == opFence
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
	// term is that in which the sender takes the receiver to lead a replicated queue.
	term uint64
}

func (r *request) Fields(c *wire.Codec) {
	wire.Number(c, 1, &r.id)
	wire.Number(c, 2, &r.op)
	wire.Number(c, 3, &r.progress)
	wire.Number(c, 4, &r.queue)
	wire.Number(c, 5, &r.session)
	wire.Number(c, 6, &r.consumer)
	c.Bytes(7, &r.arguments)
	wire.Number(c, 8, &r.term)
}

// reply is the body of frameReply.
type reply struct {
	id      uint64
	failure failure
	result  []byte
}

func (r *reply) Fields(c *wire.Codec) {
	wire.Number(c, 1, &r.id)
	c.Nested(2, r.failure.Fields)
	c.Bytes(3, &r.result)
}

// amount and flag are the arguments or the result of an operation that has one value.
type amount struct{ n int64 }

func (a *amount) Fields(c *wire.Codec) { wire.Number(c, 1, &a.n) }

type flag struct{ set bool }

func (f *flag) Fields(c *wire.Codec) { c.Bool(1, &f.set) }

// departure ends a consumer or a session.
type departure struct {
	// seen is the last delivery that the sender has dealt with.
	seen uint64
	// cause is zero if the client has chosen to leave.
	cause uint8
}

// The causes of a departure.
const (
	causeStopped = iota + 1 // by its node, which is stopping or has closed it for an outage
	causeCutOff
)

func (d *departure) Fields(c *wire.Codec) {
	wire.Number(c, 1, &d.seen)
	wire.Number(c, 2, &d.cause)
}

type subscribeArguments struct {
	tag, selector                           string
	arguments                               []byte
	autoAck, exclusive, preferred, credited bool
	prefetch                                int
	sharedPrefetch                          int64
	rank                                    uint64 // from an earlier leader
}

func (a *subscribeArguments) Fields(c *wire.Codec) {
	c.String(1, &a.tag)
	c.String(2, &a.selector)
	c.Bytes(3, &a.arguments)
	c.Bool(4, &a.autoAck)
	c.Bool(5, &a.exclusive)
	c.Bool(6, &a.preferred)
	c.Bool(7, &a.credited)
	wire.Number(c, 8, &a.prefetch)
	wire.Number(c, 9, &a.sharedPrefetch)
	wire.Number(c, 10, &a.rank)
}

type resumeArguments struct {
	lastTag        uint64
	gets           bool
	sharedPrefetch int64
	// outcomes has three numbers for each: the outcome, the Seq and the returns.
	outcomes     []uint64
	consumers    []resumedConsumer
	handedOverBy uint64
}

func (a *resumeArguments) Fields(c *wire.Codec) {
	wire.Number(c, 1, &a.lastTag)
	c.Bool(2, &a.gets)
	wire.Number(c, 3, &a.sharedPrefetch)
	wire.Packed(c, 4, &a.outcomes)
	wire.Repeated(c, 5, &a.consumers, (*resumedConsumer).Fields)
	wire.Number(c, 6, &a.handedOverBy)
}

type resumedConsumer struct {
	number uint64
	// subscription has no tag if the consumer only holds messages.
	subscription subscribeArguments
	served       bool
	// held has three numbers for each delivery: the tag, the Seq and the returns.
	held, groups []uint64
	// committing has the tags of those that a transaction under way settles, in order.
	committing []uint64
}

func (r *resumedConsumer) Fields(c *wire.Codec) {
	wire.Number(c, 1, &r.number)
	c.Nested(2, r.subscription.Fields)
	c.Bool(3, &r.served)
	wire.Packed(c, 4, &r.held)
	wire.Packed(c, 5, &r.groups)
	wire.Packed(c, 6, &r.committing)
}

type resumeResult struct{ consumers []resumedResult }

type resumedResult struct {
	number, rank uint64
	failure      failure
}

func (r *resumeResult) Fields(c *wire.Codec) {
	wire.Repeated(c, 1, &r.consumers, func(one *resumedResult, c *wire.Codec) {
		wire.Number(c, 1, &one.number)
		wire.Number(c, 2, &one.rank)
		c.Nested(3, one.failure.Fields)
	})
}

type bookArguments struct {
	transaction uint64
	sizes       []uint64
}

func (a *bookArguments) Fields(c *wire.Codec) {
	wire.Number(c, 1, &a.transaction)
	wire.Packed(c, 2, &a.sizes)
}

type getResult struct {
	delivery  []byte // as in frameDeliver, or empty if there is none
	tag       uint64
	remaining int
}

func (r *getResult) Fields(c *wire.Codec) {
	c.Bytes(1, &r.delivery)
	wire.Number(c, 2, &r.tag)
	wire.Number(c, 3, &r.remaining)
}

type drainedResult struct {
	drained bool
	lastTag uint64
}

func (r *drainedResult) Fields(c *wire.Codec) {
	c.Bool(1, &r.drained)
	wire.Number(c, 2, &r.lastTag)
}

type deleteArguments queue.Condition

func (a *deleteArguments) Fields(c *wire.Codec) {
	c.Bool(1, &a.IfUnused)
	c.Bool(2, &a.IfEmpty)
}

type statusResult queue.Status

func (r *statusResult) Fields(c *wire.Codec) {
	wire.Number(c, 1, &r.Ready)
	wire.Number(c, 2, &r.Unsettled)
	wire.Number(c, 3, &r.Consumers)
}

func idFields(id *message.ID, c *wire.Codec) {
	wire.Number(c, 1, &id.Position.Seq)
	wire.Number(c, 2, &id.Position.Arrival)
	wire.Number(c, 3, &id.Fingerprint)
}

// browseArguments are also those of opMessage and opDrop.
type browseArguments struct {
	id             message.ID
	count, maxBody int
}

func (a *browseArguments) Fields(c *wire.Codec) {
	c.Nested(1, func(c *wire.Codec) { idFields(&a.id, c) })
	wire.Number(c, 2, &a.count)
	wire.Number(c, 3, &a.maxBody)
}

// listed is also the result of opMessage and opRead.
type listed queue.Listed

func (m *listed) Fields(c *wire.Codec) {
	c.Custom(1, func(b []byte) []byte { return appendMessage(b, 1, &m.Message) }, m.Decode)
	c.Nested(2, func(c *wire.Codec) { idFields(&m.ID, c) })
	wire.Number(c, 3, &m.Size)
	c.Bool(4, &m.Ready)
	c.Bool(5, &m.Redelivered)
	wire.Number(c, 6, &m.Returns)
}

type browseResult struct {
	page []queue.Listed
	more bool
}

func (r *browseResult) Fields(c *wire.Codec) {
	wire.Repeated(c, 1, &r.page, func(m *queue.Listed, c *wire.Codec) { (*listed)(m).Fields(c) })
	c.Bool(2, &r.more)
}

type transferArguments struct {
	target string
	which  queue.Selection
	byID   bool // or an empty list of ids would pick every message
}

func (a *transferArguments) Fields(c *wire.Codec) {
	c.String(1, &a.target)
	wire.Repeated(c, 2, &a.which.IDs, idFields)
	wire.Number(c, 3, &a.which.Limit)
	c.Bool(4, &a.byID)
}

func (a *transferArguments) selection() queue.Selection {
	if a.byID && a.which.IDs == nil {
		return queue.Selection{IDs: []message.ID{}}
	}
	return a.which
}

type transferResult queue.Transferred

func (r *transferResult) Fields(c *wire.Codec) {
	wire.Number(c, 1, &r.Moved)
	wire.Number(c, 2, &r.Skipped)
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

// Fields implements wire.Record.
func (r *Report) Fields(c *wire.Codec) {
	wire.Number(c, 1, &r.ID)
	wire.Number(c, 2, &r.Ready.Count)
	wire.Number(c, 3, &r.Ready.Bytes)
	wire.Number(c, 4, &r.Unacked.Count)
	wire.Number(c, 5, &r.Unacked.Bytes)
	c.Bool(6, &r.Paused)
	wire.Number(c, 7, &r.Memory)
	wire.Number(c, 8, &r.Consumers)
	wire.Number(c, 9, &r.ActiveConsumers)
	c.String(10, &r.ExclusiveConsumer)
	c.String(11, &r.SingleActiveConsumer)
	wire.Number(c, 12, &r.Enqueued)
	c.Nested(13, func(c *wire.Codec) {
		for i := range r.Counts {
			wire.Number(c, wire.Field(i+1), &r.Counts[i])
		}
	})
	wire.Repeated(c, 14, &r.Lags, func(lag *Lag, c *wire.Codec) {
		wire.Number(c, 1, &lag.Node)
		wire.Number(c, 2, &lag.Entries)
	})
}

type reportsResult struct{ reports []Report }

func (r *reportsResult) Fields(c *wire.Codec) { wire.Repeated(c, 1, &r.reports, (*Report).Fields) }
