package broker

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// A vhost's transaction log is the replicated queue of an internal exchange, which is made when it is first needed.
// It takes one message for each transaction: the intent, or an empty one from a queue that has given up waiting for that.
// Whichever comes first decides. The log keeps it as prepared, so it too has a transaction resolved that is not concluded in time.

const (
	transactionExchange = reservedPrefix + "transactions"
	transactionLogType  = "x-transaction-log"
	// TransactionLog is the name of the log's queue.
	TransactionLog = hiddenPrefix + transactionExchange

	// resolvePause is the first wait between two tries at resolving a transaction. It doubles up to a second.
	resolvePause = 100 * time.Millisecond
	// partsAtOnce bounds the queues for which a transaction is being finished, since each takes a copy of its messages.
	partsAtOnce = 8
)

var errNoTransactionLog = amqperr.Outagef(frame.ResourceError, "a transaction over several nodes or replicated queues needs a majority of the nodes")

// transactionLog blocks until the log exists and has a leader.
func (v *VHost) transactionLog() (*Queue, error) {
	b := v.broker
	if v.findExchange(transactionExchange) == nil {
		if err := b.agree(func() (Proposal, error) { return v.propose(v.planTransactionLog) }); err != nil {
			return nil, err
		}
	}
	log := b.HiddenQueue(v.name, TransactionLog)
	if log == nil || !log.placed() {
		return nil, errNoTransactionLog
	}
	if _, err := log.Backend().Site(); err != nil {
		return nil, errNoTransactionLog
	}
	return log, nil
}

func (v *VHost) planTransactionLog(c *change) error {
	if v.exchanges[transactionExchange] != nil {
		return nil
	}
	_, err := v.planExchange(c, catalog.Exchange{Name: transactionExchange, Type: transactionLogType, Durable: true, Internal: true})
	return err
}

// logReplica returns nil unless this is the base of a transaction log's present replica.
func (l *Local) logReplica() Hosted {
	replica := l.queue.Hosted()
	if l.queue.logOf == nil || replica == nil || replica.Base() != l {
		return nil
	}
	return replica
}

// Decide implements Backend.
func (l *Local) Decide(t queue.Transaction, intent []byte, token Token) (Decision, error) {
	replica := l.logReplica()
	if replica == nil {
		return Decision{}, queue.ErrNotServing
	}
	guarded, err := decodeGuarded(intent)
	if err != nil {
		return Decision{}, err
	}
	fences, a := l.queue.logOf.fences, &admission{guarded}
	if newer := fences.admit(l, a, token); newer != 0 {
		return Decision{Newer: newer}, nil
	}
	defer fences.stored(a)
	return l.storeIntent(replica, t, intent)
}

// storeIntent blocks, and returns what the log's first message for the transaction says.
func (l *Local) storeIntent(replica Hosted, t queue.Transaction, intent []byte) (decision Decision, err error) {
	b := l.queue.vhost.broker
	_, epoch := l.messages.PreparedFor(t)
	w := b.borrowWorker()
	defer b.returnWorker(w)
	p := message.Publishing{Message: message.Message{Properties: new(frame.Properties).Append(nil), Body: intent}, TTL: message.NoTTL}
	w.stageFor([]*Queue{l.queue}, &p, true)
	w.targets[0].backend = replica
	w.MayBlock, w.Batch.Preparing = true, t
	w.Batch.SetNumbers(0, t.Number())
	err = causeOf(w.Commit().Await())
	parts, now := l.messages.PreparedFor(t)
	if err != nil || now != epoch {
		return decision, queue.ErrNotServing
	}
	for _, p := range parts {
		for item := range p.Items {
			decision = Decision{Committed: item.Size > 0, Aborted: item.Size == 0}
		}
	}
	return decision, nil
}

