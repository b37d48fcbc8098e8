package bridge

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/broker"
)

const (
	// boundFrom is the argument that lists the brokers through which a binding has been copied.
	boundFrom = "x-bound-from"
	// gateCheck is how often a link makes sure that its gate has not been deleted, which nothing would tell it.
	gateCheck = 30 * time.Second
)

// mirror keeps copies of an exchange's bindings on its upstream.
//
// The copies are bound to an exchange of the link's own, its gate, which feeds the backlog.
// AMQP cannot list bindings, so each connection binds a new gate, and only then deletes the old
// one with whatever is stale on it. The two take turns as A and B, and no message falls between.
type mirror struct {
	exchangeLink
	link    *link
	at      end
	here    broker.Downstream
	backlog string

	side   string
	copies map[binding]struct{}
	// scanTime is how long the last reading of the bindings took.
	scanTime time.Duration
}

type binding struct{ key, arguments string }

func (m *mirror) gate(side string) string { return m.backlog + " " + side }

var purpose = texts(nil, broker.PurposeArgument, "federation")

func (m *mirror) build(ctx context.Context) error {
	if err := m.declareEnds(ctx); err != nil {
		return err
	}
	hasA, errA := m.at.hasExchange(ctx, m.gate("A"))
	hasB, errB := m.at.hasExchange(ctx, m.gate("B"))
	if err := errors.Join(errA, errB); err != nil {
		return err
	}
	if !hasA || hasB { // with both, a change was cut short, and either may lack bindings
		if err := m.switchTo(ctx, "A", "B", !hasA); err != nil || !hasA {
			return err
		}
	}
	return m.switchTo(ctx, "B", "A", true)
}

func (m *mirror) declareEnds(ctx context.Context) error {
	local, ok := m.link.manager.opts.Broker.Exchange(m.vhost, m.name)
	if !ok {
		return errGone
	}
	found, err := m.at.hasExchange(ctx, m.remoteName())
	if err == nil && !found {
		err = m.at.Call(ctx, frame.ExchangeDeclare{
			Exchange: m.remoteName(), Type: local.Type, Durable: local.Durable, AutoDelete: local.AutoDelete, Arguments: local.Arguments,
		})
	}
	if err != nil {
		return err
	}
	return m.declareBacklog(ctx)
}

func (m *mirror) switchTo(ctx context.Context, side, old string, declare bool) error {
	m.side, m.copies = side, nil
	if declare {
		if err := m.declareGate(ctx); err != nil {
			return err
		}
	}
	if err := m.at.Call(ctx, frame.QueueBind{Queue: m.backlog, Exchange: m.gate(side)}); err != nil {
		return err
	}
	if err := m.update(ctx); err != nil {
		return err
	}
	return m.at.Call(ctx, frame.ExchangeDelete{Exchange: m.gate(old)})
}

// withConnection runs use on a connection of its own.
func (m *mirror) withConnection(ctx context.Context, addresses []spec.Address, use func(end) error) error {
	e, err := m.link.manager.connect(ctx, addresses, m.connectionName())
	if err != nil {
		return err
	}
	defer e.Close()
	return use(e)
}

// declareGate falls back on a fanout for a RabbitMQ without the federation plugin. An old one closes the whole connection at a type that it lacks.
func (m *mirror) declareGate(ctx context.Context) error {
	declare := frame.ExchangeDeclare{
		Exchange: m.gate(m.side), Type: broker.UpstreamType, Durable: true, AutoDelete: true, Internal: true, Arguments: append(m.here.Arguments(), purpose...),
	}
	err := m.withConnection(ctx, []spec.Address{m.at.address}, func(e end) error {
		_, err := e.Try(ctx, declare)
		return err
	})
	if client.Refused(err, frame.CommandInvalid) || client.Refused(err, frame.PreconditionFailed) {
		declare.Type, declare.Arguments = "fanout", purpose
		return m.at.Call(ctx, declare)
	}
	return err
}

// follow reports no error, because a call that fails ends the connection, which the relay notices.
func (m *mirror) follow(ctx context.Context, changed <-chan struct{}) {
	check := time.NewTicker(gateCheck)
	defer check.Stop()
	for err := error(nil); err == nil; {
		select {
		case <-changed:
			err = m.update(ctx)
			throttle(ctx, m.scanTime)
		case <-check.C:
			if m.link.manager.opts.ClusterName() != m.cluster { // nothing tells of that either
				m.link.manager.Refresh()
			}
			err = m.at.Call(ctx, frame.ExchangeDeclare{Exchange: m.gate(m.side), Type: "fanout", Passive: true})
		case <-ctx.Done():
			return
		}
	}
}

// update binds before it unbinds, since an auto-delete exchange would go with its last binding.
func (m *mirror) update(ctx context.Context) error {
	wanted, began := map[binding]struct{}{}, time.Now()
	for _, b := range m.link.manager.opts.Broker.BindingsFrom(m.vhost, m.name) {
		if arguments, ok := m.stamp(b.Arguments); ok {
			wanted[binding{b.Key, string(arguments)}] = struct{}{}
		}
	}
	m.scanTime = time.Since(began)
	var changes []client.Method
	gate, noWait := m.gate(m.side), m.upstream.BindNoWait
	for b := range wanted {
		if _, there := m.copies[b]; !there {
			changes = append(changes, frame.ExchangeBind{Destination: gate, Source: m.remoteName(), RoutingKey: b.key, NoWait: noWait, Arguments: frame.Table(b.arguments)})
		}
	}
	for b := range m.copies {
		if _, still := wanted[b]; !still {
			changes = append(changes, frame.ExchangeUnbind{Destination: gate, Source: m.remoteName(), RoutingKey: b.key, NoWait: noWait, Arguments: frame.Table(b.arguments)})
		}
	}
	m.copies = wanted
	if !noWait {
		return m.at.Call(ctx, changes...)
	}
	for _, change := range changes {
		m.at.Send(change)
	}
	return nil
}

// stamp adds this hop to a binding's arguments, unless the binding has no hop left or has come from the upstream.
func (m *mirror) stamp(arguments frame.Table) (frame.Table, bool) {
	hops := m.here.MaxHops
	trail, _ := arguments.Get(boundFrom)
	for latest := range trail.Items() {
		left, _ := field(latest, "hops").Int()
		hops = min(hops, left-1)
		break
	}
	if hops <= 0 || broker.Visited(trail, m.at.Cluster, m.at.address.VHost) {
		return nil, false
	}
	entry := texts(nil, "cluster-name", m.here.Cluster, "vhost", m.vhost, "exchange", fmt.Sprintf("%s:%s %s", m.vhost, m.name, m.side))
	short := frame.Value{Kind: 's', Data: binary.BigEndian.AppendUint16(nil, uint16(hops))} // the only kind that older RabbitMQs read
	return prepend(arguments, boundFrom, entry.With("hops", short)), true
}
