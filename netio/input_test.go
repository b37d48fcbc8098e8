package netio

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"testing"
	"time"
)

func frames(sizes ...int) []byte {
	var stream []byte
	for _, size := range sizes {
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(size)), noise(size)...)
	}
	return stream
}

// receiveFrames collects whole length-prefixed frames, and stops if each holds the connection.
func receiveFrames(each func(*probe)) func(*probe, []byte) (int, int) {
	return func(p *probe, data []byte) (used, need int) {
		for p.Reading() {
			rest := data[used:]
			if len(rest) < 4 {
				return used, 4
			}
			size := 4 + int(binary.BigEndian.Uint32(rest))
			if len(rest) < size {
				return used, size
			}
			p.got = append(p.got, rest[:size]...)
			used += size
			p.hook(each)
		}
		return used, 1 << 30 // ignored after Hold
	}
}

func TestInputSplitAtEveryPairOfBoundaries(t *testing.T) {
	t.Parallel()
	stream := frames(0, 1, 9, 3, 0, 20)
	_, p := newRig(t, Options{}).connect(hooks{receive: receiveFrames(nil)})
	p.do(func() {
		for i := range len(stream) + 1 {
			for j := i; j <= len(stream); j++ {
				p.got = nil
				for _, part := range [][]byte{stream[:i], stream[i:j], stream[j:]} {
					read := bytes.Clone(part)
					p.deliver(read)
					clear(read)
				}
				if !bytes.Equal(p.got, stream) || p.in.carry != nil {
					t.Errorf("split at %d and %d: got %x, carry %x", i, j, p.got, p.in.bytes())
				}
			}
		}
	})
}

func TestOnlyTheStraddlingFrameIsCopied(t *testing.T) {
	t.Parallel()
	stream, copied := frames(100, 100, 100), 0
	_, p := newRig(t, Options{}).connect(hooks{receive: func(p *probe, data []byte) (int, int) {
		copied = max(copied, len(p.in.bytes()))
		return receiveFrames(nil)(p, data)
	}})
	p.do(func() {
		p.deliver(stream[:2])
		p.deliver(stream[2:])
	})
	wantSame(t, p.got, stream)
	if copied != 104 {
		t.Errorf("copied %d bytes, want one frame of 104", copied)
	}
}

func TestCarryGrowsWithBytesNotWithNeed(t *testing.T) {
	t.Parallel()
	client, p := newRig(t, Options{}).connect(hooks{receive: receiveFrames(nil)})
	write(t, client, []byte{0x40, 0, 0, 0, 1})
	p.until("the bytes are carried", func() bool { return len(p.in.bytes()) == 5 })
	p.do(func() {
		if size := cap(p.in.carry.B); size > maxSharedBuffer {
			t.Errorf("carry has room for %d bytes", size)
		}
	})
}

func TestSearchForADelimiterIsNotQuadratic(t *testing.T) {
	t.Parallel()
	calls := 0
	_, p := newRig(t, Options{}).connect(hooks{receive: func(p *probe, data []byte) (int, int) {
		calls++
		used := bytes.LastIndexByte(data, '\n') + 1
		p.got = append(p.got, data[:used]...)
		return used, len(data) - used + 1
	}})
	stream := append(bytes.Repeat([]byte("x"), 100_000), "\nnext\n"...)
	p.do(func() {
		p.deliver(stream[:10])
		p.deliver(stream[10:])
	})
	wantSame(t, p.got, stream)
	if calls > 25 {
		t.Errorf("%d calls for one line", calls)
	}
}

func TestHoldsKeepTheStreamIntact(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	sizes := make([]int, 3000)
	for i := range sizes {
		sizes[i] = random.IntN(1 << random.IntN(18))
	}
	stream, pauses := frames(sizes...), 0
	client, p := newRig(t, Options{}).connect(hooks{receive: receiveFrames(func(p *probe) {
		switch random.IntN(100) {
		case 0:
			p.Hold()
			p.Resume()
		case 1, 2:
			p.Hold()
			p.Loop().Post(TaskFunc(p.Resume))
		case 3, 4:
			p.Hold()
			var resumeOnceUnheard TaskFunc
			resumeOnceUnheard = func() {
				if !p.unheard() {
					p.Loop().Post(resumeOnceUnheard)
					return
				}
				pauses++
				p.Resume()
			}
			p.Loop().Post(resumeOnceUnheard)
		}
	})})
	write(t, client, stream)
	must(t, client.Close())
	p.wantClosed(io.EOF)
	wantSame(t, p.got, stream)
	if pauses < 20 {
		t.Errorf("stopped reading only %d times", pauses)
	}
}

