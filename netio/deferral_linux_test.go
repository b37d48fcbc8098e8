package netio

import (
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func restingRig(t *testing.T, deferral time.Duration) *rig {
	t.Helper()
	r := newRig(t, Options{StreamDelay: deferral})
	if r.loops[0].deferrals.readiness == nil {
		t.Skip("reads cannot be deferred on this kernel")
	}
	return r
}

// streaming returns a connection that takes each byte for a message, and defers its reads until maxBatch more have come.
func streaming(t *testing.T) (*rig, *net.TCPConn, *probe) {
	t.Helper()
	r := restingRig(t, 24*time.Hour)
	client, p := r.connect(hooks{receive: func(p *probe, data []byte) (int, int) {
		for range data {
			p.Count(false)
		}
		p.got = append(p.got, data...)
		return len(data), 0
	}})
	write(t, client, noise(maxBatch*burstShare))
	p.until("it deferrals", func() bool { return p.lowWater == maxBatch })
	p.do(func() { p.got = nil })
	return r, client, p
}

func (p *probe) untilUnread(size int) {
	p.t.Helper()
	p.until("input lies in the socket", func() bool {
		n, err := unix.IoctlGetInt(p.fd, unix.SIOCINQ)
		return err == nil && n == size
	})
}

func TestRestGathersABatchAndHoldsUpNoOther(t *testing.T) {
	r, client, p := streaming(t)
	other, _ := r.connect(hooks{receive: echo})
	batch, reads := noise(maxBatch), p.Stats().RecvCount
	for i := range batch {
		p.untilUnread(i)
		write(t, client, batch[i:i+1])
		roundTrip(t, other)
	}
	p.until("the batch has arrived", func() bool { return len(p.got) == maxBatch })
	wantSame(t, p.got, batch)
	if p.Stats().RecvCount != reads+1 {
		t.Errorf("the batch took %d reads", p.Stats().RecvCount-reads)
	}
}

func TestRestEndsWithItsPeer(t *testing.T) {
	for name, end := range map[string]func(testing.TB, *net.TCPConn){
		"close": func(t testing.TB, client *net.TCPConn) { must(t, client.Close()) },
		"reset": reset,
	} {
		t.Run(name, func(t *testing.T) {
			_, client, p := streaming(t)
			write(t, client, []byte("last"))
			p.untilUnread(4)
			end(t, client)
			p.wantClosed(io.EOF)
			wantSame(t, p.got, []byte("last"))
		})
	}
}

func TestAwaitedInputEndsTheDeferral(t *testing.T) {
	_, client, p := streaming(t)
	p.do(func() { p.Count(true) })
	for _, size := range []int{maxBatch, 1} {
		write(t, client, noise(size))
		p.until("it has arrived", func() bool { return len(p.got) == size })
		p.do(func() { p.got = nil })
	}
}

func TestTimeEndsEveryRestThatFallsShort(t *testing.T) {
	r := restingRig(t, 5*time.Millisecond)
	var probes []*probe
	for _, meanwhile := range []func(*probe){
		func(*probe) {},
		func(p *probe) { p.park(); p.settleLater() }, // the mark stays with the socket
		func(*probe) {},
	} {
		client, p := r.connect(hooks{})
		_, gone := r.connect(hooks{})
		p.do(func() {
			gone.deferRead(1000, 5*time.Millisecond)
			gone.Abort()
			p.deferRead(1000, 5*time.Millisecond)
			meanwhile(p)
		})
		write(t, client, []byte("short"))
		probes = append(probes, p)
	}
	for _, p := range probes {
		p.until("the input has arrived", func() bool { return string(p.got) == "short" && len(p.loop.deferrals.conns) == 0 })
	}
}

// Urgent data wakes gnet, which then finds nothing to read and calls nobody.
func TestRestEndsAfterAnEventThatGivesNoTurn(t *testing.T) {
	r := restingRig(t, time.Millisecond)
	other, _ := r.connect(hooks{})
	arrived := make(chan struct{})
	client, p := r.connect(hooks{receive: func(_ *probe, data []byte) (int, int) {
		close(arrived)
		return len(data), 0
	}})
	raw, err := other.SyscallConn()
	must(t, err)
	p.do(func() {
		p.deferRead(1000, time.Nanosecond) // its timer fires during the next
		p.deferRead(1000, 4*timerTick)
	})
	p.until("the first timer has fired", func() bool { return p.timers.at[retryTimer] == 0 || p.timers.at[retryTimer] >= p.deferredUntil })
	p.do(func() {
		write(t, client, []byte("short"))
		must(t, raw.Control(func(fd uintptr) { must(t, unix.Send(int(fd), []byte{0}, unix.MSG_OOB)) }))
	})
	select { // asking the loop would give it a turn
	case <-arrived:
	case <-time.After(patience):
		t.Fatal("the deferral never ended")
	}
}

func TestRestHoldsUpNoConnectionThatOpensOrCloses(t *testing.T) {
	r, _, p := streaming(t)
	for range 200 {
		client, other := r.connect(hooks{receive: echo})
		roundTrip(t, client)
		must(t, client.Close())
		other.wantClosed(io.EOF)
	}
	p.until("it still deferrals", func() bool { return p.deferredUntil != 0 })
}

func TestAcknowledgeReadsEndsDelayedAcks(t *testing.T) {
	r := restingRig(t, time.Millisecond)
	client, p := r.connect(hooks{})
	p.do(func() {
		must(t, unix.SetsockoptInt(p.fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0))
		p.AcknowledgeReads(true)
	})
	write(t, client, []byte("x"))
	p.until("it has arrived", func() bool { return len(p.got) == 1 })
	p.do(func() {
		if quick, err := unix.GetsockoptInt(p.fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK); err != nil || quick != 1 {
			t.Errorf("TCP_QUICKACK is %d, %v", quick, err)
		}
	})
}

func TestOldKernelsDoNotDefer(t *testing.T) {
	for release, want := range map[string]bool{"3.10.0-1160.el7": false, "4.17.19": false, "4.18.0-553.el8": true, "5.4.0": true, "": false} {
		if got := wakesOnLowerMark(release); got != want {
			t.Errorf("%q: got %v", release, got)
		}
	}
}
