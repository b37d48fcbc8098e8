package netio

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
)

func TestOutputAgreesWithAPlainSlice(t *testing.T) {
	t.Parallel()
	random, source := rand.New(rand.NewPCG(3, 4)), noise(1000)
	var pool bufferPool
	pool.init(nil, &sharedOutputBuffers)
	pool.trimming = true // there is no loop to trim on
	var out output
	var repaid worklist[func()]
	var want []byte
	written, owed := 0, 0
	for range 20_000 {
		piece := source[random.IntN(900):][:random.IntN(20)]
		switch random.IntN(3) {
		case 0:
			if out.back == nil {
				out.back = pool.get()
			}
			out.back.B = append(out.back.B, piece...)
			out.copied += len(piece)
			out.pending += len(piece)
			want = append(want, piece...)
		case 1:
			want = append(want, piece...)
			end := written + len(want)
			owed++
			out.lend(piece, func() {
				owed--
				if written < end {
					t.Fatalf("loan up to %d repaid at %d", end, written)
				}
			})
		case 2:
			slices, size := out.gather(nil, maxWriteBytes)
			wantSame(t, bytes.Join(slices, nil), want)
			n := min(size, random.IntN(50))
			out.advance(n, &pool, &repaid)
			want, written = want[n:], written+n
			repaid.drain(func(done func()) { done() })
			if len(want) == 0 && (!out.empty() || out.front != nil || out.back != nil || owed != 0) {
				t.Fatalf("all is written, yet %d loans are owed and output is %+v", owed, out)
			}
		}
	}
}

func TestSlowReaderCostsBoundedMemory(t *testing.T) {
	t.Parallel()
	stream := noise(16 << 20)
	rest, held, drains := stream, 0, 0
	pump := func(p *probe) {
		drains++
		for len(rest) > 0 && !p.Congested() {
			p.send(rest[:1024])
			rest = rest[1024:]
		}
		size := 0
		for _, b := range []*buffer{p.out.front, p.out.back} {
			if b != nil {
				size += cap(b.B)
			}
		}
		held = max(held, size)
	}
	client, p := newRig(t, Options{}).connect(hooks{drained: pump})
	must(t, client.SetReadBuffer(128<<10))
	p.do(func() { pump(p) })
	p.until("the socket is full", func() bool { return p.blocked && p.Congested() })
	for at := 0; at < len(stream); at += 4096 {
		wantRead(t, client, stream[at:at+4096])
	}
	p.until("the buffers are given back", func() bool { return p.out.front == nil && p.out.back == nil })
	if held > 3*congestionMark || drains < len(stream)/congestionMark {
		t.Errorf("held up to %d bytes over %d drains", held, drains)
	}
	if stats := p.Stats(); stats.SendBytes != uint64(len(stream)) || stats.SendPending != 0 {
		t.Errorf("stats are %+v", stats)
	}
}

func TestLendInterleavesWithCommits(t *testing.T) {
	t.Parallel()
	const pieces, header, body = 30_000, 8, 400
	stream, repaid := noise(pieces*(header+body)), 0
	client, p := newRig(t, Options{}).connect(hooks{})
	p.do(func() {
		for i := range pieces {
			piece := stream[i*(header+body):][:header+body]
			p.send(piece[:header])
			p.Lend(piece[header:], func() {
				repaid++
				if repaid != i+1 {
					t.Errorf("loan %d repaid in place %d", i+1, repaid)
				}
			})
		}
		if !p.Congested() || !p.Reading() {
			t.Error("lent bytes must count toward the mark, and not toward the cap")
		}
	})
	wantRead(t, client, stream)
	p.until("every loan is repaid", func() bool { return repaid == pieces })
	if writes := p.Stats().SendCount; writes > pieces/100 {
		t.Errorf("%d writes", writes)
	}
}

