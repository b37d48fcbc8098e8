package front

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// byteQueue is the output of a netio.Conn.
type byteQueue interface {
	Buffer() []byte
	Commit([]byte)
}

// webFrames is the netio.Framing of a WebSocket. To the front end, the client's messages are one stream, whether text or binary.
type webFrames struct {
	out     byteQueue
	goodbye []byte // the payload of our close frame

	header     ws.Header
	inFrame    bool // header is that of a frame whose payload is being read
	offset     int64
	fragmented bool
	partial    []byte // the start of a header, or of a control frame's payload

	// These spare an allocation for each frame.
	reader  bytes.Reader
	writer  bytes.Buffer
	scratch [ws.MaxHeaderSize]byte
}

func newWebFrames(out byteQueue) *webFrames {
	return &webFrames{out: out, goodbye: ws.NewCloseFrameBody(ws.StatusNormalClosure, "")}
}

// Unwrap implements netio.Framing. It moves the payloads to the start of data.
func (f *webFrames) Unwrap(data []byte) (payloads []byte, err error) {
	payloads = data[:0]
	for len(data) > 0 && err == nil {
		if !f.inFrame {
			data, err = f.readHeader(data)
		}
		if !f.inFrame {
			continue
		}
		part := data[:min(int64(len(data)), f.header.Length-f.offset)]
		data = data[len(part):]
		ws.Cipher(part, f.header.Mask, int(f.offset%4))
		f.offset += int64(len(part))
		f.inFrame = f.offset < f.header.Length
		if f.header.OpCode.IsData() {
			payloads = append(payloads, part...)
		} else {
			err = f.readControl(part)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		f.goodbye = ws.NewCloseFrameBody(ws.StatusProtocolError, "")
	}
	return payloads, err
}

// readHeader returns what follows the header, or nothing if that is not whole yet.
func (f *webFrames) readHeader(data []byte) (rest []byte, err error) {
	had := len(f.partial)
	f.partial = append(f.partial, data[:min(len(data), ws.MaxHeaderSize)]...)
	f.reader.Reset(f.partial)
	f.header, err = ws.ReadHeaderBuffer(&f.reader, f.scratch[:])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	state := ws.StateServerSide
	if f.fragmented {
		state |= ws.StateFragmented
	}
	err = ws.CheckHeader(f.header, state)
	if err != nil {
		return nil, err
	}
	if f.header.OpCode.IsData() {
		f.fragmented = !f.header.Fin
	}
	rest = data[len(f.partial)-f.reader.Len()-had:]
	f.inFrame, f.offset, f.partial = true, 0, f.partial[:0]
	return rest, nil
}

func (f *webFrames) readControl(part []byte) error {
	f.partial = append(f.partial, part...)
	if f.inFrame {
		return nil
	}
	payload := f.partial
	f.partial = f.partial[:0]
	switch f.header.OpCode {
	case ws.OpPing:
		f.sendControl(ws.OpPong, payload)
	case ws.OpClose:
		if err := ws.CheckCloseFrameData(ws.ParseCloseFrameData(payload)); err != nil && len(payload) > 0 {
			return err
		}
		f.goodbye = payload // a program may go by the code that comes back
		return io.EOF
	}
	return nil
}

// Finish implements netio.Framing.
func (f *webFrames) Finish() { f.sendControl(ws.OpClose, f.goodbye) }

func (f *webFrames) sendControl(op ws.OpCode, payload []byte) {
	f.out.Commit(append(append(f.out.Buffer(), f.encodeHeader(op, len(payload))...), payload...))
}

// wrap puts a header before a message, which is what has been appended to the output's buffer, and then body and tail.
func (f *webFrames) wrap(out, body []byte, tail string) []byte {
	start := len(f.out.Buffer()) // which ends with the last commit
	op := ws.OpBinary
	if utf8.Valid(out[start:]) && utf8.Valid(body) { // a browser closes the connection over text that is not UTF-8
		op = ws.OpText
	}
	return slices.Insert(out, start, f.encodeHeader(op, len(out)-start+len(body)+len(tail))...)
}

func (f *webFrames) encodeHeader(op ws.OpCode, size int) []byte {
	f.writer.Reset()
	_ = ws.WriteHeaderBuffer(&f.writer, ws.Header{Fin: true, OpCode: op, Length: int64(size)}, f.scratch[:]) // memory takes any write
	return f.writer.Bytes()
}
