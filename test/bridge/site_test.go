// Package bridge tests shovels, federation and migrate between two brokers.
//
// Both are Leverets, unless LEVERET_TEST_URL and LEVERET_TEST_HTTP_URL name a RabbitMQ with the shovel and federation plugins.
// It then takes each role in turn. LEVERET_TEST_KILL and LEVERET_TEST_REVIVE are shell commands that kill it and start it again.
package bridge

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestMain(m *testing.M) { process.Main(m) }

type object = map[string]any

// site is a vhost of a broker.
type site struct {
	t                       *testing.T
	amqpURL, httpURL, vhost string
	// user is who calls the HTTP API, with that as the password too, if not guest.
	user         string
	kill, revive func()
	// RabbitMQ has no process, and no name for ctl.
	process *process.Broker
	name    string
}

func startLeveret(t *testing.T, flags ...string) *site {
	name := "n" + strings.ToLower(rand.Text()[:8])
	flags = append(flags, "--faults", "--data-dir", t.TempDir(), "--node-name", name)
	b := process.Start(t, flags...)
	for flag, port := range b.Ports {
		flags = append(flags, flag, port)
	}
	s := &site{t: t, amqpURL: b.AMQPURL, httpURL: b.HTTPURL, vhost: "/", process: b, name: name}
	s.kill = func() { s.process.Kill() }
	s.revive = func() { s.process = process.Start(t, flags...) }
	return s
}

func useRabbitMQ(t *testing.T) *site {
	run := func(variable string) {
		if os.Getenv(variable) == "" {
			t.Skipf("%s is not set", variable)
		}
		if out, err := exec.Command("sh", "-c", os.Getenv(variable)).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", variable, err, out)
		}
	}
	whole := &site{t: t, amqpURL: os.Getenv(target.URLVariable), httpURL: os.Getenv("LEVERET_TEST_HTTP_URL")}
	whole.kill = func() { run("LEVERET_TEST_KILL") }
	whole.revive = func() {
		run("LEVERET_TEST_REVIVE")
		whole.awaitAPI()
	}
	s := whole.newVHost("bridge/" + rand.Text()[:8])
	t.Cleanup(func() { s.must("DELETE vhosts/$V", nil) })
	return s
}

