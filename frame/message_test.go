package frame

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func randomBytes(rng *rand.Rand, most int) []byte {
	b := make([]byte, []int{0, 1, most, rng.IntN(most)}[rng.IntN(4)])
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return b
}

func publishFrames(m *BasicPublish, properties, body []byte) []byte {
	return AppendBody(AppendHeader(m.Append(nil, 7), 7, uint64(len(body)), properties), 7, body, MinFrameMax)
}

func TestAppendMessageEqualsFrameByFrame(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		m := BasicDeliver{
			ConsumerTag: string(bytes.Repeat([]byte("t"), rng.IntN(256))), DeliveryTag: rng.Uint64(), Redelivered: rng.IntN(2) == 0,
			Exchange: randomBytes(rng, 255), RoutingKey: randomBytes(rng, 255),
		}
		before, properties, body := randomBytes(rng, 20), randomBytes(rng, 99), randomBytes(rng, 999)
		want := AppendBody(AppendHeader(m.Append(bytes.Clone(before), 258), 258, uint64(len(body)), properties), 258, body, 0)
		if got := m.AppendMessage(before, 258, properties, body); !bytes.Equal(got, want) {
			t.Fatalf("got  %x\nwant %x", got, want)
		}
	}
}

func TestNextPublishReadsWholeMessagesAndAsksForTheRest(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 200 {
		want := BasicPublish{randomBytes(rng, 255), randomBytes(rng, 255), rng.IntN(2) == 0, rng.IntN(2) == 0}
		wantProperties, wantBody := append([]byte{0, 0}, randomBytes(rng, 50)...), randomBytes(rng, 200)
		wire := publishFrames(&want, wantProperties, wantBody)
		var m BasicPublish
		properties, body, used, need := NextPublish(append(wire, 1, 2, 3), 7, MinFrameMax, &m)
		if got := publishFrames(&m, properties, body); used != len(wire) || need != 0 || !bytes.Equal(got, wire) {
			t.Fatalf("used %d of %d, need %d, and read %x from %x", used, len(wire), need, got, wire)
		}
		for have := Size(wire); have < len(wire); have++ {
			if _, _, used, need := NextPublish(wire[:have], 7, MinFrameMax, &m); used != 0 || need <= have || need > len(wire) {
				t.Fatalf("with %d of %d bytes: used %d, need %d", have, len(wire), used, need)
			}
		}
	}
}

func TestNextPublishTakesOnlyWhatEncodesBack(t *testing.T) {
	sound := publishFrames(&BasicPublish{Exchange: []byte("x"), RoutingKey: []byte("key")}, []byte{0, 0}, []byte("body"))
	// Decoders pass over the reserved field, the spare bits and the weight.
	ignored := map[int]bool{11: true, 12: true, Size(sound) - 2: true, Size(sound) + 9: true, Size(sound) + 10: true}
	for at := range sound {
		for bit := range 8 {
			wire := bytes.Clone(sound)
			wire[at] ^= 1 << bit
			var m BasicPublish
			properties, body, used, _ := NextPublish(wire, 7, MinFrameMax, &m)
			if used > 0 && !ignored[at] && !bytes.Equal(publishFrames(&m, properties, body), wire[:used]) {
				t.Errorf("took a message with bit %d of byte %d flipped: %x", bit, at, wire)
			}
		}
	}
	split := AppendBody(AppendHeader((&BasicPublish{}).Append(nil, 7), 7, 4, []byte{0, 0}), 7, []byte("body"), Overhead+2)
	if _, _, used, need := NextPublish(split, 7, MinFrameMax, new(BasicPublish)); used != 0 || need != 0 {
		t.Errorf("a body in two frames: used %d, need %d, want neither", used, need)
	}
}
