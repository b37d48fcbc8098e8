package bridge

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

// inner is a shovel from the queue a to the queue b of the vhost "/", with more keys.
func inner(more object) object {
	value := object{"src-uri": "amqp://", "src-queue": "a", "dest-uri": "amqp://", "dest-queue": "b"}
	maps.Copy(value, more)
	maps.DeleteFunc(value, func(_ string, v any) bool { return v == nil })
	return value
}

func TestShovelRewritesAsItIsTold(t *testing.T) {
	eachPair(t, func(t *testing.T, host, other *site) {
		host.topic("new")
		host.set("shovel", "s", object{
			"src-uri": other.uri(), "src-exchange": "amq.topic", "src-exchange-key": "old.*",
			"dest-uri": host.localURI(), "dest-exchange": "x", "dest-exchange-key": "new",
			"dest-add-forward-headers": true, "dest-add-timestamp-header": true, "dest-publish-properties": object{"app_id": "set", "delivery_mode": 2},
		})
		bare := strings.Replace(other.uri(), "guest:guest@", "", 1)
		expectFields(t, "status", host.await(1, "shovels/$V", "state", "running")[0], object{
			"name": "s", "type": "dynamic", "src_uri": bare, "src_protocol": "amqp091", "src_exchange": "amq.topic", "src_exchange_key": "old.*",
			"dest_uri": host.localURI(), "dest_exchange": "x", "dest_exchange_key": "new", "remaining": "unlimited",
		})
		body, there := bytes.Repeat([]byte("0123456789"), 100_000), other.open()
		there.Send("amq.topic", "unwanted", amqp.Publishing{})
		there.Send("amq.topic", "old.a", amqp.Publishing{AppId: "own", Type: "kept", Body: body})
		m := host.open().Take("q", true)
		if _, stamped := m.Headers["x-shovelled-timestamp"].(int64); !stamped || m.AppId != "set" || m.Type != "kept" || m.DeliveryMode != 2 || !bytes.Equal(m.Body, body) {
			t.Errorf("got %d bytes with %q, %q, mode %d and %v", len(m.Body), m.AppId, m.Type, m.DeliveryMode, m.Headers)
		}
		expectFields(t, "x-shovelled", hops(m, "x-shovelled")[0], object{
			"shovel-type": "dynamic", "shovel-name": "s", "shovel-vhost": host.vhost, "src-uri": bare, "dest-uri": host.localURI(),
			"src-exchange": "amq.topic", "src-exchange-key": "old.*", "dest-exchange": "x", "dest-exchange-key": "new",
		})
	})
}

func TestShovelDeletesItself(t *testing.T) {
	eachPair(t, func(t *testing.T, host, other *site) {
		other.queue("a", object{})
		there, here := other.open(), host.open()
		there.Fill("a", "1", "2", "3", "4", "5")
		for _, step := range []struct {
			after any
			want  []string
		}{{2, []string{"1", "2"}}, {2, []string{"3", "4"}}, {0, nil}, {"queue-length", []string{"5"}}, {"queue-length", nil}} {
			host.set("shovel", "s", inner(object{"src-uri": other.uri(), "dest-uri": host.localURI(), "src-delete-after": step.after}))
			host.await(0, "parameters/shovel/$V", "name", "s")
			host.await(0, "shovels/$V", "name", "s")
			target.ExpectBodies(t, here.Drain("b"), step.want...)
		}
		there.AwaitDepth("a", 0)
	})
}

func TestShovelKeepsPropertiesToTheByte(t *testing.T) {
	s := alone(t)
	s.set("shovel", "s", inner(object{"src-uri": s.uri()}))
	s.await(1, "shovels", "state", "running")
	// An empty content type, headers out of order, priority 0 and a cluster id.
	properties := rawamqp.Encode(uint16(0xa804), "", rawamqp.Table(rawamqp.Field("z", 'u', uint16(7)), rawamqp.Field("a", 'V')), uint8(0), "cluster")
	raw := rawamqp.Connect(t, s.amqpURL).Handshake(rawamqp.Usual)
	raw.Send(rawamqp.Publish(1, "", "a", rawamqp.None), rawamqp.Header(1, 0, properties))
	s.open().AwaitDepth("b", 1)
	raw.Call(rawamqp.Get(1, "b"), 1, rawamqp.BasicGetOk)
	if got, _ := raw.ReadContent(); !bytes.Equal(got, properties) {
		t.Errorf("got %x, want %x", got, properties)
	}
}

