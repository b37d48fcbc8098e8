package resources

import (
	"cmp"
	"log/slog"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

func TestParseLimit(t *testing.T) {
	for text, want := range map[string]Limit{
		"0.6": {Share: 0.6}, "2.0": {Share: 2}, "0": {}, "1000": {Bytes: 1000},
		"50MB": {Bytes: 50e6}, "512MiB": {Bytes: 512 << 20}, "1.5G": {Bytes: 3 << 29}, "2kB": {Bytes: 2000},
	} {
		got, err := ParseLimit(text)
		if again, _ := ParseLimit(got.String()); err != nil || got != want || again != want {
			t.Errorf("%q: got %#v, %v and then %#v, want %#v", text, got, err, again, want)
		}
	}
	for _, text := range []string{"", "-1", "MiB", "1.2.3", "5 apples", "1e3", "99999999999TB"} {
		if got, err := ParseLimit(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestLooksComeSoonerNearALimit(t *testing.T) {
	roomy := Usage{MemoryLimit: 100 << 30, DiskFree: 1 << 62}
	for _, tc := range []struct {
		usage Usage
		busy  bool
		want  time.Duration
	}{
		{roomy, true, idlePause},
		{Usage{MemoryLimit: 2 << 30, DiskFree: 100 << 30}, true, time.Second},
		{Usage{MemoryLimit: 100 << 30, DiskFree: 3 << 30, DiskLimit: 2 << 30}, true, time.Second / 2},
		{Usage{MemoryLimit: 1, DiskFree: 1}, true, shortestPause},
		{Usage{MemoryLimit: 1, DiskFree: 1}, false, idlePause},
		{Usage{DiskAlarm: true}, false, alarmedPause},
	} {
		if got := tc.usage.pause(tc.busy); got != tc.want {
			t.Errorf("%+v, busy %v: got %v, want %v", tc.usage, tc.busy, got, tc.want)
		}
	}
}

func start(t *testing.T, opts Options) (*Monitor, func(want ...string)) {
	alarms := new(broker.Alarms)
	opts.Dir, opts.Alarms, opts.Logger = cmp.Or(opts.Dir, t.TempDir()), alarms, slog.New(slog.DiscardHandler)
	m := Start(opts)
	t.Cleanup(m.Stop)
	return m, func(want ...string) {
		t.Helper()
		deadline := time.Now().Add(time.Minute)
		for !slices.Equal(alarms.Raised(), want) {
			if time.Now().After(deadline) {
				t.Fatalf("alarms are %v, want %v", alarms.Raised(), want)
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
}

func TestMemoryAlarmFollowsLiveMemory(t *testing.T) {
	debug.FreeOSMemory()
	busy := make(chan struct{}, 1)
	m, await := start(t, Options{Memory: Limit{Bytes: usedMemory() + 32<<20}, Busy: busy})
	await()
	held := make([]byte, 64<<20)
	busy <- struct{}{}
	await("memory")
	runtime.KeepAlive(held)
	await() // nothing allocates, so only the monitor can have collected
	if f := m.Usage(); f.MemoryUsed <= 0 || f.MemoryUsed >= f.MemoryLimit || f.MemoryTotal < f.MemoryUsed {
		t.Errorf("the usage is %+v", f)
	}
}

func TestLimitsChangeWhileRunning(t *testing.T) {
	var full atomic.Bool
	full.Store(true)
	m, await := start(t, Options{Memory: DefaultMemory, Full: full.Load})
	await("disk")
	full.Store(false)
	await()
	m.SetMemoryLimit(Limit{})
	m.SetDiskLimit(Limit{Bytes: 1 << 62})
	await("disk", "memory")
	m.SetMemoryLimit(Limit{Share: 0.5})
	m.SetDiskLimit(Limit{Bytes: 1})
	await()
	if f := m.Usage(); f.MemoryLimit != f.MemoryTotal/2 || f.DiskLimit != 1 || f.DiskFree <= 0 {
		t.Errorf("the usage is %+v", f)
	}
}

func TestAFullDiskRingsEvenIfItCannotBeMeasured(t *testing.T) {
	var full atomic.Bool
	m, _ := start(t, Options{Dir: t.TempDir() + "/missing", Memory: DefaultMemory, DiskFree: DefaultDiskFree, Full: full.Load})
	for _, want := range []bool{false, true, false} {
		full.Store(want)
		if got := m.Usage().DiskAlarm; got != want {
			t.Errorf("the alarm is %v, want %v", got, want)
		}
	}
}
