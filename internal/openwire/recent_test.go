package openwire

import (
	"bytes"
	"testing"

	"github.com/leveretmq/leveret/internal/openwire/codec"
)

func TestLastAddressFollowsEveryChange(t *testing.T) {
	var last lastAddress
	name := make([]byte, 1) // borrowed, as from a read
	for _, step := range []struct {
		kind codec.Type
		name byte
	}{{codec.TypeQueue, 'a'}, {codec.TypeQueue, 'a'}, {codec.TypeQueue, 'b'}, {codec.TypeTopic, 'b'}, {codec.TypeTopic, '?'}, {codec.TypeTopic, '?'}, {codec.TypeTopic, 'b'}} {
		name[0] = step.name
		d := codec.Destination{Type: step.kind, Name: name}
		exchange, key, err := last.of(d)
		wantExchange, wantKey, wantErr := address(nil, d)
		if !bytes.Equal(exchange, wantExchange) || !bytes.Equal(key, wantKey) || (err == nil) != (wantErr == nil) {
			t.Errorf("%+v has the address %q %q, %v", step, exchange, key, err)
		}
	}
}

func TestIDTextFollowsEveryChange(t *testing.T) {
	var ids idText
	for _, step := range []struct {
		connection               string
		session, value, sequence int64
		want                     string
	}{
		{"c", 0, 0, 10, "c:0:0:10"}, {"c", 0, 0, 9, "c:0:0:9"}, {"c", 1, 0, 9, "c:1:0:9"}, {"c", 1, 22, 9, "c:1:22:9"}, {"c:1", 1, 22, 9, "c:1:1:22:9"},
	} {
		id := codec.MessageID{Producer: codec.ID{Connection: []byte(step.connection), Session: step.session, Value: step.value}, Sequence: step.sequence}
		if got := ids.text(&id); string(got) != step.want {
			t.Errorf("got %s, want %s", got, step.want)
		}
	}
}
