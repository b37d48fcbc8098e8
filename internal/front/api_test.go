package front_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/api"
	"github.com/leveretmq/leveret/internal/catalog"
)

// The HTTP API is no Conn, but must take the same users as the protocols do.

type namedNode struct{}

func (namedNode) Status() admin.NodeStatus { return admin.NodeStatus{Name: "n@h"} }

func (f *fixture) api() *api.Handler {
	service := admin.New(admin.Options{Broker: f.Broker, Node: namedNode{}, Logger: f.log})
	f.t.Cleanup(service.Close)
	must(f.t, f.Define(catalog.VHost{Name: "other"}))
	return api.New(api.Options{Admin: service, Logger: f.log})
}

func call(h http.Handler, header http.Header, request, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequest(method, "/api/"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header = header
	h.ServeHTTP(w, r)
	return w
}

func basic(user, password string) http.Header {
	r := http.Request{Header: http.Header{}}
	r.SetBasicAuth(user, password)
	return r.Header
}

func TestOutsiderUsesTheAPI(t *testing.T) {
	h := start(t).api()
	const get = `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto"}`
	publish := func(key string) string {
		return `{"properties":{},"routing_key":"` + key + `","payload":"","payload_encoding":"string"}`
	}
	for _, tc := range []struct{ password, request, body, want string }{
		{"wrong", "GET whoami", "", "not_authori"},
		{ordinary, "GET whoami", "", `{"name":"olga","tags":["management"],"is_internal_user":false}`},
		{ordinary, "GET vhosts?columns=name", "", `[{"name":"/"}]`},
		{ordinary, "GET users", "", "Not administrator user"},
		{ordinary, "POST queues/%2F/mine/get", get, "[]"},
		{ordinary, "POST queues/%2F/theirs/get", get, "refused for user 'olga'"},
		{ordinary, "POST exchanges/%2F/amq.topic/publish", publish("mine"), `{"routed":false}`},
		{ordinary, "POST exchanges/%2F/amq.topic/publish", publish("theirs"), "refused for user 'olga'"},
		// The creator of a vhost is given permissions there only if the catalog has that user.
		{administers, "PUT vhosts/new", "", ""},
		{administers, "GET vhosts/new/permissions", "", "[]"},
	} {
		expectText(t, call(h, basic("olga", tc.password), tc.request, tc.body).Body, tc.want)
	}
}

func TestOutsidersSessionEndsWithItsCredentials(t *testing.T) {
	h := start(t).api()
	header := http.Header{"X-Requested-With": {"leveret"}}
	login := call(h, header, "POST login", `{"username":"olga","password":"`+expiresSoon+`"}`)
	cookie, _, _ := strings.Cut(login.Header().Get("Set-Cookie"), ";")
	header.Set("Cookie", cookie)
	expectText(t, call(h, header, "GET whoami", "").Body, `"name":"olga"`)
	eventually(t, "the session's end", func() bool { return call(h, header, "GET whoami", "").Code == http.StatusUnauthorized })
}
