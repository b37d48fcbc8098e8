package check_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/check"
	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/node"
	"github.com/leveretmq/leveret/internal/rig"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, dir string) (*rig.Rig, *amqp.Channel) {
	t.Helper()
	r := rig.Start(t, rig.Options{Dirs: rig.In(t, dir), SegmentSize: 16 << 10})
	conn, err := amqp.Dial(r.URL)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return r, ch
}

func send(ch *amqp.Channel, queue, body string) error {
	confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
	if err == nil && !confirm.Wait() {
		err = errors.New("nacked")
	}
	return err
}

func drain(t *testing.T, ch *amqp.Channel, queue string) (bodies []string) {
	t.Helper()
	for {
		d, ok, err := ch.Get(queue, true)
		must(t, err)
		if !ok {
			return bodies
		}
		bodies = append(bodies, string(d.Body))
	}
}

// written returns a data directory with three messages in "orders".
func written(t *testing.T) string {
	dir := t.TempDir()
	r, ch := start(t, dir)
	_, err := ch.QueueDeclare("orders", true, false, false, false, nil)
	must(t, errors.Join(err, send(ch, "orders", "first"), send(ch, "orders", "second"), send(ch, "orders", "third"), r.Stop()))
	return dir
}

func files(t *testing.T, dir string) map[string]string {
	paths, err := filepath.Glob(filepath.Join(dir, "*", "*"))
	must(t, err)
	contents := map[string]string{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		contents[path] = string(content)
	}
	return contents
}

// corrupt flips a bit of a text in the files that match a pattern.
func corrupt(t *testing.T, dir, pattern, text string) {
	for path, content := range files(t, dir) {
		if chosen, _ := filepath.Match(pattern, filepath.Base(path)); chosen && strings.Contains(content, text) {
			data := []byte(content)
			data[strings.Index(content, text)] ^= 1
			must(t, os.WriteFile(path, data, 0o600))
		}
	}
}

func expect(t *testing.T, dir string, repair bool, wantErr error, want ...string) {
	t.Helper()
	var output bytes.Buffer
	before, command := files(t, dir), check.Command()
	command.SetArgs([]string{"--data-dir", dir, fmt.Sprint("--repair=", repair)})
	command.SetOut(&output)
	command.SetErr(&output)
	if err := command.Execute(); !errors.Is(err, wantErr) {
		t.Fatalf("got error %v, want %v\n%s", err, wantErr, &output)
	}
	for _, text := range want {
		if !strings.Contains(output.String(), text) {
			t.Fatalf("no %q in:\n%s", text, &output)
		}
	}
	if (!repair || wantErr != nil) && !maps.Equal(before, files(t, dir)) {
		t.Fatal("files were changed")
	}
}

func expectOrders(t *testing.T, dir, want string) {
	t.Helper()
	_, ch := start(t, dir)
	if got := strings.Join(drain(t, ch, "orders"), " "); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestSoundDirectory(t *testing.T) {
	expect(t, written(t), false, nil, "100%", "1 queues", "3 messages sound, 0 lost", "No damage.")
}

func TestDamagedMessageIsNamedAndRepaired(t *testing.T) {
	dir := written(t)
	corrupt(t, dir, "*.seg", "second")
	lost := []string{`queue "orders" in vhost "/": 1 lost: `, ".seg is damaged at offset ", "2 messages sound, 1 lost"}
	expect(t, dir, false, check.ErrDamaged, lost...)
	expect(t, dir, true, nil, append(lost, "Repaired.")...)
	expect(t, dir, false, nil, "2 messages sound, 0 lost")
	if kept, _ := filepath.Glob(filepath.Join(dir, "messages", "*.damaged")); len(kept) != 1 {
		t.Fatalf("the damaged files kept are %v", kept)
	}
	expectOrders(t, dir, "first third")
}

func TestOneDamagedCatalogLosesNothing(t *testing.T) {
	dir := written(t)
	corrupt(t, dir, "catalog.a", "orders")
	expect(t, dir, false, check.ErrDamaged, "definitions: catalog.a is damaged", "3 messages sound")
	expect(t, dir, true, nil, "Repaired.")
	expect(t, dir, false, nil)
	expectOrders(t, dir, "first second third")
}

func TestLostDefinitionsCostNoMessages(t *testing.T) {
	dir := written(t)
	corrupt(t, dir, "catalog.?", "orders")
	expect(t, dir, false, check.ErrDamaged, "catalog.b is damaged", "the messages were not read")
	expect(t, dir, true, nil, "definitions: lost the changes", "copy the directory first")
	if !strings.Contains(fmt.Sprint(files(t, dir)), "second") {
		t.Fatal("the repair dropped the messages")
	}

	dir = written(t)
	must(t, errors.Join(os.Remove(filepath.Join(dir, "catalog", "catalog.a")), os.Remove(filepath.Join(dir, "catalog", "catalog.b"))))
	expect(t, dir, false, check.ErrDamaged, "stored messages and no definitions")
	expect(t, dir, true, broker.ErrCatalogLost)
}

func TestRunningNodeIsLeftAlone(t *testing.T) {
	settings := config.Default()
	settings.DataDir, settings.FreePorts = t.TempDir(), true
	n, err := node.Start(node.Options{Config: settings, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	command := check.Command()
	command.SetArgs([]string{"--data-dir", settings.DataDir, "--repair"})
	command.SilenceErrors = true
	err = command.Execute()
	must(t, n.Stop())
	if err == nil || !strings.Contains(err.Error(), "is in use") {
		t.Fatalf("got %v", err)
	}
	expect(t, settings.DataDir, false, nil, "No damage.")
}

func TestWrongDirectoryIsNotCreated(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "typo")
	expect(t, dir, true, os.ErrNotExist, "is not a data directory")
	if _, err := os.Stat(dir); err == nil {
		t.Fatal("the directory was made")
	}
}

// Each message goes to a queue that is declared just for it, which a catalog copied too early would lack.
func TestBackupUnderLoadRestores(t *testing.T) {
	r, ch := start(t, t.TempDir())
	var confirmed atomic.Int64
	var stop atomic.Bool
	var publisher sync.WaitGroup
	started := make(chan struct{})
	publisher.Go(func() {
		for i := 0; !stop.Load(); i++ {
			queue := fmt.Sprint("q", i)
			_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
			if err = errors.Join(err, send(ch, queue, strings.Repeat(queue, 500))); err != nil {
				t.Error(err)
			}
			if confirmed.Add(1) == 30 {
				close(started)
			}
		}
	})
	<-started
	backup, owed := filepath.Join(t.TempDir(), "backup"), confirmed.Load()
	err := r.BackupTo(backup)
	stop.Store(true)
	publisher.Wait()
	must(t, err)
	if r.BackupTo(backup) == nil {
		t.Fatal("a backup was written over another")
	}
	expect(t, backup, false, nil, "No damage.")
	_, restored := start(t, backup)
	for i := range owed {
		queue := fmt.Sprint("q", i)
		if got := drain(t, restored, queue); len(got) != 1 || got[0] != strings.Repeat(queue, 500) {
			t.Fatalf("%s has %d messages, or the wrong one", queue, len(got))
		}
	}
}
