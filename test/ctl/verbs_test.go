package ctl_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	const name = "a\tb\nc\x1b[2J \"订单\"/%2F?#"
	const shown = `a\tb\nc\x1b[2J "订单"/%2F?#`
	broker, sh := start(t)
	sh.env = append(sh.env, "NAME="+name)
	sh.prints(`rabbitmqctl add_vhost "$NAME"`, `Adding vhost "`+shown+"\" ...\n")
	sh.ok(`rabbitmqctl set_permissions -p "$NAME" guest '.*' '.*' '.*'`)
	ch := target.DialURL(t, broker.AMQPURL, amqp.Config{Vhost: name}).Open()
	keep(t, ch, "q\t1", amqp.Table{"note": name}, name)

	sh.prints(`rabbitmqctl -s list_queues -p "$NAME"`, "q\\t1\t1\n")
	sh.prints(`rabbitmqctl -s list_connections vhost user`, shown+"\tguest\n")
	sh.prints(`rabbitmqctl -s browse_queue -p "$NAME" "$(printf 'q\t1')" payload`, shown+"\n")
	sh.prints(`rabbitmqctl -s list_connections vhost --formatter pretty_table`,
		"┌"+strings.Repeat("─", 29)+"┐\n│ "+shown+" │\n└"+strings.Repeat("─", 29)+"┘\n")
	var rows []struct{ VHost string }
	target.Must(t, json.Unmarshal([]byte(sh.ok("rabbitmqctl list_connections vhost --formatter json")), &rows))
	if len(rows) != 1 || rows[0].VHost != name {
		t.Errorf("got %q", rows)
	}
	sh.fails(`rabbitmqctl purge_queue "$NAME"`, 65, shown)
	sh.fails(`rabbitmqctl delete_queue ""`, 65, "empty")
	if text := sh.fails(`rabbitmqctl add_user ann --hunter2`, 64, "put -- before"); strings.Contains(text, "hunter2") {
		t.Errorf("the password is in %q", text)
	}
	sh.ok(`rabbitmqctl add_user ann -- --hunter2 && printf -- '--hunter2\r\n' | rabbitmqctl authenticate_user ann && rabbitmqctl delete_vhost "$NAME"`)
}

func TestMessageVerbs(t *testing.T) {
	t.Parallel()
	broker, sh := start(t)
	ch := broker.Open()
	keep(t, ch, "dead", nil)
	keep(t, ch, "aside", nil)
	keep(t, ch, "work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}, "a", "b", "c", "d")
	for range 4 {
		target.Must(t, ch.Take("work", false).Reject(false))
	}
	ch.AwaitDepth("dead", 4)

	ids := strings.Fields(sh.ok("leveret ctl -s browse_queue dead id --all"))
	sh.prints("leveret ctl -q browse_queue dead payload --count 2 --after "+ids[0], "payload\nb\nc\n")
	sh.ok("leveret ctl delete_message dead " + ids[1])
	sh.fails("leveret ctl delete_message dead "+ids[1], 65, "no ready message")
	sh.fails("leveret ctl move_messages dead aside", 64, "which messages")
	sh.prints("leveret ctl -q move_messages dead aside "+ids[2], "Moved 1 messages\n")
	sh.prints("leveret ctl -q move_messages dead aside "+ids[2], "Moved 0 messages, and skipped 1, which stay where they were\n")
	sh.ok("leveret ctl pause_queue work")
	sh.prints("leveret ctl -q replay_messages dead --all", "Replayed 2 messages\n")
	deliveries := ch.Subscribe("work", true, nil)
	sh.prints("leveret ctl -s list_queues name messages state", "aside\t1\trunning\ndead\t0\trunning\nwork\t2\tpaused\n")
	sh.ok("leveret ctl resume_queue work")
	target.ExpectBodies(t, target.ReceiveN(t, deliveries, 2), "a", "d")

	sh.ok("leveret ctl backup copy")
	sh.fails("leveret ctl backup copy", 69, "copy")
	target.ExpectBodies(t, process.Start(t, "--data-dir", filepath.Join(sh.dir, "copy")).Open().Drain("aside"), "c")
}

func TestWatermarksBlockPublishers(t *testing.T) {
	t.Parallel()
	broker, sh := start(t)
	ch := broker.Open()
	blocked := ch.Conn.NotifyBlocked(make(chan amqp.Blocking, 4))
	for _, tc := range []struct{ raise, clear, alarm string }{
		{"set_vm_memory_high_watermark 0", "set_vm_memory_high_watermark 1", "Memory alarm"},
		{"set_disk_free_limit 1000TB", "set_disk_free_limit mem_relative 0.00001", "disk space alarm"},
	} {
		sh.ok("rabbitmqctl " + tc.raise)
		target.Must(t, ch.Publish("", "nowhere", false, false, amqp.Publishing{}))
		if !target.Receive(t, blocked).Active {
			t.Error("not blocked")
		}
		sh.fails("rabbitmq-diagnostics check_alarms", 69, tc.alarm)
		sh.ok("rabbitmqctl " + tc.clear)
		if target.Receive(t, blocked).Active {
			t.Error("still blocked")
		}
	}
}

func TestRemoteNode(t *testing.T) {
	t.Parallel()
	broker, local := start(t)
	local.ok("rabbitmqctl add_user watcher secret && rabbitmqctl set_user_tags watcher monitoring")
	as := func(login string) string { return strings.Replace(broker.HTTPURL, "//", "//"+login+"@", 1) }
	sh := newShell(t, append(process.Environment(t, t.TempDir()), "LEVERET_URL="+as("guest:guest")))

	sh.prints("rabbitmqctl -q add_vhost far && rabbitmqctl -s list_vhosts", "/\nfar\n")
	mustContain(t, sh.ok("rabbitmqctl status"), "Virtual host count: 2")
	sh.fails("rabbitmqctl stop", 64, "own machine")
	sh.fails("rabbitmqctl --url "+as("watcher:secret")+" add_vhost more", 77, "administrator")
	sh.fails("rabbitmqctl --url "+as("watcher:secret")+" status", 77, "administrator")
	if text := sh.fails("rabbitmqctl -n "+as("guest:hunter2")+" list_users", 77, "Login failed"); strings.Contains(text, "hunter2") {
		t.Errorf("the password is in %q", text)
	}
}
