package netio

import (
	"io"
	"testing"
	"time"
)

func TestCloseDeliversOutputToAPeerThatIsStillSending(t *testing.T) {
	t.Parallel()
	for name, held := range map[string]bool{"reading": false, "held": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{})
			client, p := r.connect(hooks{})
			goodbye := noise(12 << 20)
			if held {
				p.do(p.Hold)
			}
			sent := writeInBackground(client, make([]byte, 32<<20))
			p.until("input is under way", func() bool { return p.unheard() || len(p.got) > 0 })
			p.do(func() {
				p.send(goodbye)
				p.Close()
				p.send([]byte("too late"))
			})
			p.wantClosed(nil)
			must(t, await(t, sent))
			wantRead(t, client, goodbye)
			wantEOF(t, client)
			must(t, client.Close())
			r.untilEmpty()
		})
	}
}

func TestCloseGivesUpOnAStalledPeer(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"that does not read": 32 << 20, "that does not close": 1} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{})
			r.timeouts.linger = 10 * time.Millisecond
			_, p := r.connect(hooks{})
			p.do(func() { p.Lend(make([]byte, size), nil); p.Close() })
			p.wantClosed(nil)
			r.untilEmpty()
		})
	}
}

func TestHalfClosedPeerGetsItsReply(t *testing.T) {
	t.Parallel()
	r, reply := newRig(t, Options{}), noise(12<<20)
	client, p := r.connect(hooks{receive: func(p *probe, data []byte) (int, int) {
		p.Lend(reply, nil)
		return len(data), 0
	}})
	write(t, client, []byte("?"))
	must(t, client.CloseWrite())
	p.wantClosed(io.EOF)
	wantRead(t, client, reply)
	wantEOF(t, client)
	r.untilEmpty()
}

// Not parallel, so that the next connection gets the same descriptor.
func TestClosedConnCannotReachItsDescriptorsNextOwner(t *testing.T) {
	r := newRig(t, Options{})
	listener, probes := r.listen(hooks{receive: echo})
	owners := map[int]*probe{}
	for range 100 {
		client, p := r.dial(listener), await(t, probes)
		var old *probe
		p.do(func() {
			old, owners[p.fd] = owners[p.fd], p
			if old != nil {
				old.send([]byte("stale"))
				old.Lend([]byte("stale"), nil)
				old.SetTimer(time.Now())
				old.Hold()
				old.Resume()
				old.Close()
				old.Abort()
			}
		})
		roundTrip(t, client)
		roundTrip(t, client)
		if old != nil {
			return
		}
		must(t, client.Close())
		r.untilEmpty()
	}
	t.Fatal("no descriptor was reused")
}