// Resolve implements queue.Owner. It leaves a transaction to its node for as long as that is at work on it.
func (o queueOwner) Resolve(messages *queue.Queue, t queue.Transaction) {
	b, began := o.vhost.broker, time.Now()
	try := func() error { return o.askLog(t) }
	if o.logOf != nil {
		try = (&rollForward{log: o.Queue, messages: messages, transaction: t}).try
	}
	for pause := resolvePause; ; pause = min(2*pause, time.Second) {
		if parts, _ := messages.PreparedFor(t); len(parts) == 0 {
			return
		}
		if c := b.Cluster(); c == nil || time.Since(began) > Grace || !c.IsCommitting(t) {
			err := try()
			if err == nil {
				return
			}
			b.log.Debug("cannot resolve a transaction yet", "queue", o.String(), "error", err)
		}
		if !b.sleep(pause, nil) {
			return
		}
	}
}

// askLog blocks. A node that has left its cluster, as a backup has, can only requeue the messages.
func (q *Queue) askLog(t queue.Transaction) error {
	if !q.vhost.broker.Clustered() {
		return q.conclude(t, false)
	}
	log, err := q.vhost.transactionLog()
	if err != nil {
		return err
	}
	decision, err := log.Backend().Decide(t, nil, 0)
	if err != nil {
		return err
	}
	return q.conclude(t, decision.Committed)
}

// rollForward is the log's work on a transaction whose node has not finished it.
type rollForward struct {
	log         *Queue
	messages    *queue.Queue // the log's
	transaction queue.Transaction
	// parts are what is left to do, each for one queue. They can be repeated.
	parts   []func() error
	planned bool
}

// try blocks.
func (r *rollForward) try() error {
	if !r.planned {
		if err := r.plan(); err != nil {
			return err
		}
	}
	failures, slots := make([]error, len(r.parts)), make(chan struct{}, partsAtOnce)
	var all sync.WaitGroup
	for i, part := range r.parts {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			failures[i] = part()
			if failures[i] == nil {
				r.parts[i] = nil
			}
		})
	}
	all.Wait()
	r.parts = slices.DeleteFunc(r.parts, func(part func() error) bool { return part == nil })
	if err := cmp.Or(failures...); err != nil {
		return err
	}
	return r.log.conclude(r.transaction, true)
}

var errBehind = errors.New("this node has yet to learn of the transaction's queues")

func (r *rollForward) plan() error {
	b, t := r.log.vhost.broker, r.transaction
	encoded, err := r.messages.ReadPrepared(t)
	if err != nil {
		return err
	}
	in, err := decodeIntent(encoded)
	if err != nil {
		return err
	}
	if len(encoded) > 0 && !b.Cluster().AwaitDefinitions(in.progress) {
		return errBehind
	}
	for id, places := range in.shares() {
		r.addPart(id, func(q *Queue) error { return r.store(q, &in, places) })
	}
	for _, id := range in.settled {
		r.addPart(id, func(q *Queue) error { return q.conclude(t, true) })
	}
	if len(r.parts) > 0 {
		b.log.Info("finishing a transaction that its node has committed", "vhost", r.log.VHost(), "messages", len(in.messages))
	}
	r.planned = true
	return nil
}

func (r *rollForward) addPart(id uint64, part func(*Queue) error) {
	r.parts = append(r.parts, func() error {
		if q := r.log.vhost.broker.Cluster().Queue(id); q != nil { // or else it has been deleted
			return part(q)
		}
		return nil
	})
}

// store gives a queue its messages, unless it has them. As at the commit, a queue that refuses them by its rules has had its say.
func (r *rollForward) store(q *Queue, in *intent, places []int) error {
	b := q.vhost.broker
	w := b.borrowWorker()
	defer b.returnWorker(w)
	for _, i := range places {
		m := in.messages[i]
		w.stageFor([]*Queue{q}, &m.Publishing, m.durable)
		w.Batch.SetNumbers(len(w.Batch.Staged)-1, cmp.Or(m.number, r.transaction.Number()))
	}
	w.MayBlock, w.Batch.Booked, w.Batch.Reserved = true, in.booked, in.booked
	return causeOf(b.AwaitDurable(w.commit(nil, true)))
}
