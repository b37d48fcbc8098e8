package load

import (
	"fmt"

	"github.com/leveretmq/leveret/bench/internal/client"
)

// overSTOMP returns the transport of STOMP, over TCP or WebSocket.
func overSTOMP(protocol client.Protocol) transport {
	dial := func(r *round) (*client.STOMPConn, error) {
		return client.DialSTOMP(r.ctx, r.target.Interfaces[protocol], r.target.Address.Vhost(), r.target.Timeout)
	}
	return transport{
		publish: func(r *round, _ Spec) (publishLink, error) {
			conn, err := dial(r)
			return stompPublisher{conn}, err
		},
		consume: func(r *round, s Spec, from *sink) (consumeLink, error) {
			conn, err := dial(r)
			return &stompConsumer{conn, s, from}, err
		},
	}
}

type stompPublisher struct{ *client.STOMPConn }

func (stompPublisher) appendHead(dst []byte, s Spec, to route) []byte {
	headers := []string{"destination:/queue/" + to.key, fmt.Sprint("content-length:", s.Size)}
	if s.Persistent {
		headers = append(headers, "persistent:true")
	}
	if s.Confirms > 0 {
		headers = append(headers, client.ConfirmHeader)
	}
	for _, h := range to.headers {
		headers = append(headers, h.name+":"+h.value)
		if h.name == groupHeader {
			headers = append(headers, "JMSXGroupID:"+h.value) // ActiveMQ's name for it
		}
	}
	return client.AppendSTOMPHead(dst, "SEND", headers...)
}

func (stompPublisher) appendBody(dst, body []byte) ([]byte, int) {
	return append(append(dst, body...), 0), len(dst)
}

type stompConsumer struct {
	*client.STOMPConn
	spec Spec
	from *sink
}

func (c *stompConsumer) subscribe() error {
	headers := []string{"destination:/queue/" + c.from.queue}
	switch c.spec.AckEvery {
	case 0:
	case 1:
		headers = append(headers, "ack:client-individual")
	default:
		headers = append(headers, "ack:client")
	}
	if c.spec.Prefetch > 0 {
		headers = append(headers, fmt.Sprint("prefetch-count:", c.spec.Prefetch), fmt.Sprint("activemq.prefetchSize:", c.spec.Prefetch))
	}
	if c.from.selector != "" {
		headers = append(headers, "selector:"+c.from.selector)
	}
	c.KeepAckID = c.spec.AckEvery > 0
	return c.Subscribe(headers...)
}

// appendAck covers as many messages as the subscription's mode says.
func (c *stompConsumer) appendAck(dst []byte, _ bool) []byte { return c.AppendAck(dst) }

func (c *stompConsumer) beginCancel() error { return c.BeginCancel() }
