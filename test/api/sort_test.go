package api

import (
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestQueuesSortByEachDepth(t *testing.T) {
	c := start(t)
	ch, _ := c.channel("/")
	for _, q := range []struct {
		name           string
		ready, unacked int
	}{{"a", 1, 4}, {"b", 3, 1}, {"c", 0, 2}} {
		c.must("PUT queues/%2F/"+q.name, `{"durable":true}`)
		for range q.ready + q.unacked {
			c.publish("%2F", q.name, "body")
		}
		for range q.unacked {
			_, _, err := ch.Get(q.name, false)
			target.Must(t, err)
		}
	}
	for field, want := range map[string]string{"messages": "cba", "messages_ready": "cab", "messages_unacknowledged": "bca"} {
		got := ""
		for _, q := range get[[]struct{ Name string }](c, "queues?sort="+field) {
			got += q.Name
		}
		if got != want {
			t.Errorf("by %s the order is %s, want %s", field, got, want)
		}
	}
}
