package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/broker"
)

// A link polls its queue's consumers at an interval between these: short while messages move, and growing while none do.
// Polling keeps federation off the path of every delivery.
const (
	minPollInterval = 2 * time.Millisecond
	maxPollInterval = 250 * time.Millisecond
)

var errGone = errors.New("it has been deleted")

// queueLink takes messages from an upstream's queue while the consumers here have none, and those there leave some.
type queueLink struct{ federation }

func (q queueLink) remoteName() string { return cmp.Or(q.upstream.Queue, q.name) }

func (q queueLink) describe() Status {
	s := q.status(Queue, Place{Queue: q.remoteName()})
	s.ConsumerTag = q.upstream.ConsumerTag
	return s
}

func (q queueLink) attempt(ctx context.Context, l *link) error {
	b := l.manager.opts.Broker
	local := b.Queue(q.vhost, q.name)
	if local == nil {
		return errGone
	}
	def := local.Info().Queue
	return q.between(ctx, l, q.upstream.Addresses, func(r *relay, source end) error {
		err := source.ensureQueue(ctx, frame.QueueDeclare{Queue: q.remoteName(), Durable: def.Durable, AutoDelete: def.AutoDelete, Arguments: def.Arguments})
		if err != nil {
			return source.wrapError(err)
		}
		// What does not fit here is better left to the upstream's consumers.
		r.in.prefetch = min(cmp.Or(r.in.prefetch, maxPrefetch), max(local.MaxLength(), 1))
		r.out.hasRoom = func(m *client.Message) bool {
			straightToAConsumer := len(r.out.unconfirmed) == 0 && local.Starved()
			return straightToAConsumer || local.HasRoom(r.out.roomNeeded(m))
		}
		if err := r.from(ctx, source); err != nil {
			return err
		}
		// Its priority is below that of the upstream's own consumers.
		r.in.consume = frame.BasicConsume{
			Queue: q.remoteName(), ConsumerTag: cmp.Or(q.upstream.ConsumerTag, "federation-link"), NoWait: true,
			Arguments: frame.AppendField(nil, "x-priority", frame.Long(-1)),
		}
		r.out.mandatory = always
		r.out.rewrite = q.rewriter(source.address.String())
		r.control = q.controller(b, &r.in)
		r.up()
		return r.run(ctx)
	})
}

// controller tells the receiver whether messages are wanted.
func (q queueLink) controller(b *broker.Broker, in *receiver) func() (time.Duration, error) {
	wait := minPollInterval
	return func() (time.Duration, error) {
		local := b.Queue(q.vhost, q.name)
		starved := local != nil && local.Starved()
		if starved != in.wanted {
			wait = minPollInterval
		} else {
			wait = min(wait+wait/4, maxPollInterval)
		}
		in.wanted = starved
		return wait - time.Duration(time.Now().UnixNano())%wait, nil // so that idle links wake together
	}
}

func (q queueLink) rewriter(uri string) func(*client.Message) bool {
	here, key := texts(nil, "uri", uri, "queue", q.remoteName()), []byte(q.name)
	return func(m *client.Message) bool {
		edit(m, func(p *frame.Properties) bool {
			q.stripUserID(p)
			trail, _ := p.Headers.Get(broker.ReceivedFromHeader)
			if trail.Kind != 'A' {
				p.Headers = noteRoute(m, p.Headers)
			}
			p.Headers = renameCC(p.Headers)
			// A message may pass to and fro without end, so each upstream has one entry, with a count.
			var visits int64
			others := slices.DeleteFunc(slices.Collect(trail.Items()), func(hop frame.Value) bool {
				same := string(field(hop, "uri").Data) == uri && string(field(hop, "queue").Data) == q.remoteName()
				if same {
					visits, _ = field(hop, "visit-count").Int()
				}
				return same
			})
			entry := here.With("redelivered", frame.Bool(m.Redelivered)).With("visit-count", frame.Long(visits+1))
			p.Headers = p.Headers.With(broker.ReceivedFromHeader, frame.Array(slices.Insert(others, 0, frame.Nested(entry))...))
			return true
		})
		m.Exchange, m.RoutingKey = nil, key
		return true
	}
}