func TestShovelWaitsForAFullTarget(t *testing.T) {
	s := alone(t)
	s.queue("a", object{"x-queue-type": "quorum", "x-delivery-limit": 0})
	s.set("shovel", "s", inner(object{"dest-queue-args": object{"x-max-length": 2, "x-overflow": "reject-publish"}}))
	ch := s.open()
	ch.Fill("a", "1", "2", "3", "4", "5")
	s.await(1, "shovels", "state", "blocked")
	got := target.Bodies(target.ReceiveN(t, ch.Subscribe("b", true, nil), 5))
	slices.Sort(got)
	if strings.Join(got, "") != "12345" {
		t.Errorf("got %q", got)
	}
	s.await(1, "shovels", "forwarded", 5.0)
	s.await(2, "queues", "messages", 0.0)
}

func TestShovelAcksOnlyWhatItsModeAllows(t *testing.T) {
	s := alone(t)
	for mode, kept := range map[string]float64{"on-confirm": 1, "on-publish": 0, "no-ack": 0} {
		s.set("shovel", mode, inner(object{"src-queue": mode, "ack-mode": mode}))
		s.await(1, "shovels", "state", "running")
		s.must("PUT faults/f", object{"kind": "nack", "vhost": "/", "queue": "b"})
		s.open().Fill(mode, "1")
		target.Eventually(t, "a refusal", func() bool { return s.list("faults")[0]["hits"] != 0.0 })
		s.must("DELETE shovels/vhost/$V/"+mode, nil)
		s.await(0, "connections", "user_provided_name", "Shovel "+mode)
		if got := s.await(1, "queues", "name", mode)[0]["messages"]; got != kept {
			t.Errorf("%s left %v messages, want %v", mode, got, kept)
		}
	}
}

func TestShovelDeclaresADeletedTargetAgain(t *testing.T) {
	s := alone(t)
	s.set("shovel", "s", inner(nil))
	s.await(1, "shovels", "state", "running")
	s.must("DELETE queues/$V/b", nil)
	ch := s.open()
	ch.Fill("a", "1")
	s.await(1, "queues", "name", "b")
	target.ExpectBodies(t, []amqp.Delivery{ch.Take("b", true)}, "1")
}

func TestShovelSaysWhyItIsDownAndNoPassword(t *testing.T) {
	s := alone(t)
	s.must("PUT users/reader", object{"password": "s3cret", "tags": ""})
	s.must("PUT permissions/$V/reader", object{"configure": "", "write": "", "read": ".*"})
	dead := "amqp://u:s3cret@" + hangingUp(t) + "?password=s3cret"
	cases := map[string]object{
		"connection.start":     {"src-uri": dead},
		"403 ACCESS_REFUSED":   {"src-uri": strings.Replace(s.uri(), ":guest", ":s3cret", 1)},
		"Login was refused":    {"src-uri": "amqp://guest:s3cret@"},
		"for user 'reader'":    {"dest-uri": "amqp://reader:s3cret@", "dest-queue": "forbidden"},
		"no queue 'absent'":    {"src-queue": "absent", "src-predeclared": true},
		"no exchange 'absent'": {"dest-queue": nil, "dest-exchange": "absent"},
		"no AMQP 1.0":          {"src-protocol": "amqp10", "src-queue": nil, "src-address": "a"},
	}
	for reason, more := range cases {
		s.must("POST definitions/$V", object{"parameters": []object{{"component": "shovel", "name": fmt.Sprintf("%x", reason), "value": inner(more)}}})
	}
	s.set("shovel", "spare", inner(object{"src-uri": []string{dead, s.uri()}}))
	s.await(1, "shovels", "state", "running")
	s.await(len(cases), "shovels", "state", "terminated")
	for reason := range cases {
		if got := s.await(1, "shovels", "name", fmt.Sprintf("%x", reason))[0]["reason"].(string); !strings.Contains(got, reason) {
			t.Errorf("got %q, want %q", got, reason)
		}
	}
	listing, _ := s.ctl("shovel_status")
	echo, _ := s.ctl("set_parameter", "federation-upstream", "u", `{"uri":"amqp://u:a@s3cret@?password=s3cret"}`)
	if all := listing + echo + s.must("GET shovels", nil) + s.must("GET connections", nil) + s.process.Log(); strings.Contains(all, "s3cret") || !strings.Contains(listing, "no queue 'absent'") {
		t.Errorf("a password shows, or a reason does not:\n%s", all)
	}
}

func TestShovelFollowsCtl(t *testing.T) {
	s := alone(t)
	s.set("shovel", "s", inner(object{"reconnect-delay": 0, "dest-predeclared": true}))
	s.await(1, "shovels", "state", "terminated")
	s.queue("b", object{})
	expect := func(want int, args ...string) {
		t.Helper()
		if out, status := s.ctl(args...); status != want {
			t.Fatalf("%v: status %d, want %d\n%s", args, status, want, out)
		}
	}
	expect(0, "restart_shovel", "s")
	s.await(1, "shovels", "state", "running")
	node := s.list("nodes")[0]["name"].(string)
	for _, step := range []struct {
		args    string
		running int
	}{{"plugins disable rabbitmq_shovel", 0}, {"plugins enable rabbitmq_shovel", 1}, {"stop_app", -1}, {"start_app", 1}} {
		command := s.command("ctl")
		command.Args = append(append(command.Args[:2], strings.Fields(step.args)...), "-n", node)
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", step.args, err, out)
		} else if step.running >= 0 {
			s.await(step.running, "shovels", "state", "running")
		}
	}
	expect(0, "delete_shovel", "s")
	s.await(0, "connections", "user_provided_name", "Shovel s")
	expect(69, "delete_shovel", "s")
	expect(69, "restart_shovel", "s")
}

