package front

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"
)

type sent struct{ bytes []byte }

func (s *sent) Buffer() []byte  { return s.bytes }
func (s *sent) Commit(b []byte) { s.bytes = b }

func clientFrame(op ws.OpCode, final bool, payload string) []byte {
	return ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(op, final, []byte(payload)), [4]byte{1, 2, 3, 4}))
}

// unwrapInPieces returns the payloads and the answers that a stream gives if it comes in reads of one size.
func unwrapInPieces(stream []byte, size int) (payloads, answers []byte, err error) {
	out := &sent{}
	f := newWebFrames(out)
	for piece := range slices.Chunk(bytes.Clone(stream), size) {
		piece, err = f.Unwrap(piece)
		payloads = append(payloads, piece...)
		if err != nil {
			break
		}
	}
	f.Finish()
	return payloads, out.bytes, err
}

func closeFrame(status ws.StatusCode) []byte {
	return ws.MustCompileFrame(ws.NewCloseFrame(ws.NewCloseFrameBody(status, "")))
}

func TestWebFramesMayBeSplitAnywhere(t *testing.T) {
	medium, long := strings.Repeat("m", 126), strings.Repeat("long", 1<<14)
	stream := slices.Concat(
		clientFrame(ws.OpText, false, "one"), clientFrame(ws.OpPing, true, "are you there"), clientFrame(ws.OpContinuation, false, ""),
		clientFrame(ws.OpPong, true, ""), clientFrame(ws.OpContinuation, true, medium), clientFrame(ws.OpBinary, true, long),
		clientFrame(ws.OpClose, true, string(ws.NewCloseFrameBody(4001, ""))), clientFrame(ws.OpText, true, "too late"))
	wantAnswers := append(ws.MustCompileFrame(ws.NewPongFrame([]byte("are you there"))), closeFrame(4001)...)
	for _, size := range []int{1, 2, 3, 5, 7, 11, 13, 14, 15, 17, 100, len(stream)} {
		payloads, answers, err := unwrapInPieces(stream, size)
		if string(payloads) != "one"+medium+long || !bytes.Equal(answers, wantAnswers) || !errors.Is(err, io.EOF) {
			t.Errorf("in reads of %d: %d bytes, answers %q, and %v", size, len(payloads), answers, err)
		}
	}
}

func TestABadWebFrameEndsTheInput(t *testing.T) {
	for name, bad := range map[string][]byte{
		"unmasked":            ws.MustCompileFrame(ws.NewTextFrame([]byte("x"))),
		"reserved code":       clientFrame(3, true, "x"),
		"nothing to follow":   clientFrame(ws.OpContinuation, true, "x"),
		"long ping":           clientFrame(ws.OpPing, true, strings.Repeat("x", 126)),
		"half a close code":   clientFrame(ws.OpClose, true, "x"),
		"reserved close code": clientFrame(ws.OpClose, true, string(ws.NewCloseFrameBody(ws.StatusNoStatusRcvd, ""))),
		"ping in parts":       clientFrame(ws.OpPing, false, "x"),
		"negative length":     append([]byte{0x81, 0xff, 0x80}, make([]byte, 12)...),
	} {
		payloads, answers, err := unwrapInPieces(append(clientFrame(ws.OpText, true, "good"), bad...), 1000)
		if string(payloads) != "good" || !bytes.Equal(answers, closeFrame(ws.StatusProtocolError)) || err == nil {
			t.Errorf("%s: got %q, answers %q, and %v", name, payloads, answers, err)
		}
	}
}

func FuzzWebFrames(f *testing.F) {
	f.Add(slices.Concat(clientFrame(ws.OpText, false, "a"), clientFrame(ws.OpPing, true, "b"), clientFrame(ws.OpContinuation, true, "c")), uint8(2))
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		payloads, answers, err := unwrapInPieces(stream, len(stream)+1)
		splitPayloads, splitAnswers, splitErr := unwrapInPieces(stream, int(size)+1)
		if !bytes.Equal(payloads, splitPayloads) || !bytes.Equal(answers, splitAnswers) || !errors.Is(splitErr, err) {
			t.Errorf("whole: %q, %q, %v; split: %q, %q, %v", payloads, answers, err, splitPayloads, splitAnswers, splitErr)
		}
	})
}