func (s *site) awaitAPI() {
	target.Eventually(s.t, "the HTTP API", func() bool {
		response, err := http.Get(s.login() + "/api/overview")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

func withRabbitMQ() bool { return os.Getenv(target.URLVariable) != "" }

// eachPair runs a test on a broker that has the link, and another.
func eachPair(t *testing.T, test func(t *testing.T, host, other *site)) {
	if !withRabbitMQ() {
		t.Parallel()
		test(t, startLeveret(t), startLeveret(t))
		return
	}
	t.Run("on Leveret", func(t *testing.T) { test(t, startLeveret(t), useRabbitMQ(t)) })
	t.Run("on RabbitMQ", func(t *testing.T) { test(t, useRabbitMQ(t), startLeveret(t)) })
}

// alone is for what only Leveret does, or what needs no second broker.
func alone(t *testing.T) *site {
	t.Parallel()
	return startLeveret(t)
}

func (s *site) in(vhost string) *site {
	in := *s
	in.vhost = vhost
	return &in
}

func (s *site) newVHost(name string) *site {
	in := s.in(name)
	in.must("PUT vhosts/$V", object{})
	return in
}

// uri is for another broker, and localURI for this one.
func (s *site) uri() string {
	return strings.TrimSuffix(s.amqpURL, "/") + "/" + url.PathEscape(s.vhost)
}

func (s *site) localURI() string { return "amqp:///" + url.PathEscape(s.vhost) }

func (s *site) open() *target.Chan { return target.DialURL(s.t, s.uri(), amqp.Config{}).Open() }

// call takes a method and a path, in which $V is the vhost.
func (s *site) call(login, request string, body any) (status int, answer string) {
	s.t.Helper()
	method, path, _ := strings.Cut(strings.ReplaceAll(request, "$V", url.PathEscape(s.vhost)), " ")
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body)
	}
	r, err := http.NewRequest(method, s.httpURL+"/api/"+path, bytes.NewReader(text))
	target.Must(s.t, err)
	r.Close = true
	r.SetBasicAuth(login, login)
	r.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(r)
	target.Must(s.t, err)
	defer func() { _ = response.Body.Close() }()
	text, err = io.ReadAll(response.Body)
	target.Must(s.t, err)
	return response.StatusCode, string(text)
}

func (s *site) must(request string, body any) string {
	s.t.Helper()
	status, answer := s.call(cmp.Or(s.user, "guest"), request, body)
	if status/100 != 2 {
		s.t.Fatalf("%s: %d %s", request, status, answer)
	}
	return answer
}

func (s *site) list(path string) (rows []object) {
	s.t.Helper()
	target.Must(s.t, json.Unmarshal([]byte(s.must("GET "+path, nil)), &rows))
	return rows
}

// await waits for a list to have so many rows with a value in a field, and returns them.
func (s *site) await(count int, path, field string, value any) (rows []object) {
	s.t.Helper()
	deadline := time.Now().Add(target.Patience)
	for {
		all := s.list(path)
		rows = slices.DeleteFunc(slices.Clone(all), func(row object) bool { return row[field] != value })
		if len(rows) == count {
			return rows
		} else if time.Now().After(deadline) {
			s.t.Fatalf("waiting for %d of %s with %s %v, got %v", count, path, field, value, all)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (s *site) set(component, name string, value any) {
	s.t.Helper()
	s.must("PUT parameters/"+component+"/$V/"+name, object{"value": value})
}

// federate gives the exchange or queue of a name an upstream, and waits for its link.
func (s *site) federate(kind, name string, upstream object) {
	s.t.Helper()
	s.set("federation-upstream", "up", upstream)
	s.must("PUT policies/$V/federate", object{"pattern": "^" + name + "$", "apply-to": kind, "definition": object{"federation-upstream-set": "all"}})
	s.await(1, "federation-links/$V", "status", "running")
}

func (s *site) queue(name string, arguments object) {
	s.t.Helper()
	s.must("PUT queues/$V/"+name, object{"durable": true, "arguments": arguments})
}

// topic declares the exchange x, and the queue q bound to it by a key.
func (s *site) topic(key string) {
	s.must("PUT exchanges/$V/x", object{"type": "topic", "durable": true})
	s.queue("q", object{})
	s.must("POST bindings/$V/e/x/q/q", object{"routing_key": key})
}

func (s *site) ctl(args ...string) (output string, status int) {
	command := s.command(append([]string{"ctl"}, args...)...)
	out, _ := command.CombinedOutput()
	return string(out), command.ProcessState.ExitCode()
}

func (s *site) command(args ...string) *exec.Cmd {
	command := exec.Command(process.Binary(s.t), append(args, "--url", s.login())...)
	command.Env = s.process.Env
	return command
}

func (s *site) login() string {
	user := cmp.Or(s.user, "guest")
	return strings.Replace(s.httpURL, "//", "//"+user+":"+user+"@", 1)
}

// hangingUp returns the address of a server that closes every connection.
func hangingUp(t *testing.T) string {
	listener, port := process.Listen(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			_ = socket.Close()
		}
	}()
	return "127.0.0.1:" + port
}

func expectFields(t *testing.T, what string, got map[string]any, want object) {
	t.Helper()
	for name, value := range want {
		if got[name] != value {
			t.Errorf("%s: %s is %#v, want %#v", what, name, got[name], value)
		}
	}
}

// hops returns the entries of a header that is an array of tables.
func hops(m amqp.Delivery, header string) (entries []amqp.Table) {
	items, _ := m.Headers[header].([]any)
	for _, item := range items {
		entries = append(entries, item.(amqp.Table))
	}
	return entries
}
