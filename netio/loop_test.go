package netio

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestPostKeepsEachProducersOrder(t *testing.T) {
	t.Parallel()
	_, p := newRig(t, Options{}).connect(hooks{})
	const tasks = 20_000
	var next [4]int
	var producers sync.WaitGroup
	for producer := range next {
		producers.Go(func() {
			for i := range tasks {
				p.Loop().Post(TaskFunc(func() {
					if next[producer] == i {
						next[producer]++
					}
				}))
			}
		})
	}
	producers.Wait()
	p.do(func() {})
	if next != [...]int{tasks, tasks, tasks, tasks} {
		t.Errorf("in order only up to %v", next)
	}
}

func TestTaskThatRequeuesItselfDoesNotStarveInput(t *testing.T) {
	t.Parallel()
	client, p := newRig(t, Options{}).connect(hooks{})
	runs, waited := 0, make(chan int, 1)
	var task TaskFunc
	task = func() {
		runs++
		if runs == 100 {
			_, _ = client.Write([]byte{1})
		}
		if len(p.got) > 0 || runs > 100_000 {
			waited <- runs - 100
			return
		}
		p.Loop().Post(task)
	}
	p.Loop().Post(task)
	if n := await(t, waited); n > 4*mailboxRounds {
		t.Errorf("input waited for %d runs", n)
	}
}

func TestAlarms(t *testing.T) {
	t.Parallel()
	r, rang := newRig(t, Options{}), make(chan *probe, 8)
	due := map[*probe]time.Time{}
	var probes [5]*probe
	for i := range probes {
		_, probes[i] = r.connect(hooks{timer: func(p *probe) {
			if early := due[p].Sub(p.Loop().Now()); early > 0 {
				t.Errorf("timer came %v early", early)
			}
			rang <- p
		}})
	}
	past, moved, last, cancelled, closed := probes[0], probes[1], probes[2], probes[3], probes[4]
	past.do(func() {
		set := func(p *probe, delay time.Duration) {
			due[p] = p.Loop().Now().Add(delay)
			p.SetTimer(due[p])
		}
		moved.SetTimer(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
		set(last, time.Millisecond)
		set(last, 120*time.Millisecond)
		set(moved, 60*time.Millisecond)
		set(past, -time.Hour)
		set(cancelled, 0)
		cancelled.SetTimer(time.Time{})
		set(closed, 0)
		closed.Abort()
	})
	for i, want := range []*probe{past, moved, last} {
		if await(t, rang) != want {
			t.Fatalf("timer %d fired for the wrong connection", i)
		}
	}
	past.do(func() {
		if timers := &past.loop.timers; len(timers.conns) > 0 || timers.wake != 0 {
			t.Errorf("an idle loop has %d timers and will wake at %v", len(timers.conns), timers.wake)
		}
	})
}

// vanishedBytes returns mapped memory that faults when it is read.
func vanishedBytes(t *testing.T) []byte {
	file, err := os.Create(filepath.Join(t.TempDir(), "empty"))
	must(t, err)
	mapped, err := unix.Mmap(int(file.Fd()), 0, 4096, unix.PROT_READ, unix.MAP_SHARED)
	must(t, err)
	must(t, file.Close())
	t.Cleanup(func() { must(t, unix.Munmap(mapped)) })
	return mapped
}

func TestPanicEndsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	vanished := vanishedBytes(t)
	for name, receive := range map[string]func(*probe, []byte) (int, int){
		"panic":         func(*probe, []byte) (int, int) { panic("broken") },
		"fault":         func(*probe, []byte) (int, int) { return int(vanished[0]), 0 },
		"too much used": func(_ *probe, data []byte) (int, int) { return len(data) + 1, 0 },
	} {
		t.Run(name, func(t *testing.T) {
			panics := make(chan any, 2)
			r := newRig(t, Options{OnPanic: func(value any) { panics <- value }})
			bystander, _ := r.connect(hooks{receive: echo})
			client, p := r.connect(hooks{receive: receive})
			write(t, client, []byte("!"))
			await(t, panics)
			if err := await(t, p.closed); err == nil || !strings.Contains(r.log.String(), "netio/input.go") {
				t.Errorf("Closed(%v), and the log has: %s", err, r.log)
			}
			wantEOF(t, client)
			p.Loop().Post(TaskFunc(func() { panic("in a task") }))
			if value := await(t, panics); value != "in a task" {
				t.Errorf("OnPanic(%v)", value)
			}
			roundTrip(t, bystander)
		})
	}
}

func TestVanishedLoanAborts(t *testing.T) {
	t.Parallel()
	vanished := vanishedBytes(t)
	r := newRig(t, Options{OnPanic: func(any) {}}) // encrypting it faults
	_, plain := r.connect(hooks{})
	_, secured := r.connectTLS(hooks{})
	for _, p := range []*probe{plain, secured} {
		p.do(func() { p.Lend(vanished, nil) })
		if err := await(t, p.closed); err == nil {
			t.Error("Closed without an error")
		}
	}
}