func TestHoldPushesBackWhileOutputFlows(t *testing.T) {
	t.Parallel()
	client, p := newRig(t, Options{}).connect(hooks{})
	p.do(func() { p.Hold(); p.Hold() })
	stream := noise(16 << 20)
	sent := writeInBackground(client, stream)
	p.until("it stops reading", p.unheard)
	p.do(func() { p.Resume(); p.send([]byte("still here")) })
	wantRead(t, client, []byte("still here"))
	if read := p.Stats().RecvBytes; read > readBufferSize {
		t.Errorf("read %d bytes while held", read)
	}
	p.do(func() {
		p.Resume()
		if len(p.got) > 0 || !p.Reading() || p.LastRead() != p.Loop().Now() {
			t.Errorf("after Resume: %d bytes delivered, Reading %v, LastRead %v", len(p.got), p.Reading(), p.LastRead())
		}
	})
	must(t, await(t, sent))
	p.until("all has arrived", func() bool { return len(p.got) == len(stream) })
	wantSame(t, p.got, stream)
}

func TestInputOutlivesThePeer(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		unheard, reset bool
	}{"closed": {}, "reset": {reset: true}, "closed while unheard": {unheard: true}, "reset while unheard": {unheard: true, reset: true}} {
		t.Run(name, func(t *testing.T) {
			client, p := newRig(t, Options{}).connect(hooks{})
			p.do(p.Hold)
			var stream []byte
			if tc.unheard {
				stream = noise(1000)
				write(t, client, stream)
				p.until("it stops reading", p.unheard)
			}
			write(t, client, []byte("last words"))
			if tc.reset {
				reset(t, client)
			} else {
				must(t, client.Close())
			}
			p.until("a write fails", func() bool {
				p.send([]byte("heartbeat"))
				return p.outputErr != nil
			})
			p.do(func() {
				if !p.Congested() {
					t.Error("a dead connection invites more output")
				}
				p.Resume()
			})
			p.wantClosed(io.EOF)
			wantSame(t, p.got, append(stream, "last words"...))
		})
	}
}

func TestEndlessHoldEndsAfterAFailedWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.timeouts.grace = time.Millisecond
	client, p := r.connect(hooks{})
	p.do(p.Hold)
	write(t, client, noise(1000))
	p.until("it stops reading", p.unheard)
	reset(t, client)
	p.until("it closes", func() bool {
		p.send([]byte("heartbeat"))
		return p.ended
	})
	p.wantClosed(io.EOF)
	r.untilEmpty()
}

func TestEndlessHoldEndsAfterEOFWithNothingToDeliver(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.timeouts.grace = time.Millisecond
	client, p := r.connect(hooks{})
	p.do(p.Hold)
	must(t, client.Close())
	p.wantClosed(io.EOF)
	r.untilEmpty()
}

func TestPeerThatDoesNotReadIsHeld(t *testing.T) {
	t.Parallel()
	client, p := newRig(t, Options{}).connect(hooks{receive: echo})
	must(t, client.SetReadBuffer(128<<10))
	stream := noise(24 << 20)
	sent := writeInBackground(client, stream)
	p.until("it pauses", func() bool { return p.unheard() && !p.Reading() })
	if pending := p.Stats().SendPending; pending > backlogCap+2*readBufferSize {
		t.Errorf("%d bytes pending", pending)
	}
	wantRead(t, client, stream)
	must(t, await(t, sent))
}

func TestReadsShrinkOnlyWhileTheLoopIsShared(t *testing.T) {
	l := newLoop(nil, 0)
	l.now = epoch.Add(time.Hour)
	flood, other := &Conn{loop: l, fd: 1}, &Conn{loop: l, fd: 2}
	want := func(size int) {
		t.Helper()
		if got := flood.readSize(); got != size {
			t.Errorf("a read takes %d bytes, want %d", got, size)
		}
	}
	want(readBufferSize)
	flood.timeRead(readBufferSize, 4*readShare)
	want(readBufferSize / 4)
	l.now = l.now.Add(sharedFor)
	want(readBufferSize)
	other.readSize()
	want(readBufferSize / 4)
	flood.timeRead(readBufferSize, time.Minute)
	want(minReadSize)
	flood.timeRead(minReadSize, 0)
	want(readBufferSize)
}

// pinged is a Framing in which a read of "ping" is not for the handler, and is answered.
type pinged struct{ *probe }

func (f pinged) Unwrap(data []byte) ([]byte, error) {
	if string(data) != "ping" {
		return data, nil
	}
	f.send(data)
	return nil, nil
}

func (pinged) Finish() {}

func TestAHeldConnectionAnswersPingsWhichAreNotItsInput(t *testing.T) {
	t.Parallel()
	client, p := newRig(t, Options{}).connect(hooks{})
	p.do(func() {
		p.SetFraming(pinged{p})
		p.Hold()
	})
	write(t, client, []byte("held"))
	p.until("that has come", func() bool { return p.in.carry != nil })
	var before time.Time
	p.do(func() { before = p.LastRead() })
	roundTrip(t, client)
	p.do(func() {
		if !p.LastRead().Equal(before) {
			t.Error("a ping counts as a sign of life from the handler's peer")
		}
	})
	write(t, client, noise(heldFramedInput))
	p.until("it stops reading", p.unheard)
}
