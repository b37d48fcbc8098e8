package leverettest_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/leverettest"
)

const patience = 30 * time.Second

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("no %T came", value)
	}
	return value
}

// client is a connection with one channel.
type client struct {
	*amqp.Channel
	t    testing.TB
	conn *amqp.Connection
}

// dial declares durable queues, each bound to amq.fanout.
func dial(t testing.TB, url string, queues ...string) client {
	t.Helper()
	conn, err := amqp.Dial(url)
	must(t, err)
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
	ch, err := conn.Channel()
	must(t, err)
	for _, name := range queues {
		_, err = ch.QueueDeclare(name, true, false, false, false, nil)
		must(t, err)
		must(t, ch.QueueBind(name, "", "amq.fanout", false, nil))
	}
	return client{ch, t, conn}
}

// send publishes messages numbered from zero, and does not wait.
func (c client) send(exchange, key string, count int) (confirms []*amqp.DeferredConfirmation) {
	c.t.Helper()
	must(c.t, c.Confirm(false))
	for i := range count {
		confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Body: []byte(strconv.Itoa(i)), DeliveryMode: amqp.Persistent})
		must(c.t, err)
		confirms = append(confirms, confirm)
	}
	return confirms
}

// nacked waits for confirms.
func (c client) nacked(confirms []*amqp.DeferredConfirmation) (numbers []int) {
	c.t.Helper()
	for i, confirm := range confirms {
		receive(c.t, confirm.Done())
		if !confirm.Acked() {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

func (c client) length(queue string) int {
	c.t.Helper()
	q, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(c.t, err)
	return q.Messages
}

func (c client) consume(queue string) <-chan amqp.Delivery {
	c.t.Helper()
	deliveries, err := c.Consume(queue, "", false, false, false, false, nil)
	must(c.t, err)
	return deliveries
}

func call(t testing.TB, b *leverettest.Broker, method, path, body string) (status int, answer string) {
	t.Helper()
	request, err := http.NewRequest(method, b.HTTPURL+"/api/"+path, strings.NewReader(body))
	must(t, err)
	request.SetBasicAuth("guest", "guest")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

// otherVHost returns the URL of a second vhost.
func otherVHost(t testing.TB, b *leverettest.Broker) string {
	call(t, b, "PUT", "vhosts/other", "")
	call(t, b, "PUT", "permissions/other/guest", `{"configure":".*","write":".*","read":".*"}`)
	return b.AMQPURL + "other"
}

// stomp logs in, and returns a function that sends to a queue and gives the command of the answer, or "" at the socket's end.
func stomp(t testing.TB, b *leverettest.Broker) (send func(queue string) string) {
	conn, err := net.Dial("tcp", b.STOMPAddr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	in := bufio.NewReader(conn)
	exchange := func(frame string) string {
		_, _ = fmt.Fprint(conn, frame, "\n\n\x00") // a failure shows in the read
		answer, _ := in.ReadString(0)
		command, _, _ := strings.Cut(strings.TrimSpace(answer), "\n")
		return command
	}
	if got := exchange("CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest"); got != "CONNECTED" {
		t.Fatalf("STOMP login: %q", got)
	}
	return func(queue string) string { return exchange("SEND\nreceipt:1\ndestination:/amq/queue/" + queue) }
}
