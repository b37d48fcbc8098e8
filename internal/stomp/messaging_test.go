package stomp_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/rig"
)

func openChannel(t *testing.T, r *rig.Rig) *amqp.Channel {
	conn, err := amqp.Dial(r.URL)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	return ch
}

func TestRequestReachesAnAMQPWorkerAndItsAnswerComesBack(t *testing.T) {
	r, _ := start(t)
	c, ch := connect(t, r.STOMPAddress), openChannel(t, r)
	c.do("SEND", "a\x00b", "destination:/queue/a%2Fb", "content-length:3", "reply-to:/temp-queue/answers", "correlation-id:7",
		"persistent:true", "priority:3", "expiration:600000", "timestamp:9", "content-type:text/plain", `note:a\cb`)
	m, ok, err := ch.Get("a/b", true)
	must(t, err)
	if !ok {
		t.Fatal("the queue is empty")
	}
	got := []any{string(m.Body), m.CorrelationId, m.DeliveryMode, m.Priority, m.Expiration, m.Timestamp.Unix(), m.ContentType, m.Headers}
	if want := []any{"a\x00b", "7", amqp.Persistent, uint8(3), "600000", int64(9), "text/plain", amqp.Table{"note": "a:b"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	must(t, ch.Publish("", m.ReplyTo, false, false, amqp.Publishing{
		CorrelationId: "7", ReplyTo: "a/b", MessageId: "id", Timestamp: time.Unix(9, 0), Body: []byte("answer"),
		Headers: amqp.Table{"n": 5, "yes": true, "f": 1.5, "list": []any{1}, "lines": "a\nb", "ack": "forged", "content-length": "1"},
	}))
	c.expect("MESSAGE", "subscription:/temp-queue/answers", "correlation-id:7", "reply-to:/reply-queue/a/b", "amqp-message-id:id",
		"timestamp:9", "n:5", "yes:true", "f:1.5", "list:", `lines:a\nb`, "ack:", "content-length:6", "persistent:")
	c.do("SEND", "thanks", "destination:/reply-queue/a/b")
	c.expectQueued("a%2Fb", "thanks")
}

func TestClientAckCoversOnlyItsOwnSubscription(t *testing.T) {
	r, _ := start(t)
	c := connect(t, r.STOMPAddress)
	c.do("SUBSCRIBE", "", "destination:/queue/a", "id:a@@1", "ack:client")
	c.do("SUBSCRIBE", "", "destination:/queue/b", "id:b", "ack:client-individual")
	acks := map[string]string{}
	for _, body := range []string{"a1", "b1", "a2", "b2", "a3"} {
		c.send("SEND", body, "destination:/queue/"+body[:1])
		acks[body] = "id:" + c.expectMessages(body)[0].headers["ack"]
	}
	c.send("ACK", "", acks["a2"])
	c.send("ACK", "", acks["b2"])
	c.send("ACK", "", acks["a1"])
	c.expect("ERROR", "message:precondition_failed")
	c = connect(t, r.STOMPAddress)
	c.expectQueued("a", "a3")
	c.expectQueued("b", "b1")
}

func TestNackAndPrefetch(t *testing.T) {
	r, _ := start(t)
	c := connect(t, r.STOMPAddress)
	c.expectQueued("dead")
	queue := []string{"destination:/queue/q", "x-dead-letter-exchange:", "x-dead-letter-routing-key:dead"}
	c.do("SEND", "1", queue...)
	c.do("SEND", "2", queue...)
	c.send("SUBSCRIBE", "", append(queue, "id:s", "ack:client", "prefetch-count:1")...)
	c.send("NACK", "", "id:"+c.expect("MESSAGE", "redelivered:false").headers["ack"])
	c.send("NACK", "", "id:"+c.expect("MESSAGE", "redelivered:true").headers["ack"], "requeue:false")
	last := c.expectMessages("2")[0]
	c.do("UNSUBSCRIBE", "", "id:s")
	c.do("ACK", "", "id:"+last.headers["ack"])
	c.expectQueued("dead", "1")
}

func TestTransactionsAreIndependent(t *testing.T) {
	r, _ := start(t)
	c := connect(t, r.STOMPAddress)
	c.do("SEND", "1", "destination:/queue/in")
	c.do("SEND", "2", "destination:/queue/in")
	c.send("SUBSCRIBE", "", "destination:/queue/in", "ack:client-individual")
	held := c.expectMessages("1", "2")
	for i, name := range []string{"kept", "dropped"} {
		c.do("BEGIN", "", "transaction:"+name)
		c.send("SEND", name, "destination:/queue/out", "transaction:"+name, "receipt:"+name)
		c.do("ACK", "", "id:"+held[i].headers["ack"], "transaction:"+name)
	}
	c.do("SEND", "outside", "destination:/queue/out")
	c.do("ABORT", "", "transaction:dropped")
	c.send("COMMIT", "", "transaction:kept")
	c.expect("RECEIPT", "receipt-id:kept")

	// An acknowledgement that turns out bad takes its transaction with it.
	c.send("BEGIN", "", "transaction:bad")
	c.send("SEND", "bad", "destination:/queue/out", "transaction:bad")
	for _, m := range slices.Backward(held) {
		c.send("ACK", "", "id:"+m.headers["ack"], "transaction:bad")
	}
	c.send("COMMIT", "", "transaction:bad")
	c.expect("ERROR", "message:precondition_failed")
	c = connect(t, r.STOMPAddress)
	c.expectQueued("out", "outside", "kept")
	c.expectQueued("in", "2")
}

func TestSelectors(t *testing.T) {
	r, _ := start(t)
	c := connect(t, r.STOMPAddress)
	for _, destination := range []string{"destination:/topic/t", "destination:/queue/q"} {
		c.do("SUBSCRIBE", "", destination, "selector:colour = 'red'")
		c.send("SEND", "blue", destination, "colour:blue")
		c.send("SEND", "red", destination, "colour:red")
		c.expectMessages("red")
	}
	if ready := r.Totals("").Ready; ready != 1 {
		t.Errorf("%d messages are left, want the queue's one", ready)
	}
}

func TestDeletedAndFullQueues(t *testing.T) {
	r, _ := start(t)
	c, ch := connect(t, r.STOMPAddress), openChannel(t, r)
	c.expectQueued("q")
	c.do("SUBSCRIBE", "", "destination:/queue/q", "id:s")
	_, err := ch.QueueDelete("q", false, false, false)
	must(t, err)
	c.expect("ERROR", "message:Server cancelled subscription", "subscription:s")
	c.do("SEND", "not lost", "destination:/queue/q")
	c.expectQueued("q", "not lost")

	_, err = ch.QueueDeclare("small", true, false, false, false, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	must(t, err)
	c.write(encode("SEND", "", "destination:/queue/small", "receipt:1") + encode("SEND", "", "destination:/queue/small") +
		encode("SEND", "", "destination:/queue/q", "receipt:2") + encode("SEND", "", "destination:/queue/small", "receipt:3"))
	c.expect("RECEIPT", "receipt-id:1")
	c.expect("RECEIPT", "receipt-id:2")
	c.expect("ERROR", "message:resource_error", "receipt-id:3")
	for _, size := range []int{1, 1 << 20} {
		c.send("SEND", strings.Repeat("m", size), "destination:/queue/small", "receipt:4")
		c.expect("ERROR", "message:resource_error", "receipt-id:4")
	}
	c.do("DISCONNECT", "")
}

func TestBacklogOutlastsACongestedSocket(t *testing.T) {
	r, _ := start(t)
	c := connect(t, r.STOMPAddress)
	bodies := slices.Repeat([]string{strings.Repeat("m", 64<<10)}, 200)
	for _, body := range bodies {
		c.send("SEND", body, "destination:/queue/q")
	}
	c.expectQueued("q", bodies...)
}

func TestEachFrameHasItsOwnDestinationAndID(t *testing.T) {
	r, _ := start(t)
	c := connect(t, r.STOMPAddress)
	c.do("SUBSCRIBE", "", "destination:/topic/#", `id:all\ctopics`, "ack:client-individual")
	c.do("SUBSCRIBE", "", "destination:/queue/a", "id:queue")
	for _, destination := range []string{"/topic/a", "/topic/a", "/queue/a", "/topic/b", "/topic/a", "/queue/a"} {
		c.send("SEND", "body", "destination:"+destination)
		if destination == "/queue/a" {
			c.expect("MESSAGE", "destination:/queue/a", "subscription:queue")
			continue
		}
		m := c.expect("MESSAGE", "destination:"+destination)
		c.do("ACK", "", "id:"+m.headers["ack"])
	}
}
