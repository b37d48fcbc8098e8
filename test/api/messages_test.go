package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

type browsed struct {
	Next  *string
	Items []struct {
		ID, Payload string
		Encoding    string `json:"payload_encoding"`
		Size        int    `json:"payload_bytes"`
		Redelivered bool
	}
}

// payloads pages through a queue.
func payloads(c client, queue string) (all []string) {
	for after := ""; ; {
		page := get[browsed](c, "queues/%2F/"+queue+"/messages?count=2&after="+after)
		for _, m := range page.Items {
			all = append(all, m.Payload)
		}
		if page.Next == nil {
			return all
		}
		after = *page.Next
	}
}

func expectPayloads(c client, queue string, want ...string) {
	c.t.Helper()
	if got := payloads(c, queue); !slices.Equal(got, want) {
		c.t.Errorf("%s holds %q, want %q", queue, got, want)
	}
}

func TestBrowseDeleteMoveAndReplay(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.must("PUT queues/%2F/work", `{"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`)
	c.must("PUT queues/%2F/dead", "")
	for _, payload := range []string{"a", "b", "c", "d", "e"} {
		c.publish("%2F", "work", payload)
	}
	expectPayloads(c, "work", "a", "b", "c", "d", "e")
	items := get[browsed](c, "queues/%2F/work/messages").Items
	if items[0].Redelivered {
		t.Error("browsing marked a message as redelivered")
	}
	c.expect(204, "DELETE queues/%2F/work/messages/"+items[1].ID, "")
	c.expect(404, "DELETE queues/%2F/work/messages/"+items[1].ID, "")
	c.expect(404, "GET queues/%2F/work/messages/"+items[1].ID, "")

	c.must("POST queues/%2F/work/move", `{"destination":"dead","ids":[]}`)
	c.must("POST queues/%2F/work/move", `{"destination":"dead","ids":["`+items[3].ID+`"]}`)
	c.must("POST queues/%2F/work/get", `{"count":2,"ackmode":"reject_requeue_false","encoding":"auto"}`)
	target.Eventually(t, "the dead letters", func() bool { return len(payloads(c, "dead")) == 3 })
	if got := c.must("POST queues/%2F/dead/replay", `{"all":true}`); got != `{"moved":2,"skipped":1}` {
		t.Errorf("replay: %s", got)
	}
	expectPayloads(c, "work", "e", "a", "c")
	expectPayloads(c, "dead", "d")

	if q := get[entry](c, "queues/%2F/work"); q["messages_enqueued"] != 7.0 || q["messages_dequeued"] != 4.0 {
		t.Errorf("enqueued %v and dequeued %v, want 7 and 4", q["messages_enqueued"], q["messages_dequeued"])
	}
}

func TestTruncatedTextStaysText(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.must("PUT queues/%2F/q", "")
	c.publish("%2F", "q", "队列")
	for limit, want := range []string{"", "", "", "队", "队", "队", "队列"} {
		if m := get[browsed](c, fmt.Sprint("queues/%2F/q/messages?truncate=", limit)).Items[0]; m.Payload != want || m.Encoding != "string" || m.Size != 6 {
			t.Errorf("truncate=%d: %+v", limit, m)
		}
	}
}

func TestPauseHoldsDeliveries(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.must("PUT queues/%2F/q", "")
	c.must("PUT queues/%2F/q/pause", "")
	ch, _ := c.channel("/")
	deliveries, err := ch.Consume("q", "", true, false, false, false, nil)
	target.Must(t, err)
	c.publish("%2F", "q", "held")
	if got := c.must("GET queues/%2F/q?columns=paused,messages_ready", ""); got != `{"paused":true,"messages_ready":1}` {
		t.Errorf("while paused: %s", got)
	}
	c.must("PUT queues/%2F/q/resume", "")
	if got := target.Receive(t, deliveries); string(got.Body) != "held" {
		t.Errorf("delivered %q", got.Body)
	}
}

func TestRouteTesterPublishesNothing(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.must("PUT queues/%2F/q", "")
	c.must("POST bindings/%2F/e/amq.topic/e/amq.headers", `{"routing_key":"a.*"}`)
	c.must("POST bindings/%2F/e/amq.headers/q/q", `{"arguments":{"kind":1}}`)
	for body, want := range map[string]string{
		`{"routing_key":"a.b","headers":{"kind":1}}`: `{"queues":["q"]`,
		`{"routing_key":"a.b","headers":{"kind":2}}`: `{"queues":[]`,
	} {
		if got := c.must("POST exchanges/%2F/amq.topic/route", body); !strings.HasPrefix(got, want) {
			t.Errorf("%s: %s", body, got)
		}
	}
	expectPayloads(c, "q")
}

func TestRatesHistoryAndMetrics(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.must("PUT queues/%2F/q", "")
	type stats struct {
		Stats struct {
			Details struct {
				Rate    float64
				Samples []struct{ Sample, Timestamp int64 }
			} `json:"publish_details"`
		} `json:"message_stats"`
	}
	published := 0
	target.Eventually(t, "a rate and rising samples", func() bool {
		c.publish("%2F", "q", "")
		published++
		rising := true
		for _, path := range []string{"overview", "vhosts/%2F", "queues/%2F/q"} {
			d := get[stats](c, path+"?msg_rates_age=60&msg_rates_incr=1").Stats.Details
			rising = rising && d.Rate > 0 && len(d.Samples) > 1 && d.Samples[0].Sample > d.Samples[1].Sample && d.Samples[0].Timestamp == d.Samples[1].Timestamp+1000
		}
		return rising
	})
	for path, line := range map[string]string{
		"/metrics":            "rabbitmq_global_messages_received_total",
		"/metrics/per-object": `rabbitmq_queue_messages_ready{queue="q",vhost="/"}`,
	} {
		if want := fmt.Sprintf("\n%s %d\n", line, published); !strings.Contains(c.must("GET "+path, ""), want) {
			t.Errorf("%s lacks %q", path, want)
		}
	}
}
