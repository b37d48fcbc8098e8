package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/catalog"
)

// shovel is the job of a parameter of spec.ComponentShovel.
type shovel struct {
	spec.Shovel
	parameter catalog.Parameter
	// invalid says why it cannot run.
	invalid error
}

func newShovel(p catalog.Parameter) shovel {
	parsed, err := spec.ParseShovel(p.Name, p.Value)
	return shovel{parsed, p, cmp.Or(err, parsed.CheckProtocols())}
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func placeOf(e spec.End) Place {
	p := Place{Protocol: e.Protocol, Queue: orEmpty(e.Queue), Exchange: orEmpty(e.Exchange), Key: orEmpty(e.Key)}
	if len(e.Addresses) > 0 {
		p.URI = e.Addresses[0].String()
	}
	return p
}

func (s shovel) describe() Status {
	return Status{Kind: Shovel, VHost: s.parameter.VHost, Name: s.parameter.Name, Source: placeOf(s.Source), Target: placeOf(s.Target), Remaining: s.DeleteAfter}
}

func (s shovel) longestPause() time.Duration { return s.ReconnectDelay }

func (s shovel) attempt(ctx context.Context, l *link) error {
	if s.invalid != nil {
		return permanentError{s.invalid}
	}
	if !l.finished.Load() {
		if err := s.move(ctx, l); err != nil {
			return err
		}
		l.finished.Store(true)
	}
	b := l.manager.opts.Broker
	if stored, ok := catalog.Get(b.Catalog(), s.parameter); ok && bytes.Equal(stored.Value, s.parameter.Value) {
		if err := b.Undefine(stored); err != nil {
			return fmt.Errorf("cannot delete the finished shovel: %w", err)
		}
	}
	l.log.Info("a shovel has finished and deleted itself", "forwarded", l.progress.forwarded.Load())
	l.deleted.Store(true)
	l.manager.Refresh()
	return nil
}

// move readies the target first, so that a source's messages are not delivered, and counted as such, in vain.
func (s shovel) move(ctx context.Context, l *link) error {
	r, err := l.newRelay(ctx, s.Pace, func(ctx context.Context) (end, error) { return s.openTarget(ctx, l.manager) })
	if err != nil {
		return err
	}
	defer r.close()
	source, err := l.manager.connect(ctx, s.Source.Addresses, s.connectionName())
	if err != nil {
		return err
	}
	defer source.Close()
	queue, err := s.readySource(ctx, source, &l.progress)
	if err != nil || l.progress.remaining.Load() == 0 {
		return source.wrapError(err)
	}
	if err := r.from(ctx, source); err != nil {
		return err
	}
	if err := r.in.subscribe(ctx, frame.BasicConsume{Queue: queue, Arguments: s.ConsumerArguments}); err != nil {
		return err
	}
	connected := r.up
	r.up = func() { // the target may be at another of its addresses now
		r.out.rewrite = s.rewriter(s.trace(l.manager.opts.ClusterName(), source, r.out.end))
		connected()
	}
	r.out.mandatory = s.mandatory()
	r.up()
	return r.run(ctx)
}

func (s shovel) connectionName() string { return "Shovel " + s.parameter.Name }

func (s shovel) openTarget(ctx context.Context, m *Manager) (end, error) {
	target, err := m.connect(ctx, s.Target.Addresses, s.connectionName())
	if err != nil {
		return end{}, err
	}
	if err := s.readyTarget(ctx, target); err != nil {
		target.Close()
		return end{}, target.wrapError(err)
	}
	return target, nil
}

// mandatory says which messages wait for a route. If a queue is emptied into one exchange under one key, all its messages
// go the same way, and waiting holds up none that has a route. Otherwise it is the exchange's choice to drop one.
func (s shovel) mandatory() func(*client.Message) bool {
	switch {
	case s.Target.Queue != nil:
		return always
	case s.Source.Queue == nil || s.Target.Exchange == nil || orEmpty(s.Target.Key) == "":
		return nil
	}
	// RabbitMQ's delayed exchange returns every message that it has accepted for later.
	return func(m *client.Message) bool { return !bytes.Contains(m.Properties, []byte("x-delay")) }
}

func readyQueue(ctx context.Context, at end, e spec.End) error {
	if e.Predeclared {
		_, err := at.depth(ctx, *e.Queue)
		return err
	}
	return at.ensureQueue(ctx, frame.QueueDeclare{Queue: *e.Queue, Durable: true, Arguments: e.QueueArguments})
}

func (s shovel) readyTarget(ctx context.Context, target end) error {
	if s.Target.Queue != nil {
		return readyQueue(ctx, target, s.Target)
	}
	name := orEmpty(s.Target.Exchange)
	if name == "" {
		return nil
	}
	found, err := target.hasExchange(ctx, name)
	if client.Refused(err, frame.AccessRefused) { // a user may have the right to publish and not to look
		return nil
	} else if err == nil && !found {
		return fmt.Errorf("there is no exchange '%s'", name)
	}
	return err
}

// readySource returns the queue to consume.
func (s shovel) readySource(ctx context.Context, source end, p *progress) (queue string, err error) {
	queue = orEmpty(s.Source.Queue)
	if queue != "" {
		err = readyQueue(ctx, source, s.Source)
	} else {
		var args []byte
		var declared frame.QueueDeclareOk
		if args, err = source.Try(ctx, frame.QueueDeclare{Exclusive: true}); err == nil {
			err = errors.Join(declared.Decode(args), source.Call(ctx, frame.QueueBind{Queue: declared.Queue, Exchange: *s.Source.Exchange, RoutingKey: orEmpty(s.Source.Key)}))
		}
		queue = declared.Queue
	}
	if err != nil || s.DeleteAfter != spec.QueueLength {
		return queue, err
	}
	// It is measured at each attempt, because acknowledgements that a broken connection lost have put messages back.
	found, err := source.depth(ctx, queue)
	if err == nil {
		p.remaining.Store(int64(found.MessageCount))
	}
	return queue, err
}

// trace returns the shovel's entry for the x-shovelled header.
func (s shovel) trace(cluster string, source, target end) frame.Table {
	t := texts(nil, "shovelled-by", cluster, "shovel-type", "dynamic", "shovel-name", s.parameter.Name, "shovel-vhost", s.parameter.VHost,
		"src-uri", source.address.String(), "dest-uri", target.address.String())
	for i, e := range []spec.End{s.Source, s.Target} {
		side := [...]string{"src", "dest"}[i]
		for j, value := range []*string{e.Exchange, e.Key, e.Queue} {
			if value != nil {
				t = texts(t, side+[...]string{"-exchange", "-exchange-key", "-queue"}[j], *value)
			}
		}
	}
	return t
}

func (s shovel) rewriter(trace frame.Table) func(*client.Message) bool {
	exchange, key := s.Target.Exchange, s.Target.Key
	if s.Target.Queue != nil {
		exchange, key = new(string), s.Target.Queue
	}
	exchangeBytes, keyBytes := []byte(orEmpty(exchange)), []byte(orEmpty(key))
	change := func(p *frame.Properties) bool {
		s.Override(p)
		if s.ForwardHeaders {
			p.Headers = prepend(p.Headers, "x-shovelled", trace)
		}
		if s.TimestampHeader {
			p.Headers = p.Headers.With("x-shovelled-timestamp", frame.Long(time.Now().Unix()))
		}
		return true
	}
	untouched := s.Properties.Present == 0 && !s.ForwardHeaders && !s.TimestampHeader
	return func(m *client.Message) bool {
		if exchange != nil {
			m.Exchange = exchangeBytes
		}
		if key != nil {
			m.RoutingKey = keyBytes
		}
		return untouched || edit(m, change)
	}
}
