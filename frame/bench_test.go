package frame

import "testing"

func BenchmarkDecodePublish(b *testing.B) {
	publish := BasicPublish{Exchange: []byte("events"), RoutingKey: []byte("orders.eu.created")}
	properties := Properties{Present: HasDeliveryMode, DeliveryMode: 2}
	wire := publish.Append(nil, 1)
	wire = AppendHeader(wire, 1, 16, properties.Append(nil))
	wire = AppendBody(wire, 1, make([]byte, 16), MinFrameMax)
	b.ReportAllocs()
	for b.Loop() {
		method, n, _ := Next(wire, MinFrameMax)
		header, m, _ := Next(wire[n:], MinFrameMax)
		body, _, _ := Next(wire[n+m:], MinFrameMax)
		_, args, _ := SplitMethod(method.Payload)
		_, size, encoded, _ := DecodeHeader(header.Payload)
		if publish.Decode(args) != nil || properties.Decode(encoded) != nil || size != uint64(len(body.Payload)) {
			b.Fatal("refused a valid message")
		}
	}
}

func BenchmarkAppendDelivery(b *testing.B) {
	deliver := BasicDeliver{ConsumerTag: "worker-1", Exchange: []byte("events"), RoutingKey: []byte("orders.eu.created")}
	properties, body := []byte("\x10\x00\x02"), make([]byte, 16)
	var wire []byte
	b.ReportAllocs()
	for b.Loop() {
		wire = deliver.Append(wire[:0], 1)
		wire = AppendHeader(wire, 1, uint64(len(body)), properties)
		wire = AppendBody(wire, 1, body, MinFrameMax)
	}
}

func BenchmarkDecodeProperties(b *testing.B) {
	for name, wire := range map[string][]byte{"none": {0, 0}, "all": []byte(wireProperties)} {
		b.Run(name, func(b *testing.B) {
			var p Properties
			for b.Loop() {
				if err := p.Decode(wire); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkTableOfEight(b *testing.B) {
	table := letters("a1 b2 c3 d4 e5 f6 g7 h8")
	b.Run("Validate", func(b *testing.B) {
		for b.Loop() {
			if err := table.Validate(); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("GetAbsent", func(b *testing.B) {
		for b.Loop() {
			table.Get("CC")
		}
	})
}
