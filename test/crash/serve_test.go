package crash_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

// expectRefusal checks that the broker gives up with a message that names subject.
func expectRefusal(t *testing.T, broker *process.Broker, subject, reason string) {
	t.Helper()
	code, log := broker.Wait(), broker.Log()
	if code <= 0 || broker.WasReady() || strings.Contains(log, "panic") {
		t.Errorf("exit status %d, want an orderly failure before it is ready", code)
	}
	if !strings.Contains(log, subject) || !regexp.MustCompile(reason).MatchString(log) {
		t.Errorf("the log does not name %s and match %q", subject, reason)
	}
}

func TestDataDirectoryServesOneProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := process.Start(t, "--data-dir", dir)
	ch := first.Open()
	declareQueue(t, ch, "q")
	store(ch, "", "q", "persistent")
	ch.Fill("q", "transient")

	expectRefusal(t, process.Launch(t, "--data-dir", dir), dir, "in use|locked|another")

	target.ExpectBodies(t, target.ReceiveN(t, ch.Subscribe("q", false, nil), 2), "persistent", "transient")
	first.Kill()
	target.ExpectBodies(t, process.Start(t, "--data-dir", dir).Open().Drain("q"), "persistent")
}

func TestTakenPortIsAClearError(t *testing.T) {
	t.Parallel()
	listener, port := process.Listen(t)
	defer func() { _ = listener.Close() }()
	for _, flag := range process.PortFlags {
		expectRefusal(t, process.Launch(t, "--data-dir", t.TempDir(), flag, port), port, "in use|taken")
	}
}

func TestCleanStopRemembersWhatWasDelivered(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	broker := process.Start(t, "--data-dir", dir)
	ch := broker.Open()
	declareQueue(t, ch, "q")
	store(ch, "", "q", "held", "acked", "requeued", "undelivered")
	ch.Take("q", false)
	target.Must(t, ch.Take("q", false).Ack(false))
	target.Must(t, ch.Take("q", false).Reject(true))
	ch.AwaitDepth("q", 2)

	broker.Stop()
	ch.Conn.ExpectClose(320, "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'")

	// An idle run in between must not blur the marks.
	process.Start(t, "--data-dir", dir).Stop()
	got := process.Start(t, "--data-dir", dir).Open().Drain("q")
	target.ExpectBodies(t, got, "held", "requeued", "undelivered")
	for _, msg := range got {
		if want := string(msg.Body) != "undelivered"; msg.Redelivered != want {
			t.Errorf("message %q has redelivered %v, want %v", msg.Body, msg.Redelivered, want)
		}
	}
}

func TestEphemeralLeavesNothing(t *testing.T) {
	t.Parallel()
	broker := process.Start(t, "--ephemeral")
	ch := broker.Open()
	declareQueue(t, ch, "q")
	store(ch, "", "q", "a", "b")
	target.ExpectBodies(t, target.ReceiveN(t, ch.Subscribe("q", false, nil), 2), "a", "b")
	broker.Stop()
	if left, err := os.ReadDir(broker.Home); err != nil || len(left) > 0 {
		t.Errorf("left %v behind (%v)", left, err)
	}
	expectNoQueue(process.Start(t, "--ephemeral"), "q")
}

func TestNoSyncSaysSoAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	warns := func(b *process.Broker) bool { return strings.Contains(b.Log(), "no-sync") }
	broker := process.Start(t, "--data-dir", dir, "--no-sync")
	if !warns(broker) {
		t.Error("the log does not mention no-sync")
	}
	ch := broker.Open()
	declareQueue(t, ch, "q")
	store(ch, "", "q", "in the page cache")
	broker.Kill()

	broker = process.Start(t, "--data-dir", dir)
	if warns(broker) {
		t.Error("the log mentions no-sync without the flag")
	}
	target.ExpectBodies(t, broker.Open().Drain("q"), "in the page cache")
}
