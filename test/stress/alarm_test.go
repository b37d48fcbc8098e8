package stress

import (
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/node"
	"github.com/leveretmq/leveret/internal/resources"
	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/test/internal/target"
)

func monitor(t *testing.T, r *rig.Rig, dir string) *resources.Monitor {
	m := resources.Start(resources.Options{
		Dir: dir, Memory: resources.DefaultMemory, Alarms: &r.Alarms, Full: r.DiskFull, Busy: r.Busy(), Logger: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(m.Stop)
	return m
}

func expectAlarm(t *testing.T, alarms <-chan amqp.Blocking, want amqp.Blocking) {
	t.Helper()
	if got := target.Receive(t, alarms); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func expectDone(t *testing.T, done <-chan bool) {
	t.Helper()
	if !target.Receive(t, done) {
		t.Fatal("the publisher was not confirmed")
	}
}

func TestAlarmPushesBackAndThenLosesNothing(t *testing.T) {
	const count, size = 256, 64 << 10
	r := rig.Start(t, rig.Options{SegmentSize: 4 << 20})
	m, ch := monitor(t, r, t.TempDir()), open(t, r.URL)
	declare(t, ch, "q", nil)
	m.SetDiskLimit(resources.Limit{Bytes: 1 << 62})
	socket, alarms, done := flood(t, r.URL, "q", count, size)
	expectAlarm(t, alarms, amqp.Blocking{Active: true, Reason: "low on disk"})
	if written, stored := socket.stalledAt(t), ch.Inspect("q").Messages; written > count*size/2 || stored > 0 {
		t.Fatalf("a blocked publisher wrote %d bytes, and %d messages were stored", written, stored)
	}
	m.SetDiskLimit(resources.Limit{})
	expectAlarm(t, alarms, amqp.Blocking{})
	expectDone(t, done)
	consume(t, r.URL, "q", count, size)
}

func TestNodeWatchesItsLimits(t *testing.T) {
	settings := config.Default()
	settings.DataDir, settings.FreePorts = t.TempDir(), true
	settings.MemoryLimit, settings.DiskFreeLimit = resources.Limit{Bytes: 1}, resources.Limit{Bytes: 1 << 62}
	n, err := node.Start(node.Options{Config: settings, Logger: slog.New(slog.DiscardHandler)})
	target.Must(t, err)
	t.Cleanup(func() { target.Must(t, n.Stop()) })
	_, alarms, _ := flood(t, "amqp://guest:guest@"+n.Addr("amqp").String(), "q", 1, 16)
	expectAlarm(t, alarms, amqp.Blocking{Active: true, Reason: "low on disk & memory"})
}

func TestConsumersDrainUnderAnAlarmAndTheirAcksAreStored(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	r := rig.Start(t, rig.Options{Dirs: disk.Dir})
	ch := open(t, r.URL)
	declare(t, ch, "drained", nil)
	declare(t, ch, "kept", nil)
	for _, queue := range []string{"drained", "kept"} {
		_, _, done := flood(t, r.URL, queue, 50, 256)
		expectDone(t, done)
	}
	r.Alarms.Set("disk", true)
	r.Alarms.Set("memory", true)
	_, alarms, _ := flood(t, r.URL, "drained", 1, 256)
	expectAlarm(t, alarms, amqp.Blocking{Active: true, Reason: "low on disk & memory"})
	consume(t, r.URL, "drained", 50, 256)
	target.Must(t, r.Sync())

	after := open(t, rig.Start(t, rig.Options{Dirs: disk.Crash(rand.New(rand.NewPCG(1, 1))).Dir}).URL)
	if drained, kept := after.Inspect("drained").Messages, after.Inspect("kept").Messages; drained != 0 || kept != 50 {
		t.Fatalf("after a power loss there are %d and %d messages, want 0 and 50", drained, kept)
	}
}

func TestMemoryAlarmClearsWhenMemoryIsGivenBack(t *testing.T) {
	const held, size = 32 << 20, 64 << 10
	r := rig.Start(t, rig.Options{})
	m, hoarder := monitor(t, r, t.TempDir()), open(t, r.URL)
	declare(t, hoarder, "q", nil)
	target.Must(t, hoarder.Tx())
	for id := range held / size {
		target.Must(t, hoarder.Publish("", "q", false, false, message(id, size, amqp.Transient)))
	}
	hoarder.Inspect("q")
	debug.FreeOSMemory()
	debug.FreeOSMemory() // what pools held goes at the second collection
	m.SetMemoryLimit(resources.Limit{Bytes: m.Usage().MemoryUsed - held/2})
	_, alarms, done := flood(t, r.URL, "q", 1, 256)
	expectAlarm(t, alarms, amqp.Blocking{Active: true, Reason: "low on memory"})
	target.Must(t, hoarder.TxCommit())
	expectAlarm(t, alarms, amqp.Blocking{})
	expectDone(t, done)
	hoarder.AwaitDepth("q", held/size+1)
}
