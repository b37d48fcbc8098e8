package api

import (
	"bytes"
	"encoding/base64"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/segment"
)

// These tests need what a caller on a real socket cannot set: its address, the node's state, and the log.

type fixedNode admin.NodeStatus

func (n fixedNode) Status() admin.NodeStatus { return admin.NodeStatus(n) }

type fixture struct {
	t       *testing.T
	broker  *broker.Broker
	handler *Handler
	log     bytes.Buffer
}

const nearby, faraway = "127.0.0.1:1000", "192.0.2.1:1000"

func newFixture(t *testing.T) *fixture {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	f, quiet := &fixture{t: t}, slog.New(slog.DiscardHandler)
	definitions, err := catalog.Open(catalog.Options{Dir: segment.Dir(t.TempDir()), Logger: quiet})
	must(err)
	f.broker, err = broker.Open(broker.Options{
		Catalog: definitions, LoopbackUsers: []string{"guest"}, DefaultQueueType: "quorum", Logger: quiet,
		Store: store.Options{Dir: segment.Dir(t.TempDir()), Scratch: segment.Dir(t.TempDir())},
	})
	must(err)
	log := slog.New(slog.NewTextHandler(&f.log, nil))
	node := fixedNode{Name: "n@h", Listeners: []admin.Listener{{Protocol: "amqp/ssl", CertificateExpires: time.Now().AddDate(0, 0, 10)}}}
	service := admin.New(admin.Options{Broker: f.broker, Node: node, Logger: log})
	t.Cleanup(func() {
		service.Close()
		must(f.broker.Close())
		must(definitions.Close())
	})
	f.handler = New(Options{Admin: service, Logger: log, Routes: []Route{{"POST", "/api/node/stop", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}}})
	return f
}

func (f *fixture) expect(status int, from, login, request, body string) {
	f.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequest(method, "http://localhost/api/"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.RemoteAddr = from
	r.Header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
	f.handler.ServeHTTP(w, r)
	if w.Code != status {
		f.t.Errorf("%s from %s: got %d %s, want %d", request, from, w.Code, w.Body, status)
	}
}

func TestGuestLogsInOnlyFromLoopback(t *testing.T) {
	f := newFixture(t)
	f.expect(401, faraway, "guest:guest", "GET whoami", "")
	f.expect(401, faraway, "", "POST login", `{"username":"guest","password":"guest"}`)
	f.expect(201, nearby, "guest:guest", "PUT users/u", `{"password":"p","tags":"management"}`)
	f.expect(200, faraway, "u:p", "GET whoami", "")
}

func TestAVHostShowsAndExportsTheNodesDefaultQueueType(t *testing.T) {
	f := newFixture(t)
	for _, path := range []string{"/api/vhosts", "/api/definitions", "/api/definitions/%2F"} {
		w := httptest.NewRecorder()
		f.handler.Local().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		if !strings.Contains(w.Body.String(), `"default_queue_type":"quorum"`) {
			t.Errorf("%s: %s", path, w.Body)
		}
	}
}

func TestAddedRoutesAreForAdministrators(t *testing.T) {
	f := newFixture(t)
	f.expect(201, nearby, "guest:guest", "PUT users/u", `{"password":"p","tags":"monitoring,policymaker"}`)
	f.expect(401, nearby, "", "POST node/stop", "")
	f.expect(401, nearby, "u:p", "POST node/stop", "")
	f.expect(200, nearby, "guest:guest", "POST node/stop", "")
}

func TestHealthChecksFail(t *testing.T) {
	f := newFixture(t)
	f.expect(200, nearby, "guest:guest", "GET health/checks/certificate-expiration/1/weeks", "")
	f.expect(503, nearby, "guest:guest", "GET health/checks/certificate-expiration/2/weeks", "")
	f.broker.Alarms.Set("disk", true)
	f.expect(503, nearby, "guest:guest", "GET health/checks/alarms", "")
	f.expect(503, nearby, "guest:guest", "GET aliveness-test/%2F", "")
}

func TestLogsHoldNoSecrets(t *testing.T) {
	f := newFixture(t)
	f.expect(201, nearby, "guest:guest", "PUT users/u", `{"password":"s3cret","tags":""}`)
	f.expect(401, nearby, "u:s3cret-typo", "GET whoami", "")
	f.expect(200, nearby, "guest:guest", "GET auth/hash_password/s3cret", "")
	f.expect(201, nearby, "guest:guest", "PUT parameters/shovel/%2F/s", `{"value":{"src-uri":"amqp://u:s3cret@","src-queue":"q","dest-uri":"amqp://"}}`)
	f.expect(204, nearby, "guest:guest", "POST definitions", `{"users":[{"name":"v","password":"s3cret"}]}`)
	if log := f.log.String(); strings.Contains(log, "s3cret") || !strings.Contains(log, "HTTP access denied") {
		t.Errorf("the log:\n%s", log)
	}
}

func TestPeerIsToldWhatAnOutsiderMaySee(t *testing.T) {
	f := newFixture(t)
	if err := f.broker.Define(catalog.VHost{Name: "a&b"}); err != nil {
		t.Fatal(err)
	}
	// The catalog's guest is an administrator, which this one must not become on the way.
	outsider := &auth.Summary{User: "guest", Roles: []string{"management"}, VHosts: []string{"a&b"}}
	actor, err := f.handler.opts.Admin.Resume(t.Context(), outsider, true)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{"vhosts?columns=name": `[{"name":"a&b"}]`, "users": "Not administrator user"} {
		r, w := httptest.NewRequest(http.MethodGet, "/api/"+path, nil), httptest.NewRecorder()
		r.Header = (&call{actor: actor}).callerHeader()
		f.handler.Peer().ServeHTTP(w, r)
		if !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: got %s, want %s", path, w.Body, want)
		}
	}
}
