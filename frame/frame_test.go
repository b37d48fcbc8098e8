package frame

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"
)

func TestNextWaitsForTheWholeFrame(t *testing.T) {
	wire := []byte("\x09\x01\x02\x00\x00\x00\x03abc\xce" + "next")
	const size = 11
	for have := range len(wire) + 1 {
		var want Frame
		wantN, wantSize := 0, 0
		if have >= 7 {
			wantSize = size
		}
		if have >= size {
			want, wantN = Frame{9, 0x0102, []byte("abc")}, size
		}
		f, n, err := Next(wire[:have], MinFrameMax)
		if err != nil || n != wantN || !reflect.DeepEqual(f, want) || cap(f.Payload) != len(f.Payload) {
			t.Errorf("Next of %d bytes = %+v, %d, %v", have, f, n, err)
		}
		if got := Size(wire[:have]); got != wantSize {
			t.Errorf("Size of %d bytes = %d, want %d", have, got, wantSize)
		}
	}
}

// RabbitMQ 4.2.5 draws the line, and reports it, in the same place.
func TestNextLimitsSize(t *testing.T) {
	for _, tc := range []struct {
		prefix   string
		frameMax uint32
		want     error
	}{
		{"\x03\x00\x05\x00\x00\x20\x00", 8192, nil},
		{"\x03\x00\x05\x00\x00\x20\x01", 8192, &TooLargeError{8193, 8184}},
		{"\x03\x00\x05\xff\xff\xff\xff", 8192, &TooLargeError{math.MaxUint32, 8184}},
		{"\x03\x00\x05\xff\xff\xff\xff", 0, nil},
	} {
		f, n, err := Next([]byte(tc.prefix), tc.frameMax)
		if n != 0 || !reflect.DeepEqual(err, tc.want) || err != nil && (f.Type != TypeBody || f.Channel != 5) {
			t.Errorf("Next(%q, %d) = %+v, %d, %v", tc.prefix, tc.frameMax, f, n, err)
		}
	}
}

func TestNextChecksEndMarker(t *testing.T) {
	f, n, err := Next([]byte("\x03\x00\x05\x00\x00\x00\x01a\xcd"), 0)
	var marker *EndMarkerError
	if !errors.As(err, &marker) || marker.Marker != 0xcd || n != 0 || !reflect.DeepEqual(f, Frame{TypeBody, 5, []byte("a")}) {
		t.Errorf("Next = %+v, %d, %v", f, n, err)
	}
}

func TestHeartbeat(t *testing.T) {
	if got := AppendHeartbeat([]byte("x")); string(got) != "x\x08\x00\x00\x00\x00\x00\x00\xce" {
		t.Errorf("got %q", got)
	}
}

func TestContentHeader(t *testing.T) {
	const payload = "\x00\x3c\x00\x00" + "\x00\x00\x00\x01\x00\x00\x00\x02" + "\x10\x00\x02"
	if got := AppendHeader([]byte("x"), 3, 1<<32+2, []byte("\x10\x00\x02")); string(got) != "x\x02\x00\x03\x00\x00\x00\x0f"+payload+"\xce" {
		t.Errorf("AppendHeader = %q", got)
	}
	class, size, properties, err := DecodeHeader([]byte(payload))
	if class != 60 || size != 1<<32+2 || string(properties) != "\x10\x00\x02" || err != nil {
		t.Errorf("DecodeHeader = %d, %d, %q, %v", class, size, properties, err)
	}
	for have := range len(payload) {
		if _, _, _, err := DecodeHeader([]byte(payload[:have])); (err == nil) != (have >= 14) {
			t.Errorf("DecodeHeader of %d bytes: %v", have, err)
		}
	}
}

func TestAppendBodySplits(t *testing.T) {
	for _, tc := range []struct {
		size     int
		frameMax uint32
		want     []int
	}{
		{0, 4096, nil},
		{4088, 4096, []int{4088}},
		{4089, 4096, []int{4088, 1}},
		{8176, 4096, []int{4088, 4088}},
		{9000, 0, []int{9000}},
		{2, Overhead + 1, []int{1, 1}},
		{2, Overhead, []int{2}},
	} {
		body := bytes.Repeat([]byte("abcdefg"), tc.size)[:tc.size]
		var sizes []int
		var joined []byte
		for wire := AppendBody(nil, 7, body, tc.frameMax); len(wire) > 0; {
			f, n, err := Next(wire, 0)
			if n == 0 || f.Type != TypeBody || f.Channel != 7 {
				t.Fatalf("Next = %+v, %d, %v", f, n, err)
			}
			sizes, joined, wire = append(sizes, len(f.Payload)), append(joined, f.Payload...), wire[n:]
		}
		if !slices.Equal(sizes, tc.want) || !bytes.Equal(joined, body) {
			t.Errorf("%d bytes under %d became %v, want %v", tc.size, tc.frameMax, sizes, tc.want)
		}
	}
}

func TestReplyCodes(t *testing.T) {
	soft := []ReplyCode{200, 311, 312, 313, 403, 404, 405, 406}
	for code := range replyNames {
		if code.Hard() == slices.Contains(soft, code) {
			t.Errorf("%v.Hard() = %v", code, code.Hard())
		}
	}
	if got := NotFound.String() + " " + ReplyCode(7).String(); got != "NOT_FOUND 7" {
		t.Errorf("names are %q", got)
	}
}
