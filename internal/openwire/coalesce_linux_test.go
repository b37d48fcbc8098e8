package openwire

import (
	"slices"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/openwire/codec"
)

func offer(provider string, noDelay bool) codec.Map {
	return codec.Map(nil).With([]byte("ProviderName"), codec.Value{Tag: codec.TagString, Data: []byte(provider)}).With([]byte(noDelayOption), codec.Bool(noDelay))
}

func (p *peer) expectNoDelay(want bool) {
	p.t.Helper()
	if got, _ := next[*codec.WireFormatInfo](p).Options.Get(noDelayOption); string(got.Data) != string(codec.Bool(want).Data) {
		p.t.Fatalf("the broker offers %s = %v, want %v", noDelayOption, got.Data, want)
	}
}

func TestStreamIsCoalescedUntilItAwaitsAnAnswer(t *testing.T) {
	p := startSite(t).dial(offer("ActiveMQ", true)).login(codec.ConnectionInfo{})
	p.expectNoDelay(true)
	nowhere := codec.Destination{Type: codec.TypeTopic, Name: []byte("nowhere")}
	var burst []byte
	for range 200 {
		burst = new(codec.Codec).Append(burst, codec.Header{Type: codec.TypeBytesMessage}, p.message(nowhere, "x"))
	}
	// The echo of a keep-alive paces the bursts, and does not count as awaited.
	burst = new(codec.Codec).Append(burst, codec.Header{Type: codec.TypeKeepAliveInfo, ResponseRequired: true}, new(codec.Empty))
	isFormat := func(c codec.Command) bool { _, is := c.(*codec.WireFormatInfo); return is }
	for deadline := time.Now().Add(patience); !slices.ContainsFunc(p.unread, isFormat) && time.Now().Before(deadline); next[*codec.Empty](p) {
		_, err := p.socket.Write(burst)
		must(t, err)
	}
	p.expectNoDelay(false)
	p.send(nowhere, "awaited")
	p.expectNoDelay(true)
}

func TestOnlyTheJavaClientsWritesAreSteered(t *testing.T) {
	for name, tc := range map[string]struct {
		offer codec.Map
		want  writeMode
	}{
		"the Java client":         {offer("ActiveMQ", true), immediate},
		"it, without TCP_NODELAY": {offer("ActiveMQ", false), fixed},
		"another":                 {offer("Other", true), fixed},
		"no options":              {nil, fixed},
	} {
		if got := writeModeOf(tc.offer); got != tc.want {
			t.Errorf("%s has mode %d, want %d", name, got, tc.want)
		}
	}
}
