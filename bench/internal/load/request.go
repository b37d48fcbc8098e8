package load

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"github.com/leveretmq/leveret/bench/internal/check"
	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/frame"
)

const directReplyTo = "amq.rabbitmq.reply-to"

// repeat times each of the operations, over and over in a goroutine of its own.
func (r *round) repeat(s Spec, operations []func() error) (report.Sample, error) {
	var (
		done    meter
		stopped atomic.Bool
		running atomic.Int64
	)
	for _, operation := range operations {
		r.spawn(&running, func() error {
			for !stopped.Load() {
				began := clock()
				if err := operation(); err != nil {
					return err
				}
				now := clock()
				done.add(1, now, now-began)
				r.progress.done.Add(1)
			}
			return nil
		})
	}
	sample, err := r.measure(s, &done, func() {})
	stopped.Store(true)
	if err == nil {
		err = r.join(&running)
	}
	if err != nil {
		return nil, fmt.Errorf("%d requests are unanswered: %w", running.Load(), err)
	}
	done.latencies(sample)
	r.trace.Latency = done.curve()
	return sample, nil
}

// dialSubscribed opens a connection that consumes a queue without acks.
func (r *round) dialSubscribed(queue string) (*client.Conn, error) {
	conn, err := r.dial()
	if err != nil {
		return nil, err
	}
	conn.KeepProperties = true
	// The broker picks the tag: LavinMQ routes direct replies by it, across connections.
	return conn, conn.Call(&frame.BasicConsume{Queue: queue, NoAck: true}, frame.IDBasicConsumeOk)
}

func runRPC(r *round, s Spec) (report.Sample, error) {
	queues, err := r.declareQueues("rpc", 1, s.arguments())
	if err != nil {
		return nil, err
	}
	body := newBodyPool(s, 0).next()
	var conns []*client.Conn
	var reading atomic.Int64
	for range s.Consumers {
		conn, err := r.dialSubscribed(queues[0])
		if err != nil {
			return nil, err
		}
		conns = append(conns, conn)
		r.spawn(&reading, func() error { return serve(conn, bytes.Clone(body)) })
	}
	var calls []func() error
	for i := range s.Publishers {
		conn, err := r.dialSubscribed(directReplyTo)
		if err != nil {
			return nil, err
		}
		conns = append(conns, conn)
		calls = append(calls, caller(conn, uint32(i), queues[0], bytes.Clone(body)))
	}
	sample, err := r.repeat(s, calls)
	if err != nil {
		return nil, err
	}
	for i, conn := range conns {
		end := conn.Close
		if i < s.Consumers {
			end = conn.BeginClose
		}
		if err := end(); err != nil {
			return nil, err
		}
	}
	return sample, r.join(&reading)
}

// caller returns a function that makes one call and checks its reply.
func caller(conn *client.Conn, id uint32, queue string, body []byte) func() error {
	publish := frame.BasicPublish{RoutingKey: []byte(queue)}
	request := frame.Properties{Present: frame.HasReplyTo | frame.HasCorrelationID, ReplyTo: []byte(directReplyTo)}
	stamp := check.Stamp{Stream: id}
	var out, properties []byte
	return func() error {
		stamp.Seq++
		stamp.Put(body)
		request.CorrelationID = fmt.Append(request.CorrelationID[:0], stamp.Seq)
		properties = request.Append(properties[:0])
		out = appendMessage(out[:0], conn, &publish, properties, body)
		if err := conn.Write(out); err != nil {
			return err
		}
		event, err := conn.Next()
		if err != nil {
			return err
		}
		if got := check.ReadStamp(conn.Message.Head[:]); event != client.Delivered || got != stamp {
			return fmt.Errorf("call %d of caller %d got %v for call %d of caller %d", stamp.Seq, id, conn.Method, got.Seq, got.Stream)
		}
		return nil
	}
}

// serve answers each request with its stamp, in a write of its own, until the
// connection has closed.
func serve(conn *client.Conn, body []byte) error {
	var request frame.Properties
	var out, properties []byte
	for {
		event, err := conn.Next()
		switch {
		case err != nil:
			return err
		case event == client.Closed:
			return nil
		case event != client.Delivered:
			return fmt.Errorf("unexpected %v", conn.Method)
		}
		if err := request.Decode(conn.Message.Properties); err != nil {
			return err
		}
		reply := frame.Properties{Present: frame.HasCorrelationID, CorrelationID: request.CorrelationID}
		properties = reply.Append(properties[:0])
		copy(body, conn.Message.Head[:])
		out = appendMessage(out[:0], conn, &frame.BasicPublish{RoutingKey: request.ReplyTo}, properties, body)
		if err := conn.Write(out); err != nil {
			return err
		}
	}
}

func runChurn(r *round, s Spec) (report.Sample, error) {
	exchange := r.prefix + "churn"
	if err := r.declareExchange(frame.ExchangeDeclare{Exchange: exchange, Type: "direct"}, nil); err != nil {
		return nil, err
	}
	body, plain := newBodyPool(s, 0).next(), properties(s, route{})
	visit := func(conn *client.Conn) error {
		queue, err := conn.Declare(&frame.QueueDeclare{Exclusive: true})
		if err != nil {
			return err
		}
		if err := conn.Call(&frame.QueueBind{Queue: queue.Queue, Exchange: exchange, RoutingKey: queue.Queue}, frame.IDQueueBindOk); err != nil {
			return err
		}
		// If the binding has not taken effect, the message comes back ahead of close-ok.
		publish := frame.BasicPublish{Exchange: []byte(exchange), RoutingKey: []byte(queue.Queue), Mandatory: true}
		if err := conn.Write(appendMessage(nil, conn, &publish, plain, body)); err != nil {
			return err
		}
		return conn.Call(&frame.ChannelClose{ReplyCode: frame.ReplySuccess}, frame.IDChannelCloseOk)
	}
	visits := make([]func() error, s.Publishers)
	for i := range visits {
		visits[i] = func() error { return r.withConn(visit) }
	}
	return r.repeat(s, visits)
}
