package api

import (
	"net/url"
	"strings"
	"testing"
)

func TestBadInputNamesItsCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, long := w.as("administrator", "secret"), strings.Repeat("n", 256)
	message := func(key, properties string) string {
		return `{"routing_key":"` + key + `","payload":"","payload_encoding":"string","properties":` + properties + `}`
	}
	before := w.state()
	for _, tc := range []struct {
		request, body string
		status        int
		cause         string
	}{
		{"PUT queues/home/n", "{\n\n\"durable\": yes}", 400, "line 3"},
		{"PUT queues/home/n", `{} {}`, 400, "not_json"},
		{"PUT queues/home/n", "{\"arguments\":{\"a\":\"\xe9\"}}", 400, "UTF-8"},
		{"PUT queues/home/n", `{"arguments":5}`, 400, "object"},
		{"PUT queues/home/n", `{"arguments":{"x-max-length":99999999999999999999}}`, 400, "64 bits"},
		{"PUT queues/home/n", `{"arguments":{"` + long + `":1}}`, 400, "255 bytes"},
		{"PUT queues/home/n", `{"arguments":{"a":` + strings.Repeat("[", 500) + strings.Repeat("]", 500) + `}}`, 400, "deep"},
		{"PUT queues/home/n", `{"a":"` + strings.Repeat("a", 1<<20) + `"}`, 413, "1048576"},
		{"PUT queues/home/" + long, "", 400, "255 bytes"},
		{"PUT queues//n", "", 404, "Not Found"},
		{"DELETE queues/home/q?if-empty=ture", "", 400, "if-empty"},
		{"DELETE queues/home/q?if-empty=%zz", "", 400, "query"},
		{"POST bindings/home/e/x/q/q", `{"routing_key":"` + long + `"}`, 400, "255 bytes"},
		{"POST exchanges/home/x/publish", message(long, `{}`), 400, "255 bytes"},
		{"POST exchanges/home/x/publish", message("k", `{"priority":256}`), 400, "priority"},
		{"POST exchanges/home/x/publish", message("k", `{"type":"`+long+`"}`), 400, "type"},
		{"POST exchanges/home/x/publish", message("k", `{"expiration":"soon"}`), 400, "expiration"},
		{"POST exchanges/home/x/publish", message("k", `{"headers":{"a":"`+strings.Repeat("a", 1<<17)+`"}}`), 400, "properties"},
		{"POST queues/home/q/get", `{"count":-1,"ackmode":"ack_requeue_false","encoding":"auto"}`, 400, "count"},
		{"POST queues/home/q/get", `{"count":1,"ackmode":"drop","encoding":"auto"}`, 400, "ackmode"},
		{"POST queues/home/q/move", `{"destination":"idle"}`, 400, "one of"},
		{"POST queues/home/q/move", `{"destination":"idle","count":-1}`, 400, "count"},
		{"POST queues/home/q/move", `{"destination":"missing","all":true}`, 404, "missing"},
		{"DELETE queues/home/q/messages/first", "", 400, "message id"},
		{"GET queues?page=0", "", 400, "page"},
		{"GET overview?lengths_age=60&lengths_incr=0", "", 400, "lengths_incr"},
		{"PUT users/subject", `{"password_hash":"not base64!","tags":""}`, 400, "base64"},
		{"PUT users/subject", `{"tags":5}`, 400, "tags"},
		{"PUT vhosts/new", `{"default_queue_type":"fast"}`, 400, "fast"},
		{"PUT vhost-limits/home/max-queues", `{"value":1.5}`, 400, "whole number"},
		{"PUT policies/home/p", `{"pattern":"a","priority":"high","definition":{"max-length":1}}`, 400, "priority"},
		{"POST definitions", "", 400, "not_json"},
		{"POST definitions", `{"vhosts":[{"name":"new"}],"queues":[{"name":"a","vhost":"new"},{"name":"b"}]}`, 400, "entry 2 of queues: vhost"},
		{"POST definitions", `{"users":[{"name":"new"}],"queues":[{"name":"a","vhost":"missing"}]}`, 400, "missing"},
		{"POST definitions/home", `{"queues":[{"name":"a"}],"bindings":[{"source":"nowhere","destination":"a","destination_type":"queue"}]}`, 400, "nowhere"},
	} {
		if got := c.call(tc.request, tc.body); got.status != tc.status || !strings.Contains(got.body, tc.cause) {
			t.Errorf("%.60s %.60s: got %d %s, want %d and %q", tc.request, tc.body, got.status, got.body, tc.status, tc.cause)
		}
	}
	if w.state() != before {
		t.Error("a refused call changed something")
	}
}

func TestOddNamesStayText(t *testing.T) {
	t.Parallel()
	c := start(t)
	for _, name := range []string{"a/b", " ", `"'\`, "line\nbreak", "队列", "<b>&", "100%2F", "a+b?c#d", ".."} {
		n := strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
		for _, thing := range [][2]string{
			{"vhosts/" + n, ""}, {"users/" + n, `{"tags":""}`}, {"queues/" + n + "/" + n, ""}, {"exchanges/" + n + "/" + n, ""},
			{"policies/" + n + "/" + n, policyBody},
		} {
			c.expect(201, "PUT "+thing[0], thing[1])
			if got := get[entry](c, thing[0])["name"]; got != name {
				t.Errorf("%s is called %q", thing[0], got)
			}
		}
		between := "bindings/" + n + "/e/" + n + "/q/"
		location := c.expect(201, "POST "+between+n, `{"routing_key":`+quote(name)+`,"arguments":{`+quote(name)+`:1}}`).header.Get("Location")
		c.must("POST definitions", c.must("GET definitions", ""))
		c.expect(204, "DELETE "+between+location, "")
	}
	if metrics := c.must("GET /metrics/per-object", ""); !strings.Contains(metrics, `rabbitmq_queue_messages{queue="line\nbreak",vhost="line\nbreak"} 0`) {
		t.Error("the metrics lack the queue with a line break in its name")
	}
}

func TestConditionalPuts(t *testing.T) {
	t.Parallel()
	c := start(t)
	create, update := c.with("If-None-Match", "*"), c.with("If-Match", "*")
	update.expect(412, "PUT users/u", `{"tags":"management"}`)
	create.expect(201, "PUT users/u", `{"password":"p","tags":""}`)
	create.expect(412, "PUT users/u", `{"password":"other","tags":""}`)
	update.expect(204, "PUT users/u", `{"tags":"management"}`)
	c.as("u", "p").expect(200, "GET whoami", "")
	create.expect(412, "PUT vhosts/%2F", "")
}
