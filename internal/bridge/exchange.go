package bridge

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/broker"
)

// exchangeLink publishes to an exchange what its bindings would take from an upstream's. On the upstream, as RabbitMQ's links do, it keeps
//
//	the exchange -> copies of our bindings -> a gate, which stops loops -> a backlog queue
type exchangeLink struct {
	federation
	// cluster is this one's name, which is part of the backlog's.
	cluster string
}

func (x exchangeLink) remoteName() string { return cmp.Or(x.upstream.Exchange, x.name) }

func (x exchangeLink) describe() Status { return x.status(Exchange, Place{Exchange: x.remoteName()}) }

func (x exchangeLink) sharesAddress(other exchangeLink) bool {
	return slices.ContainsFunc(other.upstream.Addresses, func(a spec.Address) bool {
		return slices.ContainsFunc(x.upstream.Addresses, func(b spec.Address) bool { return a.Host == b.Host && a.Port == b.Port && a.VHost == b.VHost })
	})
}

// backlogName is RabbitMQ's, so that a Leveret which takes a RabbitMQ's place and name finds its backlog.
func (x exchangeLink) backlogName(cluster, remoteVHost string) string {
	name := "federation: " + x.remoteName() + " -> " + cluster
	if remoteVHost != x.vhost {
		name += ":" + x.vhost + ":" + x.name
	} else if x.remoteName() != x.name {
		name += ":" + x.name
	}
	if len(name+" A") > math.MaxUint8 {
		return fmt.Sprintf("federation: %016x", xxhash.Sum64String(name))
	}
	return name
}

func (x exchangeLink) attempt(ctx context.Context, l *link) error {
	return x.between(ctx, l, x.upstream.Addresses, func(r *relay, source end) error {
		here := broker.Downstream{Cluster: x.cluster, VHost: x.vhost, MaxHops: x.upstream.MaxHops}
		mirror := &mirror{exchangeLink: x, link: l, at: source, here: here, backlog: x.backlogName(here.Cluster, source.address.VHost)}
		if !x.upstream.KeepBacklog {
			l.cleanUp = mirror.leave
		}
		if err := mirror.build(ctx); err != nil {
			return source.wrapError(err)
		}
		if err := mirror.retireInterimQueue(ctx); err != nil {
			return source.wrapError(err)
		}
		if err := mirror.consume(ctx, r, source, mirror.backlog); err != nil {
			return err
		}
		return runBeside(ctx, r, func(ctx context.Context) { mirror.follow(ctx, l.changed) })
	})
}

// consume has a relay take the messages of a queue on the upstream, and publish them to the exchange here.
func (m *mirror) consume(ctx context.Context, r *relay, source end, queue string) error {
	if err := r.from(ctx, source); err != nil {
		return err
	}
	if err := r.in.subscribe(ctx, frame.BasicConsume{Queue: queue, ConsumerTag: m.upstream.ConsumerTag}); err != nil {
		return err
	}
	r.out.rewrite = m.rewriter(source, m.here)
	r.up()
	return nil
}

// runBeside runs a relay and a companion. The companion stops last, because an interrupted call closes its connection.
func runBeside(ctx context.Context, r *relay, companion func(context.Context)) error {
	accompanying, stopCompanion := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { companion(accompanying) })
	defer running.Wait()
	defer stopCompanion()
	return r.run(ctx)
}

func (x exchangeLink) rewriter(source end, here broker.Downstream) func(*client.Message) bool {
	var entries [2]frame.Table
	for i := range entries {
		entry := texts(nil, "uri", source.address.String(), "exchange", x.remoteName()).With("redelivered", frame.Bool(i == 1))
		entries[i] = texts(entry, "cluster-name", source.Cluster, "vhost", source.address.VHost)
	}
	name := []byte(x.name)
	return func(m *client.Message) bool {
		m.Exchange = name
		return edit(m, func(p *frame.Properties) bool {
			accepted, entry := here.Accepts(p.Headers), entries[0] // an upstream without gates has not checked
			if m.Redelivered {
				entry = entries[1]
			}
			x.stripUserID(p)
			p.Headers = prepend(p.Headers, broker.ReceivedFromHeader, entry)
			return accepted
		})
	}
}
