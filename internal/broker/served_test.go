package broker_test

import (
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/clock"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
)

const patience = 30 * time.Second

// served is a broker on a simulated disk, with AMQP on loopback and an operator in the vhost "/".
type served struct {
	*rig.Rig
	t        testing.TB
	disk     *simdisk.Disk
	operator *broker.Client
}

func serve(t testing.TB) *served { return serveFrom(t, simdisk.New(simdisk.Options{})) }

func serveFrom(t testing.TB, disk *simdisk.Disk) *served {
	s := &served{Rig: rig.Start(t, rig.Options{Dirs: disk.Dir, Loops: 2}), t: t, disk: disk}
	s.operator = sure(s.Operator("/"))
	return s
}

func (s *served) restart() *served {
	s.ok(s.Stop())
	return serveFrom(s.t, s.disk)
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *served) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *served) equal(what string, got, want any) {
	s.t.Helper()
	if !reflect.DeepEqual(got, want) {
		s.t.Fatalf("%s is\n%+v, want\n%+v", what, got, want)
	}
}

// becomes waits for a value.
func (s *served) becomes(what string, get func() any, want any) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !reflect.DeepEqual(get(), want); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.equal(what, get(), want)
		}
	}
}

// refusal gives the code and text of an error from a client or from the broker itself.
func refusal(err error) string {
	var theirs *amqp.Error
	var ours *amqperr.Error
	switch {
	case errors.As(err, &theirs) && theirs != nil:
		return fmt.Sprint(theirs.Code, " ", theirs.Reason)
	case errors.As(err, &ours):
		return fmt.Sprint(int(ours.Code), " ", ours.Error())
	case err != nil && !errors.As(err, &theirs):
		return err.Error()
	}
	return ""
}

func (s *served) refused(err error, want string) {
	s.t.Helper()
	s.equal("the refusal", refusal(err), want)
}

func (s *served) define(defs ...catalog.Definition) {
	s.t.Helper()
	s.ok(s.Define(defs...))
}

func (s *served) grant(vhost, user, configure, write, read string) {
	s.t.Helper()
	s.define(catalog.NewUser(user, "secret"), catalog.Permission{VHost: vhost, User: user, Configure: configure, Write: write, Read: read})
}

func (s *served) tryDial(vhost, user string) (*amqp.Connection, error) {
	password := "secret"
	if user == "guest" {
		password = user
	}
	conn, err := amqp.DialConfig("amqp://"+url.UserPassword(user, password).String()+"@"+s.Address, amqp.Config{Vhost: vhost})
	if err == nil {
		s.t.Cleanup(func() { _ = conn.Close() }) // it may be closed already
	}
	return conn, err
}

func (s *served) dial(vhost, user string) *amqp.Connection { return sure(s.tryDial(vhost, user)) }
func (s *served) channel() *amqp.Channel                   { return sure(s.dial("/", "guest").Channel()) }

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func table(pairs ...any) (t frame.Table) {
	for i := 0; i < len(pairs); i += 2 {
		value := frame.String(fmt.Sprint(pairs[i+1]))
		if n, ok := pairs[i+1].(int); ok {
			value = frame.Long(int64(n))
		}
		t = frame.AppendField(t, pairs[i].(string), value)
	}
	return t
}

func queue(name string, arguments ...any) catalog.Queue {
	return catalog.Queue{VHost: "/", Name: name, Durable: true, Arguments: table(arguments...)}
}

func testMessage(exchange, key, body string) broker.Message {
	return broker.Message{
		Exchange: exchange, RoutingKey: key, Body: []byte(body), Properties: frame.Properties{Present: frame.HasDeliveryMode, DeliveryMode: 2},
	}
}

func (s *served) put(queue string, bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		routed, err := s.operator.Publish(testMessage("", queue, body))
		s.ok(err)
		s.equal("routed", routed, true)
	}
}

// fill publishes count persistent messages, whose bodies are their numbers, in large batches.
func (s *served) fill(queue string, count int) {
	session, w := s.operator.NewSession(nil), s.NewWorker()
	w.SetTime(clock.Now())
	p := message.Publishing{Decoded: frame.Properties{Present: frame.HasDeliveryMode, DeliveryMode: 2}}
	p.RoutingKey, p.Properties = []byte(queue), p.Decoded.Append(nil)
	for i := range count {
		p.Body = fmt.Append(p.Body[:0], i)
		sure(session.Publish(w, &p))
		if i%1000 == 999 || i == count-1 {
			s.ok(w.Commit().Err)
		}
	}
	s.ok(s.Sync())
}

func bodiesOf(messages []broker.QueuedMessage) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

func (s *served) browse(queue string) []broker.QueuedMessage {
	s.t.Helper()
	page, _, err := s.operator.Browse(queue, message.ID{}, 1000, -1)
	s.ok(err)
	return page
}

func (s *served) holds(queue string, want ...string) {
	s.t.Helper()
	s.becomes("queue "+queue, func() any { return bodiesOf(s.browse(queue)) }, want)
}

func (s *served) info(queue string) broker.QueueInfo { return s.Queue("/", queue).Info() }
