package spec

import (
	"strings"
	"testing"
	"time"
)

func TestAddresses(t *testing.T) {
	for _, c := range []struct {
		text, shown, host, vhost, user, password string
		port                                     int
	}{
		{"amqp://", "amqp://", "", "default", "", "", 5672},
		{"amqp:///a%2Fb", "amqp:///a%2Fb", "", "a/b", "", "", 5672},
		{"amqp://ann@/", "amqp:///", "", "/", "ann", "", 5672},
		{" AMQPS://ann:p%40ss@host/%2f?password=key\r\n", "amqps://host/%2f", "host", "/", "ann", "p@ss", 5671},
		{"amqp://ann:p@ss@[::1]:65535", "amqp://[::1]:65535", "::1", "default", "ann", "p@ss", 65535},
	} {
		a, err := ParseAddress(c.text, "default")
		if err != nil || a.String() != c.shown || a.Host != c.host || a.Port != c.port || a.VHost != c.vhost || a.User != c.user || a.Password != c.password {
			t.Errorf("%q: got %#v, %v", c.text, a, err)
		}
	}
	a, err := ParseAddress("amqps://h?heartbeat=0&connection_timeout=1500&frame_max=8192&verify=verify_none&auth_mechanism=external&depth=3", "/")
	if err != nil || a.Heartbeat != 0 || a.Timeout != 1500*time.Millisecond || a.FrameMax != 8192 || !a.SkipVerify || strings.Join(a.Mechanisms, " ") != "EXTERNAL" {
		t.Errorf("got %#v, %v", a, err)
	}
}

func TestBadAddressesAreNotQuoted(t *testing.T) {
	for _, text := range []string{
		"", "amqp", "u:s3cret@h", "http://u:s3cret@h", "amqp://u:s3cret%zz@h", "amqp://u:s3cret#@h", "amqp://u:12/s3cret@h", "amqp://u:12?s3cret@h",
		"amqp://u:a@b/s3cret@h", "amqp://u:s3cret@h:0", "amqp://u:s3cret@h:65536", "amqp://:5672", "amqp://h/a/b", "amqp://h/" + strings.Repeat("v", 256),
		"amqp://h?heartbeat=s3cret", "amqp://h?heartbeat=65536", "amqps://h?verify=s3cret", "amqp://h?auth_mechanism=s3cret",
	} {
		if a, err := ParseAddress(text, "/"); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, %v", text, a, err)
		}
	}
}

func TestCheck(t *testing.T) {
	const ends, queue, uri = `"src-uri":"amqp://","dest-uri":["amqp://"]`, `"src-queue":"q"`, `"uri":"amqp://"`
	object := func(fields ...string) string { return "{" + strings.Join(fields, ",") + "}" }
	for _, c := range []struct{ component, value, want string }{
		{ComponentShovel, object(ends, queue, `"src-queue-args":[]`, `"publish-properties":[]`, `"prefetch-count":65535`, `"reconnect-delay":0.5`), ""},
		{ComponentShovel, `"text"`, "should be an object"},
		{ComponentShovel, object(queue), `Key "src-uri" not found`},
		{ComponentShovel, object(ends), "Must specify"},
		{ComponentShovel, object(ends, queue, `"src-exchange":"x"`), "Cannot specify 'src-exchange'"},
		{ComponentShovel, object(ends, queue, `"dest-queue":"q","dest-exchange":"x"`), "Cannot specify 'dest-exchange'"},
		{ComponentShovel, object(ends, `"src-queue":""`), "cannot be empty"},
		{ComponentShovel, object(ends, `"src-queue":null`), "src-queue should be a string"},
		{ComponentShovel, object(ends, `"src-queue":"`+strings.Repeat("q", 256)+`"`), "255 bytes"},
		{ComponentShovel, object(ends, queue, `"src-prefetch-count":65536`), "from 0 to 65535"},
		{ComponentShovel, object(ends, queue, `"ack-mode":"no-ack","delete-after":1`), "numerical"},
		{ComponentShovel, object(ends, queue, `"src-delete-after":"soon"`), "never, queue-length"},
		{ComponentShovel, object(ends, queue, `"src-delete-after":-1`), "whole number"},
		{ComponentShovel, object(ends, queue, `"dest-publish-properties":{"headers":{}}`), `["headers"]`},
		{ComponentShovel, object(ends, queue, `"src-address":"a"`), `["src-address"]`},
		{ComponentUpstream, object(uri, `"channel-use-mode":"single"`), ""},
		{ComponentUpstream, `{"uri":[]}`, "from 1 to 64"},
		{ComponentUpstream, object(uri, `"max-hops":"2"`), "max-hops should be"},
		{ComponentUpstream, object(uri, `"reconnect-delay":-1`), "seconds"},
		{ComponentUpstreamSet, `[{"upstream":"a","exchange":"x"}]`, ""},
		{ComponentUpstreamSet, `[{"upstream":"a",` + uri + `}]`, `["uri"]`},
		{ComponentUpstreamSet, `[{}]`, `Key "upstream"`},
		{ComponentUpstreamSet, `{}`, "a list"},
	} {
		if _, err := Check("/", c.component, "name", []byte(c.value)); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.value, err, c.want)
		}
	}
}

func TestNewerKeysOverrideOlder(t *testing.T) {
	s, err := ParseShovel("s", []byte(`{"src-uri":"amqp://","dest-uri":"amqp://","src-queue":"q","delete-after":1,"src-delete-after":"never",
		"prefetch-count":1,"src-prefetch-count":2,"add-forward-headers":true,"dest-add-forward-headers":false,"add-timestamp-header":true}`))
	if err != nil || s.DeleteAfter != Never || s.Prefetch != 2 || s.ForwardHeaders || !s.TimestampHeader {
		t.Errorf("got %+v, %v", s, err)
	}
}
