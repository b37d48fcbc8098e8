package model

import (
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func (op declareExchange) perform(s *session) error {
	args := amqp.Table{}
	if op.alternate != "" {
		args["alternate-exchange"] = s.real(op.alternate)
	}
	return s.ExchangeDeclare(s.declare(op.name), op.kind, true, false, op.internal, false, args)
}

func (op deleteExchange) perform(s *session) error {
	return s.ExchangeDelete(s.real(op.name), op.ifUnused, false)
}

func (op declareQueue) perform(s *session) error {
	args := amqp.Table{}
	for _, arg := range []struct {
		given bool
		key   string
		value any
	}{
		{op.maxLength != unlimited, "x-max-length", op.maxLength},
		{op.maxBytes != unlimited, "x-max-length-bytes", op.maxBytes},
		{op.overflow != "", "x-overflow", op.overflow},
		{op.maxPriority != 0, "x-max-priority", int(op.maxPriority)},
		{op.deadLetters, "x-dead-letter-exchange", s.real(op.deadExchange)},
		{op.deadKey != "", "x-dead-letter-routing-key", s.real(op.deadKey)},
		{op.zeroTTL, "x-message-ttl", 0},
		{op.singleActive, "x-single-active-consumer", true},
	} {
		if arg.given {
			args[arg.key] = arg.value
		}
	}
	_, err := s.QueueDeclare(s.declare(op.name), true, false, false, false, args)
	return err
}

func (op deleteQueue) perform(s *session) error {
	return s.observeCount(s.QueueDelete(s.real(op.name), op.ifUnused, op.ifEmpty, false))
}

func (op purge) perform(s *session) error {
	return s.observeCount(s.QueuePurge(s.real(op.queue), false))
}

func (op bind) perform(s *session) error {
	if isQueue(op.destination) {
		return s.QueueBind(s.real(op.destination), op.key, s.real(op.source), false, nil)
	}
	return s.ExchangeBind(s.real(op.destination), op.key, s.real(op.source), false, nil)
}

func (op unbind) perform(s *session) error {
	if isQueue(op.destination) {
		return s.QueueUnbind(s.real(op.destination), op.key, s.real(op.source), nil)
	}
	return s.ExchangeUnbind(s.real(op.destination), op.key, s.real(op.source), false, nil)
}

func (op publish) perform(s *session) error {
	msg := amqp.Publishing{
		Body: []byte(op.body), Headers: amqp.Table{},
		Priority: op.priority, DeliveryMode: deliveryMode(op.persistent), Expiration: op.expiration,
	}
	for header, keys := range map[string][]string{"CC": op.cc, "BCC": op.bcc} {
		for _, key := range keys {
			array, _ := msg.Headers[header].([]any)
			msg.Headers[header] = append(array, s.real(key))
		}
	}
	if op.forgedUser {
		msg.UserId = "somebody else"
	}
	confirm, err := s.PublishWithDeferredConfirm(s.real(op.exchange), s.real(op.key), op.mandatory, false, msg)
	if confirm == nil {
		return err
	}
	ctx, stop := context.WithTimeout(context.Background(), target.Patience)
	defer stop()
	acked, err := confirm.WaitContext(ctx)
	if err == nil && !s.IsClosed() {
		s.observe(confirmEvent(acked))
	}
	return err
}

func (op get) perform(s *session) error {
	_, err := s.get(op.queue, op.noAck)
	return err
}

func (op drain) perform(s *session) error {
	for {
		if found, err := s.get(op.queue, true); !found {
			return err
		}
	}
}

func (op consume) perform(s *session) error {
	args := amqp.Table{}
	if op.priority != 0 {
		args["x-priority"] = op.priority
	}
	deliveries, err := s.Consume(s.real(op.queue), op.tag, op.noAck, op.exclusive, false, false, args)
	if err != nil {
		return err
	}
	go func() {
		for d := range deliveries {
			s.observeDelivery(d)
		}
	}()
	return nil
}

func (op settle) perform(s *session) error {
	switch {
	case op.how == ack:
		return s.Ack(op.tag, op.multiple)
	case op.asReject && !op.multiple:
		return s.Reject(op.tag, op.how == requeue)
	}
	return s.Nack(op.tag, op.multiple, op.how == requeue)
}

func (recoverAll) perform(s *session) error {
	return s.Recover(true) //nolint:staticcheck // the method itself is under test
}

func (op qos) perform(s *session) error        { return s.Qos(op.prefetch, 0, false) }
func (op cancel) perform(s *session) error     { return s.Cancel(op.tag, false) }
func (confirmSelect) perform(s *session) error { return s.Confirm(false) }
func (txSelect) perform(s *session) error      { return s.Tx() }
func (txCommit) perform(s *session) error      { return s.TxCommit() }
func (txRollback) perform(s *session) error    { return s.TxRollback() }
func (closeChannel) perform(s *session) error  { return errors.Join(s.Close(), s.open(s.id)) }