func TestAnInternalShovelIsProtected(t *testing.T) {
	eachPair(t, func(t *testing.T, host, _ *site) {
		host.set("shovel", "s", inner(object{"src-uri": host.localURI(), "dest-uri": host.localURI(), "internal": true}))
		host.await(1, "shovels/$V", "state", "running")
		if status, answer := host.call("guest", "DELETE shovels/vhost/$V/s", nil); status != 405 {
			t.Fatalf("got %d %s", status, answer)
		}
		if host.process == nil {
			return
		}
		if out, status := host.ctl("delete_shovel", "s"); status == 0 || !strings.Contains(out, "protected") {
			t.Errorf("got status %d: %s", status, out)
		}
		host.ctl("delete_shovel", "--force", "s")
		host.await(0, "parameters/shovel/$V", "name", "s")
	})
}

func TestParametersAreChecked(t *testing.T) {
	s := alone(t)
	s.newVHost("away")
	s.must("PUT users/maker", object{"password": "maker", "tags": "policymaker"})
	s.must("PUT permissions/$V/maker", object{"configure": "", "write": "", "read": ""})
	for _, c := range []struct {
		login, request string
		body           object
		want           string
	}{
		{"guest", "PUT parameters/shovel/$V/s", object{"value": inner(object{"src-qeueu": "a"})}, "src-qeueu"},
		{"guest", "PUT parameters/shovel/$V/s", object{"value": inner(object{"src-protocol": "amqp10", "src-queue": nil, "src-address": "a"})}, "no AMQP 1.0"},
		{"guest", "POST definitions/$V", object{"parameters": []object{{"component": "shovel", "name": "s", "value": inner(object{"dest-uri": nil})}}}, "dest-uri"},
		{"maker", "PUT parameters/shovel/$V/s", object{"value": inner(object{"src-uri": "amqp:///away"})}, "may not connect"},
		{"maker", "PUT parameters/shovel/$V/s", object{"value": inner(object{"src-protocol": "local", "src-uri": s.in("away").uri()})}, "may not connect"},
		{"maker", "PUT parameters/federation-upstream/$V/u", object{"value": object{"uri": "amqp:///away"}}, "may not connect"},
		{"guest", "PUT policies/$V/p", object{"pattern": "", "definition": object{"federation-upstream": "a", "federation-upstream-set": "b"}}, "together"},
		{"guest", "PUT policies/$V/p", object{"pattern": "", "definition": object{"federation-upstream-pattern": "("}}, "not a valid"},
	} {
		if status, answer := s.call(c.login, c.request, c.body); status != 400 || !strings.Contains(answer, c.want) {
			t.Errorf("%s %v: got %d %s, want %q", c.request, c.body, status, answer, c.want)
		}
	}
	if left := s.list("parameters"); len(left) > 0 {
		t.Errorf("stored %v", left)
	}
}

func TestAListOfPluginsCanKeepLinksDown(t *testing.T) {
	definitions := filepath.Join(t.TempDir(), "definitions.json")
	s := alone(t)
	s.set("shovel", "s", inner(nil))
	s.federate("exchanges", "amq.topic", object{"uri": s.newVHost("up").localURI()})
	target.Must(t, os.WriteFile(definitions, []byte(s.must("GET definitions", nil)), 0o600))

	port := process.FreePorts(t)["--http-port"]
	trial := exec.Command(process.Binary(t), "serve", "--ephemeral", "--free-ports", "--http-port", port, "--node-name", "trial", "--load-definitions", definitions)
	trial.Env = append(s.process.Env, "RABBITMQ_ENABLED_PLUGINS=rabbitmq_federation_management")
	target.Must(t, trial.Start())
	t.Cleanup(func() { _, _ = trial.Process.Kill(), trial.Wait() })
	there := &site{t: t, httpURL: "http://127.0.0.1:" + port, vhost: "/"}
	there.awaitAPI()
	there.await(1, "federation-links", "status", "running")
	if status, answer := there.call("guest", "PUT parameters/shovel/$V/t", object{"value": inner(nil)}); status != 400 || len(there.list("shovels")) > 0 {
		t.Errorf("a shovel runs, or another got %d %s", status, answer)
	}
}
