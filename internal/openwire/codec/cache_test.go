package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"
)

func cachingCodec(size int) *Codec { return &Codec{Cache: NewCache(size)} }

const (
	producerInSlot0 = "01 0000  01 7b 01 0001 63 0000000000000002 0000000000000001"
	queueInSlot1    = "01 0001  01 64 01 0001 71"
	restOfProducer  = " 00 00 00000000"
)

func TestAnObjectIsSentOnceAndThenAsItsSlot(t *testing.T) {
	info := &ProducerInfo{Producer: ID{[]byte("c"), 1, 2}, Destination: Destination{TypeQueue, []byte("q")}}
	sender, receiver := cachingCodec(CacheSize), cachingCodec(CacheSize)
	for _, text := range []string{producerInSlot0 + queueInSlot1, "00 0000  00 0001"} {
		wire, got := unhex(t, text+restOfProducer), new(ProducerInfo)
		if written := sender.AppendFields(nil, info); !bytes.Equal(written, wire) {
			t.Errorf("it is written as\n%x, want\n%x", written, wire)
		}
		if err := receiver.Decode(wire, got); err != nil || !reflect.DeepEqual(got, info) {
			t.Errorf("%s is read as %+v, %v", text, got, err)
		}
		clear(wire) // as the loop reuses its buffer
	}
}

func TestASlotMustHoldWhatItsFieldTakes(t *testing.T) {
	for text, valid := range map[string]bool{
		"00 0000  00 0001":        true,
		"01 0002 00  00 0002":     true, // a Java client keeps null too
		"00 0000  01 00ff 00":     true,
		"00 0000  01 0100 00":     false,
		"00 0000  00 0002":        false,
		"00 0000  00 ffff":        false,
		"00 0000  00 0000":        false,
		"00 0001  00 0001":        false,
		queueInSlot1 + " 00 0001": false,
	} {
		c := cachingCodec(1024)
		if err := c.Decode(unhex(t, producerInSlot0+queueInSlot1+restOfProducer), new(ProducerInfo)); err != nil {
			t.Fatal(err)
		}
		if err := c.Decode(unhex(t, text+restOfProducer), new(ProducerInfo)); (err == nil) != valid {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

func TestDispatchesComeThroughACacheOfAnySize(t *testing.T) {
	for _, size := range []int{0, 1, 2, CacheSize} {
		sender, receiver := cachingCodec(size), cachingCodec(size)
		for i := range 200 {
			m := fullMessage()
			m.Destination.Name = bytes.Repeat(fmt.Append(nil, i%40), 1+i%3*100)
			sent := &MessageDispatch{Consumer: ID{[]byte("c"), 1, int64(i % 7)}, Destination: m.Destination, Type: TypeTextMessage, Message: *m}
			got := new(MessageDispatch)
			if err := receiver.Decode(sender.AppendFields(nil, sent), got); err != nil || !reflect.DeepEqual(got, sent) {
				t.Fatalf("with %d slots, dispatch %d is read as %+v, %v", size, i, got, err)
			}
		}
	}
}

func TestKnownObjectsCostNoAllocation(t *testing.T) {
	sender, receiver := cachingCodec(CacheSize), cachingCodec(CacheSize)
	var fields []byte
	m, got := fullMessage(), new(Message)
	pass := func() {
		fields = sender.AppendFields(fields[:0], m)
		if err := receiver.Decode(fields, got); err != nil {
			t.Fatal(err)
		}
	}
	if allocs := testing.AllocsPerRun(10, pass); allocs > 0 {
		t.Errorf("a message takes %v allocations", allocs)
	}
}

func TestACacheOfNoStatedSizeIsBounded(t *testing.T) {
	c, long := cachingCodec(0), Destination{TypeQueue, make([]byte, 0xFFFF)}
	for slot := range CacheSize + 1 {
		fields := append(long.write(c.Cache.writeNull(nil).bool(true).uint16(slot)), unhex(t, restOfProducer)...)
		if err := c.Decode(fields, new(ProducerInfo)); (err == nil) != (slot < CacheSize) {
			t.Fatalf("slot %d gives %v", slot, err)
		}
	}
}
