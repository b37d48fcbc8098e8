package bridge

import (
	"bytes"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/segment"
)

const megabyte = 1 << 20

func numbered(i int) *heldMessage {
	return &heldMessage{Message: client.Message{Properties: []byte{0, byte(i)}, Body: bytes.Repeat([]byte{byte(i)}, megabyte)}}
}

// fill keeps messages for as long as there is room, up to a count.
func fill(s *spool, held []*heldMessage, count int) []*heldMessage {
	s.measure()
	for s.hasRoom() && len(held) < count {
		held = append(held, numbered(len(held)))
		s.keep(held[len(held)-1])
		s.measure()
	}
	return held
}

func TestSpoolBoundsMemoryAndThenGoesOnReading(t *testing.T) {
	dir := segment.Dir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		diskLow := true
		s := &spool{create: func() (segment.File, error) { return dir.Create("held") }, diskLow: func() bool { return diskLow }}
		held := fill(s, nil, 40)
		time.Sleep(longestUnread)
		held = fill(s, held, 40)
		if len(held) != memoryLimit/megabyte {
			t.Fatalf("it took %d messages during a disk alarm", len(held))
		}
		diskLow = false
		held = fill(s, held, 40)
		if len(held) != 40 || s.resident > memoryLimit+megabyte {
			t.Fatalf("it took %d messages, with %d bytes in memory", len(held), s.resident)
		}
		for i, p := range held {
			err, want := s.load(p), numbered(i)
			if err != nil || !bytes.Equal(p.Properties, want.Properties) || !bytes.Equal(p.Body, want.Body) {
				t.Errorf("message %d has changed: %v", i, err)
			}
			s.release(p)
		}
		if s.resident != 0 || len(s.files) != 0 {
			t.Errorf("%d bytes and %d files are left", s.resident, len(s.files))
		}
	})
}

func TestSpoolKeepsAMessageThatItCannotWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &spool{create: func() (segment.File, error) { return nil, errors.New("no space") }, diskLow: func() bool { return false }}
		held := fill(s, nil, 40)
		time.Sleep(longestUnread)
		held = fill(s, held, 40)
		if last := held[len(held)-1]; len(held) != memoryLimit/megabyte+1 || len(last.Body) != megabyte {
			t.Errorf("it took %d messages, and the last has %d bytes", len(held), len(last.Body))
		}
	})
}
