package amqp

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
)

func (ch *channel) qos(args []byte) error {
	var m frame.BasicQos
	if err := decode(&m, args); err != nil {
		return err
	}
	if m.PrefetchSize != 0 {
		return amqperr.Errorf(frame.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	ch.session.SetPrefetch(int(m.PrefetchCount), m.Global)
	ch.send(frame.BasicQosOk{})
	return nil
}

func (ch *channel) consume(args []byte) error {
	var m frame.BasicConsume
	if err := decode(&m, args, &m.Queue, &m.ConsumerTag); err != nil {
		return err
	}
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	consumer, err := ch.session.Consume(ch.conn.Worker, broker.Subscription{
		Queue: name, Tag: m.ConsumerTag, AutoAck: m.NoAck, Exclusive: m.Exclusive, Arguments: m.Arguments,
	})
	if err != nil {
		return err
	}
	return ch.answer(nil, m.NoWait, frame.BasicConsumeOk{ConsumerTag: consumer.Tag})
}

func (ch *channel) cancel(args []byte) error {
	var m frame.BasicCancel
	if err := decode(&m, args, &m.ConsumerTag); err != nil {
		return err
	}
	ch.session.Cancel(ch.conn.Worker, m.ConsumerTag)
	return ch.answer(nil, m.NoWait, frame.BasicCancelOk{ConsumerTag: m.ConsumerTag})
}

func (ch *channel) get(args []byte) error {
	var m frame.BasicGet
	if err := decode(&m, args, &m.Queue); err != nil {
		return err
	}
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	return ch.getFrom(name, m.NoAck)
}

func (ch *channel) getFrom(queue string, autoAck bool) error {
	empty := true
	wait, err := ch.session.Get(ch.conn.Worker, queue, autoAck, func(d *broker.Delivery, remaining int) {
		m := frame.BasicGetOk{
			DeliveryTag: d.Tag, Redelivered: d.Redelivered, Exchange: d.Exchange, RoutingKey: d.RoutingKey, MessageCount: uint32(remaining),
		}
		ch.sendContent(m.Append(ch.conn.Net.Buffer(), ch.id), d)
		empty = false
	})
	if wait != nil {
		ch.runOffLoop(frame.IDBasicGet, func() error { wait(); return nil }, func() error {
			ch.conn.Suspendable(func() { ch.conn.report(ch, during(frame.IDBasicGet, ch.getFrom(queue, autoAck))) })
			return nil
		})
		return nil
	}
	ch.dispatcher.WatchTimeout()
	return ch.answer(err, !empty, frame.BasicGetEmpty{})
}

func (ch *channel) settle(id frame.MethodID, args []byte) error {
	var m frame.BasicNack
	var err error
	outcome := broker.Reject
	switch id {
	case frame.IDBasicAck:
		var ack frame.BasicAck
		err = ack.Decode(args)
		m.DeliveryTag, m.Multiple, outcome = ack.DeliveryTag, ack.Multiple, broker.Ack
	case frame.IDBasicReject:
		var reject frame.BasicReject
		err = reject.Decode(args)
		m.DeliveryTag, m.Requeue = reject.DeliveryTag, reject.Requeue
	default:
		err = m.Decode(args)
	}
	if err != nil {
		return decodeError(err)
	}
	if m.Requeue {
		outcome = broker.Requeue
	}
	return ch.session.Settle(ch.conn.Worker, m.DeliveryTag, m.Multiple, outcome)
}

func (ch *channel) recover(args []byte) error {
	return ch.answer(ch.recoverAsync(args), false, frame.BasicRecoverOk{})
}

func (ch *channel) recoverAsync(args []byte) error {
	var m frame.BasicRecoverAsync
	if err := decode(&m, args); err != nil {
		return err
	}
	if !m.Requeue {
		return amqperr.Errorf(frame.NotImplemented, "requeue=false")
	}
	ch.session.Recover(ch.conn.Worker)
	return nil
}
