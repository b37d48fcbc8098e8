package broker

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
)

// RabbitMQ's names for what a federation link declares on its upstream, and for the header that lists a message's hops.
const (
	UpstreamType       = "x-federation-upstream"
	PurposeArgument    = "x-internal-purpose"
	ReceivedFromHeader = "x-received-from"

	maxHopsArgument         = "x-max-hops"
	downstreamNameArgument  = "x-downstream-name"
	downstreamVHostArgument = "x-downstream-vhost"
)

// Downstream is where a federation link takes messages. An exchange of UpstreamType is a fanout of those that it accepts.
type Downstream struct {
	Cluster, VHost string
	MaxHops        int64
}

// Arguments returns those of the exchange that serves it.
func (d Downstream) Arguments() frame.Table {
	t := frame.AppendField(nil, maxHopsArgument, frame.Long(d.MaxHops))
	t = frame.AppendField(t, downstreamNameArgument, frame.String(d.Cluster))
	return frame.AppendField(t, downstreamVHostArgument, frame.String(d.VHost))
}

// Accepts reports whether a message has a hop left, and has not come from there.
func (d Downstream) Accepts(headers frame.Table) bool {
	trail, _ := headers.Get(ReceivedFromHeader)
	var hops int64
	for range trail.Items() {
		hops++
	}
	return trail.Kind != 'A' || hops < d.MaxHops && !Visited(trail, d.Cluster, d.VHost)
}

// Visited reports whether the trail of a message, or of a binding, names a vhost of a cluster.
func Visited(trail frame.Value, cluster, vhost string) bool {
	for hop := range trail.Items() {
		if string(message.Field(hop, "cluster-name").Data) == cluster && string(message.Field(hop, "vhost").Data) == vhost {
			return true
		}
	}
	return false
}

// stopLoops returns the intercept of an exchange of UpstreamType.
func stopLoops(arguments frame.Table) (func(*routing, *message.Publishing, int64) bool, error) {
	limit, present := arguments.Get(maxHopsArgument)
	hops, whole := limit.Int()
	if !present {
		return nil, amqperr.Preconditionf("Argument %s missing", maxHopsArgument)
	} else if !whole {
		return nil, amqperr.Preconditionf("Argument %s must be of type long", maxHopsArgument)
	}
	cluster, _ := arguments.Get(downstreamNameArgument)
	vhost, _ := arguments.Get(downstreamVHostArgument)
	d := Downstream{string(cluster.Data), string(vhost.Data), hops}
	return func(_ *routing, p *message.Publishing, _ int64) bool { return !d.Accepts(p.Decoded.Headers) }, nil
}