func TestLoansAreRepaidOnClose(t *testing.T) {
	t.Parallel()
	_, p := newRig(t, Options{}).connect(hooks{})
	repaid := 0
	p.do(func() { p.Lend(make([]byte, 64<<20), func() { repaid++ }) })
	p.until("the socket is full", func() bool { return p.blocked })
	p.do(func() {
		p.Abort()
		p.Lend([]byte("late"), func() { repaid++ })
		if repaid != 0 {
			t.Error("repaid inside a Conn method")
		}
	})
	p.wantClosed(nil)
	p.until("both are repaid", func() bool { return repaid == 2 })
}

func TestGiantBufferIsNotKept(t *testing.T) {
	t.Parallel()
	client, p := newRig(t, Options{}).connect(hooks{})
	giant := noise(2 * maxPooledBuffer)
	p.do(func() { p.send(giant) })
	wantRead(t, client, giant)
	p.do(func() {
		if !p.LastWrite().After(p.LastRead()) {
			t.Error("LastWrite has not moved since the connection opened")
		}
		if kept := p.loop.outputBuffers.freeBytes; kept > 0 || p.out.front != nil {
			t.Errorf("%d bytes kept in the pool; front is %p", kept, p.out.front)
		}
	})
}

func TestPoolDropsWhatItHasNotUsed(t *testing.T) {
	t.Parallel()
	_, p := newRig(t, Options{}).connect(hooks{})
	p.do(func() {
		pool := &p.loop.outputBuffers
		for range 3 {
			pool.put(&buffer{B: make([]byte, 1<<20)})
		}
		pool.trim()
		pool.put(pool.get())
		pool.trim()
		if pool.freeBytes != 1<<20 {
			t.Errorf("kept %d bytes, want the one buffer in use", pool.freeBytes)
		}
		pool.trim()
		if pool.freeBytes != 0 || pool.trimming {
			t.Errorf("idle pool keeps %d bytes; timer running: %v", pool.freeBytes, pool.trimming)
		}
	})
}

func TestEndlessStreamDoesNotStarveInput(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	chunk, drains, sentAt := make([]byte, congestionMark), 0, 0
	waited := make(chan int, 1)
	pinger, _ := r.connect(hooks{receive: func(_ *probe, data []byte) (int, int) {
		waited <- drains - sentAt
		return len(data), 0
	}})
	reader, p := r.connect(hooks{drained: func(p *probe) {
		drains++
		if drains == 50 {
			sentAt = drains
			_, _ = pinger.Write([]byte{1})
		}
		p.send(chunk)
	}})
	go func() { _, _ = io.Copy(io.Discard, reader) }()
	p.do(func() { p.send(chunk) })
	if n := await(t, waited); n > 2 {
		t.Errorf("input waited for %d drains", n)
	}
}

func TestABacklogGetsAShareOfATurnAndLiveTrafficAllOfIt(t *testing.T) {
	r := newRig(t, Options{})
	r.timeouts.share = 0
	drained, sent := make(chan struct{}, 2), make(chan int, 1)
	_, consumer := r.connect(hooks{drained: func(*probe) { drained <- struct{}{} }})
	fill := func() {
		size := 0
		for ; !consumer.Congested(); size += timingStep {
			consumer.send(make([]byte, timingStep))
		}
		sent <- size
	}
	consumer.do(fill)
	if size := await(t, sent); size != 2*timingStep {
		t.Errorf("a backlog sent %d bytes with no time to do so", size)
	}
	await(t, drained)

	consumer.until("all is written", consumer.out.empty)
	publisher, _ := r.connect(hooks{receive: func(_ *probe, data []byte) (int, int) {
		fill()
		return len(data), 0
	}})
	write(t, publisher, []byte{0})
	if size := await(t, sent); size != congestionMark {
		t.Errorf("another connection's input brought only %d bytes", size)
	}
}

func TestAFanOutIsWrittenAsItGoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	_, first := r.connect(hooks{})
	_, second := r.connect(hooks{})
	written := make(chan uint64, 1)
	first.do(func() {
		first.Loop().Post(TaskFunc(func() { first.send(make([]byte, earlyWriteBytes)) }))
		first.Loop().Post(TaskFunc(func() {
			written <- first.Stats().SendBytes
			second.send(make([]byte, earlyWriteBytes))
		}))
	})
	if await(t, written) == 0 {
		t.Error("the first connection's output waited for the second's")
	}
}
