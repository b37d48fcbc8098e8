package bridge

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/broker"
)

// exchangeLink publishes to an exchange what its bindings would take from an upstream's. On the upstream, as RabbitMQ's links do, it keeps
//
//	the exchange -> copies of our bindings -> a gate, which stops loops -> a backlog queue
type exchangeLink struct{ federation }

func (x exchangeLink) remoteName() string { return cmp.Or(x.upstream.Exchange, x.name) }

func (x exchangeLink) describe() Status { return x.status(Exchange, Place{Exchange: x.remoteName()}) }

// abandons keeps the backlog across a new password, or another member of the same cluster. A queue cannot change its arguments.
func (x exchangeLink) abandons(successor job) bool {
	next := successor.(exchangeLink).upstream // it has the same key
	return next.Backlog != x.upstream.Backlog || !slices.ContainsFunc(next.Addresses, func(a spec.Address) bool {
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
	return x.between(ctx, l, func(r *relay) error {
		here := broker.Downstream{Cluster: l.manager.opts.ClusterName(), VHost: x.vhost, MaxHops: x.upstream.MaxHops}
		mirror := &mirror{exchangeLink: x, manager: l.manager, at: r.source, here: here, backlog: x.backlogName(here.Cluster, r.source.address.VHost)}
		if !x.upstream.KeepBacklog {
			l.tidy = mirror.remove
		}
		if err := mirror.build(ctx); err != nil {
			return r.source.blame(err)
		}
		if err := r.prepare(ctx); err != nil {
			return err
		}
		if err := r.source.Call(ctx, frame.BasicConsume{Queue: mirror.backlog, ConsumerTag: x.upstream.ConsumerTag}); err != nil {
			return r.source.blame(err)
		}
		r.rewrite = x.rewriter(r.source, here)
		l.connected(r.source.address.String(), r.target.address.String())
		return runBeside(ctx, r, func(ctx context.Context) error { return r.source.blame(mirror.follow(ctx, l.changed)) })
	})
}

// runBeside runs a relay until it or its companion fails. The companion stops last, because an interrupted call closes its connection.
func runBeside(ctx context.Context, r *relay, companion func(context.Context) error) error {
	relaying, stopRelay := context.WithCancelCause(ctx)
	accompanying, stopCompanion := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		stopRelay(companion(accompanying))
	}()
	err := r.run(relaying)
	stopCompanion()
	<-done
	return err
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
			x.distrust(p)
			p.Headers = prepend(p.Headers, broker.ReceivedFromHeader, entry)
			return accepted
		})
	}
}
