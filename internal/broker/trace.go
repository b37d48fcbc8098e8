package broker

import (
	"bytes"
	"math"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/store"
)

// traceExchange is the firehose: while a vhost is traced, it gets a copy of every publish and delivery.
const traceExchange = "amq.rabbitmq.trace"

// trace is such a copy. It waits in a Worker until no lock is held.
type trace struct {
	vhost   *VHost
	message store.Message
}

func (s *Session) tracePublish(w *Worker, p *Publishing) {
	var names [][]byte
	for _, q := range w.route.queues {
		if q.releaseTo == nil {
			names = append(names, []byte(q.def.Name))
		}
	}
	s.trace(w, "publish."+string(p.Exchange), p, frame.AppendField(nil, "routed_queues", textArray(names)))
}

func (s *Session) traceDelivery(w *Worker, q *Queue, d *Delivery) {
	p := Publishing{Message: d.Message}
	if string(d.Exchange) == traceExchange || p.reopen() != nil {
		return
	}
	var again int32
	if d.Redelivered {
		again = 1
	}
	s.trace(w, "deliver."+q.def.Name, &p, frame.AppendField(nil, "redelivered", frame.Int32(again)))
}

func (s *Session) trace(w *Worker, key string, p *Publishing, headers frame.Table) {
	c := s.client
	headers = frame.AppendField(headers, "exchange_name", textValue(p.Exchange))
	headers = frame.AppendField(headers, "routing_keys", textArray(append([][]byte{p.RoutingKey}, p.moreKeys...)))
	headers = frame.AppendField(headers, "properties", frame.Nested(propertyTable(&p.Decoded)))
	headers = frame.AppendField(headers, "node", frame.String(c.vhost.broker.opts.NodeName))
	headers = frame.AppendField(headers, "vhost", frame.String(c.vhost.name))
	headers = frame.AppendField(headers, "connection", frame.String(c.name))
	headers = frame.AppendField(headers, "channel", frame.Int32(int32(s.number)))
	headers = frame.AppendField(headers, "user", frame.String(c.user))
	properties := frame.Properties{Present: frame.HasHeaders, Headers: headers}
	w.traces = append(w.traces, trace{c.vhost, store.Message{
		Exchange: []byte(traceExchange), RoutingKey: bytes.ToValidUTF8([]byte(key[:min(len(key), math.MaxUint8)]), nil),
		Properties: properties.Append(nil), Body: bytes.Clone(p.Body),
	}})
}

func propertyTable(p *frame.Properties) (table frame.Table) {
	for _, field := range [...]struct {
		flag  frame.PropertyFlags
		name  string
		value frame.Value
	}{
		{frame.HasContentType, "content_type", textValue(p.ContentType)},
		{frame.HasContentEncoding, "content_encoding", textValue(p.ContentEncoding)},
		{frame.HasHeaders, "headers", frame.Nested(p.Headers)},
		{frame.HasDeliveryMode, "delivery_mode", frame.Int32(int32(p.DeliveryMode))},
		{frame.HasPriority, "priority", frame.Int32(int32(p.Priority))},
		{frame.HasCorrelationID, "correlation_id", textValue(p.CorrelationID)},
		{frame.HasReplyTo, "reply_to", textValue(p.ReplyTo)},
		{frame.HasExpiration, "expiration", textValue(p.Expiration)},
		{frame.HasMessageID, "message_id", textValue(p.MessageID)},
		{frame.HasTimestamp, "timestamp", frame.Long(int64(p.Timestamp))},
		{frame.HasType, "type", textValue(p.Type)},
		{frame.HasUserID, "user_id", textValue(p.UserID)},
		{frame.HasAppID, "app_id", textValue(p.AppID)},
		{frame.HasClusterID, "cluster_id", textValue(p.ClusterID)},
	} {
		if p.Present&field.flag != 0 {
			table = frame.AppendField(table, field.name, field.value)
		}
	}
	return table
}

// sendTraces uses a second worker, for the first one's Receipt is not yet read. A copy that cannot be stored is dropped.
func (w *Worker) sendTraces() {
	sender := w.broker.borrowWorker()
	defer w.broker.returnWorker(sender)
	for _, t := range w.traces {
		p := Publishing{Message: t.message}
		sender.route.enter(t.vhost)
		if x := t.vhost.exchanges[traceExchange]; x != nil && p.reopen() == nil {
			sender.route.find(x, &p, sender.now)
			if len(sender.route.queues) > 0 {
				sender.stage(&p)
			}
		}
	}
	w.traces = nil
	sender.Commit()
}
