package amqp

import (
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
)

// lineBreaks are stripped from names wherever RabbitMQ strips them.
var lineBreaks = strings.NewReplacer("\r", "", "\n", "")

// defined answers a change to the topology, once that is durable.
func (ch *channel) defined(id frame.MethodID, err error, noWait bool, reply method) error {
	switch b := ch.conn.Broker; {
	case err != nil || noWait:
	case b.DefinitionsDirty():
		ch.replyAfter(id, b.SyncDefinitions, reply)
	default:
		ch.send(reply)
	}
	return err
}

func (ch *channel) answer(err error, noWait bool, reply method) error {
	if err == nil && !noWait {
		ch.send(reply)
	}
	return err
}

// queueName expands the empty name.
func (ch *channel) queueName(name string) (string, error) {
	if name != "" {
		return name, nil
	}
	if ch.lastQueue == "" {
		return "", amqperr.Errorf(frame.NotFound, "no previously declared queue")
	}
	return ch.lastQueue, nil
}

func (ch *channel) exchangeDeclare(args []byte) error {
	var m frame.ExchangeDeclare
	if err := decode(&m, args, &m.Exchange, &m.Type); err != nil {
		return err
	}
	name := lineBreaks.Replace(m.Exchange)
	if m.Passive {
		return ch.answer(ch.conn.Client.CheckExchange(name), m.NoWait, frame.ExchangeDeclareOk{})
	}
	err := ch.conn.Client.DeclareExchange(catalog.Exchange{
		Name: name, Type: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Arguments: m.Arguments,
	})
	return ch.defined(frame.IDExchangeDeclare, err, m.NoWait, frame.ExchangeDeclareOk{})
}

func (ch *channel) exchangeDelete(args []byte) error {
	var m frame.ExchangeDelete
	if err := decode(&m, args, &m.Exchange); err != nil {
		return err
	}
	err := ch.conn.Client.DeleteExchange(lineBreaks.Replace(m.Exchange), m.IfUnused)
	return ch.defined(frame.IDExchangeDelete, err, m.NoWait, frame.ExchangeDeleteOk{})
}

func exchangeBinding(source, destination, key string, arguments frame.Table) catalog.Binding {
	return catalog.Binding{
		Source: lineBreaks.Replace(source), Destination: lineBreaks.Replace(destination), ToExchange: true, Key: key, Arguments: arguments,
	}
}

func (ch *channel) exchangeBind(args []byte) error {
	var m frame.ExchangeBind
	if err := decode(&m, args, &m.Source, &m.Destination, &m.RoutingKey); err != nil {
		return err
	}
	err := ch.conn.Client.Bind(exchangeBinding(m.Source, m.Destination, m.RoutingKey, m.Arguments))
	return ch.defined(frame.IDExchangeBind, err, m.NoWait, frame.ExchangeBindOk{})
}

func (ch *channel) exchangeUnbind(args []byte) error {
	var m frame.ExchangeUnbind
	if err := decode(&m, args, &m.Source, &m.Destination, &m.RoutingKey); err != nil {
		return err
	}
	err := ch.conn.Client.Unbind(exchangeBinding(m.Source, m.Destination, m.RoutingKey, m.Arguments))
	return ch.defined(frame.IDExchangeUnbind, err, m.NoWait, frame.ExchangeUnbindOk{})
}

func (ch *channel) queueDeclare(args []byte) error {
	var m frame.QueueDeclare
	err := decode(&m, args, &m.Queue)
	if err != nil {
		return err
	}
	var status broker.QueueStatus
	if name := lineBreaks.Replace(m.Queue); m.Passive {
		status, err = ch.conn.Client.CheckQueue(name)
	} else {
		status, err = ch.conn.Client.DeclareQueue(catalog.Queue{
			Name: name, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete, Arguments: m.Arguments,
		})
	}
	ch.lastQueue = status.Name
	reply := frame.QueueDeclareOk{Queue: status.Name, MessageCount: uint32(status.Ready), ConsumerCount: uint32(status.Consumers)}
	if m.Passive || !m.Durable || m.Exclusive {
		return ch.answer(err, m.NoWait, reply)
	}
	return ch.defined(frame.IDQueueDeclare, err, m.NoWait, reply)
}

// changeBinding expands the empty queue name and, if the key is empty too, the key.
func (ch *channel) changeBinding(change func(catalog.Binding) error, exchange, queue, key string, arguments frame.Table) error {
	name, err := ch.queueName(queue)
	if err != nil {
		return err
	}
	if queue == "" && key == "" {
		key = name
	}
	return change(catalog.Binding{Source: lineBreaks.Replace(exchange), Destination: lineBreaks.Replace(name), Key: key, Arguments: arguments})
}

func (ch *channel) queueBind(args []byte) error {
	var m frame.QueueBind
	if err := decode(&m, args, &m.Queue, &m.Exchange, &m.RoutingKey); err != nil {
		return err
	}
	err := ch.changeBinding(ch.conn.Client.Bind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments)
	return ch.defined(frame.IDQueueBind, err, m.NoWait, frame.QueueBindOk{})
}

func (ch *channel) queueUnbind(args []byte) error {
	var m frame.QueueUnbind
	if err := decode(&m, args, &m.Queue, &m.Exchange, &m.RoutingKey); err != nil {
		return err
	}
	err := ch.changeBinding(ch.conn.Client.Unbind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments)
	return ch.defined(frame.IDQueueUnbind, err, false, frame.QueueUnbindOk{})
}

func (ch *channel) queuePurge(args []byte) error {
	var m frame.QueuePurge
	if err := decode(&m, args, &m.Queue); err != nil {
		return err
	}
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	count, durable, err := ch.conn.Client.PurgeQueue(name)
	reply := frame.QueuePurgeOk{MessageCount: uint32(count)}
	if durable && !m.NoWait {
		ch.replyAfter(frame.IDQueuePurge, ch.conn.Broker.Sync, reply)
		return nil
	}
	return ch.answer(err, m.NoWait, reply)
}

func (ch *channel) queueDelete(args []byte) error {
	var m frame.QueueDelete
	if err := decode(&m, args, &m.Queue); err != nil {
		return err
	}
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	count, err := ch.conn.Client.DeleteQueue(lineBreaks.Replace(name), m.IfUnused, m.IfEmpty)
	return ch.defined(frame.IDQueueDelete, err, m.NoWait, frame.QueueDeleteOk{MessageCount: uint32(count)})
}
