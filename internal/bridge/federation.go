package bridge

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/spec"
)

// federation is what the links of exchanges and of queues share.
type federation struct {
	vhost, name, policy string
	upstream            spec.Upstream
}

func (f federation) status(kind Kind, source Place) Status {
	source.URI = f.upstream.Addresses[0].String()
	return Status{Kind: kind, VHost: f.vhost, Name: f.name, Upstream: f.upstream.Name, Source: source, Remaining: spec.Never}
}

// longestPause is never zero, for RabbitMQ takes a delay of 0 here to mean at once.
func (f federation) longestPause() time.Duration {
	return cmp.Or(f.upstream.ReconnectDelay, time.Second)
}

func (f federation) connectionName() string {
	return fmt.Sprintf("Federation link (upstream: %s, policy: %s)", f.upstream.Name, f.policy)
}

// between connects to the upstream and to this broker, for as long as use runs.
func (f federation) between(ctx context.Context, l *link, upstream []spec.Address, use func(r *relay, source end) error) error {
	source, err := l.manager.connect(ctx, upstream, f.connectionName())
	if err != nil {
		return err
	}
	defer source.Close()
	r, err := l.newRelay(ctx, f.upstream.Pace, func(ctx context.Context) (end, error) {
		return l.manager.connectLocal(ctx, f.vhost, f.connectionName(), "")
	})
	if err != nil {
		return err
	}
	defer r.close()
	return use(r, source)
}

func (f federation) stripUserID(p *frame.Properties) {
	if !f.upstream.TrustUserID {
		p.Present &^= frame.HasUserID
	}
}
