package netio

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestConnectionsSpreadOverLoops(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Loops: 3})
	var counts [3]int
	for range 2 * r.Loops() {
		_, p := r.connect(hooks{})
		counts[p.Loop().Index()]++
	}
	if counts != [...]int{2, 2, 2} {
		t.Errorf("loops have %v connections", counts)
	}
}

func TestMaxConnectionsRefusesNewAndKeepsOld(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{MaxConnections: 1})
	listener, _ := r.listen(hooks{receive: echo})
	first := r.dial(listener)
	roundTrip(t, first)
	for range 5 {
		wantEOF(t, r.dial(listener))
	}
	roundTrip(t, first)
	if lines := strings.Count(r.log.String(), "too many connections"); lines != 1 {
		t.Errorf("refusals logged %d times", lines)
	}
	must(t, first.Close())
	r.untilEmpty()
	roundTrip(t, r.dial(listener))
}

// exhaustDescriptors leaves only free descriptors to the whole process, until the test ends.
func (r *rig) exhaustDescriptors(free int) {
	t := r.t
	// Admission ends by closing a descriptor. The lock orders this wait with the listener's counting.
	r.mu.Lock()
	r.admitting.Wait()
	r.mu.Unlock()
	var before unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &before))
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 256, Max: before.Max}))
	t.Cleanup(func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &before)) })
	var files []*os.File
	for file, err := os.Open(os.DevNull); err == nil; file, err = os.Open(os.DevNull) {
		files = append(files, file)
		t.Cleanup(func() { _ = file.Close() })
	}
	for _, file := range files[len(files)-free:] {
		must(t, file.Close())
	}
}

func TestLastDescriptorsAreNotGivenToNewConnections(t *testing.T) {
	r := newRig(t, Options{})
	listener, _ := r.listen(hooks{receive: echo})
	old := r.dial(listener)
	roundTrip(t, old)
	r.exhaustDescriptors(8)
	wantEOF(t, r.dial(listener))
	roundTrip(t, old)
	if !strings.Contains(r.log.String(), "too few file descriptors") {
		t.Errorf("the log has: %s", r.log)
	}
}

func TestConnectionWorksWithNoDescriptorFree(t *testing.T) {
	r := newRig(t, Options{})
	client, p := r.connect(hooks{receive: echo})
	stream := noise(6 << 20)
	p.do(p.Hold)
	sent := writeInBackground(client, stream)
	p.until("it stops reading", p.unheard)
	r.exhaustDescriptors(0)
	p.do(p.Resume)
	must(t, await(t, sent))
	wantRead(t, client, stream)
	roundTrip(t, client)
	must(t, client.CloseWrite())
	p.wantClosed(io.EOF)
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/dev/fd")
	must(t, err)
	return len(entries)
}

func TestStopDrainsAndLeavesNothing(t *testing.T) {
	must(t, newRig(t, Options{}).Stop(t.Context())) // opens the runtime's own poller
	descriptors, goroutines := openDescriptors(t), runtime.NumGoroutine()

	r, goodbye := newRig(t, Options{Loops: 2}), noise(6<<20)
	polite := hooks{shutdown: func(p *probe) { p.send(goodbye); p.Close() }}
	plainClient, plain := r.connect(polite)
	securedClient, secured := r.connectTLS(polite)
	pipeClient, pipe := r.connectPipe(polite)
	heldClient, held := r.connect(polite)
	held.do(held.Hold)
	write(t, heldClient, noise(1000))
	held.until("it parks", held.unheard)

	stopped := make(chan error, 1)
	go func() { stopped <- r.Stop(t.Context()) }()
	clients := []net.Conn{plainClient, securedClient, pipeClient, heldClient}
	for _, client := range clients {
		wantRead(t, client, goodbye)
		wantEOF(t, client)
	}
	must(t, await(t, stopped))
	for i, p := range []*probe{plain, secured, pipe, held} {
		p.wantClosed(nil)
		_ = clients[i].Close()
	}
	eventually(t, "descriptors and goroutines are gone", func() bool {
		return openDescriptors(t) <= descriptors && runtime.NumGoroutine() <= goroutines
	})
}

func TestStopCutsOffWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	stubborn := hooks{shutdown: func(p *probe) { p.send([]byte("bye")) }}
	client, plain := r.connect(stubborn)
	_, pipe := r.connectPipe(stubborn)
	listener, _ := r.listen(hooks{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.Stop(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Stop returned %v", err)
	}
	plain.wantClosed(nil)
	pipe.wantClosed(nil)
	wantRead(t, client, []byte("bye"))
	wantEOF(t, client)

	plain.Loop().Post(TaskFunc(func() {}))
	if len(plain.loop.mailbox) > 0 {
		t.Error("a stopped loop keeps tasks")
	}
	must(t, listener.Close())
	_, late := net.Pipe()
	_, listenErr := r.Listen("127.0.0.1:0", nil, nil)
	if adoptErr := r.Adopt(late, nil, nil); !errors.Is(listenErr, net.ErrClosed) || !errors.Is(adoptErr, net.ErrClosed) {
		t.Errorf("after Stop, Listen returned %v and Adopt %v", listenErr, adoptErr)
	}
}

func TestStopWhileConnectionsArrive(t *testing.T) {
	t.Parallel()
	for range 20 {
		r := newRig(t, Options{Loops: 2})
		listener, probes := r.listen(hooks{})
		var clients []net.Conn
		for range 8 {
			clients = append(clients, r.dial(listener))
		}
		var closers sync.WaitGroup
		for _, client := range clients {
			closers.Go(func() { _ = client.Close() })
		}
		must(t, r.Stop(t.Context()))
		closers.Wait()
		close(probes)
		for p := range probes {
			if len(p.closed) != 1 {
				t.Fatalf("Closed was called %d times", len(p.closed))
			}
		}
	}
}
