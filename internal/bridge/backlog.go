package bridge

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/bridge/spec"
)

// interimQueue names the queue that gathers messages while the backlog is replaced.
func (m *mirror) interimQueue() string { return m.backlog + " +" }

// declareBacklog replaces a backlog that has other arguments, which a queue cannot change. No message is lost or reordered by that.
// The interim queue is bound first, and the old backlog is emptied before it is deleted. retireInterimQueue does the rest.
func (m *mirror) declareBacklog(ctx context.Context) error {
	settings := m.upstream.Backlog
	arguments := texts(purpose, "x-queue-type", settings.Type)
	if settings.Expires >= 0 {
		arguments = arguments.With("x-expires", frame.Long(settings.Expires))
	}
	if settings.MessageTTL >= 0 {
		arguments = arguments.With("x-message-ttl", frame.Long(settings.MessageTTL))
	}
	declare := frame.QueueDeclare{Queue: m.backlog, Durable: true, Arguments: arguments}
	if _, err := m.at.Try(ctx, declare); !client.Refused(err, frame.PreconditionFailed) {
		return err
	}
	if err := m.at.ensureQueue(ctx, frame.QueueDeclare{Queue: m.interimQueue(), Durable: true, Arguments: arguments}); err != nil {
		return err
	}
	err := m.eachGate(ctx, m.at, func(gate string) client.Method { return frame.QueueBind{Queue: m.interimQueue(), Exchange: gate} })
	if err != nil {
		return err
	}
	if err := m.retire(ctx, m.at, m.backlog); err != nil {
		return err
	}
	return m.at.Call(ctx, declare)
}

// retireInterimQueue must come after the backlog is bound, and before it is consumed.
func (m *mirror) retireInterimQueue(ctx context.Context) error {
	return m.retire(ctx, m.at, m.interimQueue())
}

func (m *mirror) eachGate(ctx context.Context, at end, method func(gate string) client.Method) error {
	for _, gate := range []string{m.gate("A"), m.gate("B")} {
		found, err := at.hasExchange(ctx, gate)
		if found {
			err = at.Call(ctx, method(gate))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// retire unbinds a queue, if it exists, forwards its messages, and deletes it.
func (m *mirror) retire(ctx context.Context, at end, queue string) error {
	if _, err := at.depth(ctx, queue); client.Refused(err, frame.NotFound) {
		return nil
	}
	if err := m.eachGate(ctx, at, func(gate string) client.Method { return frame.QueueUnbind{Queue: queue, Exchange: gate} }); err != nil {
		return err
	}
	for {
		found, err := at.depth(ctx, queue)
		switch {
		case err != nil:
			return err
		case found.MessageCount > 0:
			err = m.forward(ctx, at.address, queue, int64(found.MessageCount))
		case found.ConsumerCount > 0: // an earlier connection of ours may still hold messages
			sleep(ctx, wakeTime)
		default:
			return at.Call(ctx, frame.QueueDelete{Queue: queue})
		}
		if err != nil && !errors.Is(err, errIdle) {
			return err
		}
	}
}

func (m *mirror) forward(ctx context.Context, from spec.Address, queue string, count int64) error {
	m.link.progress.remaining.Store(count)
	defer m.link.progress.remaining.Store(spec.Never)
	return m.between(ctx, m.link, []spec.Address{from}, func(r *relay, source end) error {
		if err := m.consume(ctx, r, source, queue); err != nil {
			return err
		}
		idle := r.watchForIdle()
		r.control = func() (time.Duration, error) {
			if len(r.out.aside) > 0 { // ending would hand those back
				return time.Second, nil
			}
			return time.Second, idle()
		}
		return r.run(ctx)
	})
}

// leave deletes or drains the backlog of a link that has been removed or replaced. successors are the links that its exchange has now.
// With none, the exchange is no longer federated, and the messages are deleted. Otherwise they are still wanted.
func (m *mirror) leave(ctx context.Context, successors []job) error {
	if len(successors) == 0 {
		ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
		defer cancel()
		return m.withConnection(ctx, m.upstream.Addresses, func(e end) error {
			return e.Call(ctx, frame.QueueDelete{Queue: m.backlog}, frame.QueueDelete{Queue: m.interimQueue()}) // and with them the gate
		})
	}
	// These give their backlog the same name.
	var sameName []exchangeLink
	for _, successor := range successors {
		x := successor.(exchangeLink)
		if x.remoteName() == m.remoteName() && x.cluster == m.cluster {
			sameName = append(sameName, x)
		}
	}
	if slices.ContainsFunc(sameName, m.sharesAddress) {
		return nil
	}
	return m.withConnection(ctx, m.upstream.Addresses, func(e end) error {
		for _, successor := range sameName {
			if same, err := m.sharesBroker(ctx, e, successor); same || err != nil {
				return err
			}
		}
		m.link.manager.awaitStart(ctx, successors) // so that no message falls between the old bindings and the new
		return errors.Join(m.retire(ctx, e, m.backlog), m.retire(ctx, e, m.interimQueue()))
	})
}

// sharesBroker reports whether another link leads to the same vhost of the same broker. One broker has many addresses,
// and two may have one name, so the test is whether the successor runs into an exclusive queue that was declared here.
func (m *mirror) sharesBroker(ctx context.Context, at end, successor exchangeLink) (same bool, err error) {
	marker := m.backlog + " ?"
	if err := at.Call(ctx, frame.QueueDeclare{Queue: marker, Exclusive: true, Arguments: purpose}); err != nil {
		return false, err
	}
	// A successor that cannot connect will declare the backlog again if it ever can, so its failure counts as no.
	_ = m.withConnection(ctx, successor.upstream.Addresses, func(e end) error {
		_, err := e.depth(ctx, marker)
		same = err == nil || client.Refused(err, frame.ResourceLocked)
		return nil
	})
	return same, ctx.Err()
}
