package ctl

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/control"
)

var errUnreachable = errors.New("cannot reach it")

// client is the way to one node.
type client struct {
	name      string
	local     bool
	root      string // the URL up to /api, without the login
	login     *url.Userinfo
	transport *http.Transport
}

func newClient(o *options) (*client, error) {
	address := o.url
	if strings.Contains(o.nodeName, "://") {
		address = o.nodeName
	} else if address == "" && o.nodeName == "" {
		address = os.Getenv("LEVERET_URL")
	}
	if address == "" {
		name := config.FullName(cmp.Or(o.nodeName, os.Getenv("LEVERET_NODE_NAME"), o.variable("RABBITMQ_NODENAME")), o.longNames)
		return &client{name: name, local: true, root: "http://localhost", transport: control.Transport(name)}, nil
	}
	u, err := url.Parse(address) // its error would repeat the password
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, usageError("the URL must look like http://user:password@host:15672, with special characters percent-encoded.")
	}
	secure, err := clientTLS(o)
	root := u.Scheme + "://" + u.Host + strings.TrimSuffix(strings.TrimSuffix(u.EscapedPath(), "/"), "/api")
	return &client{name: u.Host, root: root, login: u.User, transport: &http.Transport{TLSClientConfig: secure}}, err
}

func clientTLS(o *options) (*tls.Config, error) {
	secure := &tls.Config{}
	if o.caFile != "" {
		authorities, err := os.ReadFile(o.caFile)
		secure.RootCAs = x509.NewCertPool()
		if err != nil || !secure.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, badArgument("cannot read PEM certificates from %s", o.caFile)
		}
	}
	if o.certFile != "" {
		pair, err := tls.LoadX509KeyPair(o.certFile, cmp.Or(o.keyFile, o.certFile))
		if err != nil {
			return nil, badArgument("cannot use the client certificate: %v", err)
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	return secure, nil
}

// object is a JSON object whose numbers are json.Number.
type object = map[string]any

// request is a call of the API.
type request struct {
	method string
	// path has the segments after /api, unescaped.
	path   []string
	query  url.Values
	header http.Header
	// body is sent as it is if it is a []byte, and else as JSON.
	body any
	// into, if set, receives the answer.
	into any
	// stream, if set, reads an answer that comes in parts.
	stream func(*json.Decoder) error
}

// do returns the headers of a successful answer.
func (c *call) do(r request) (http.Header, error) {
	outgoing, err := c.build(r)
	if err != nil {
		return nil, err
	}
	response, err := c.node.transport.RoundTrip(outgoing)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreachable, cmp.Or(c.ctx.Err(), err))
	}
	defer func() { _ = response.Body.Close() }()
	decoder := json.NewDecoder(response.Body)
	decoder.UseNumber()
	if response.StatusCode >= http.StatusMultipleChoices {
		refused := &refusal{code: response.StatusCode, Reason: response.Status}
		_ = decoder.Decode(refused) // a proxy's error page leaves the status as the reason
		return nil, refused
	}
	if r.stream != nil {
		return response.Header, r.stream(decoder)
	}
	if r.into != nil {
		if err := decoder.Decode(r.into); err != nil {
			return nil, fmt.Errorf("cannot read the node's answer: %w", cmp.Or(c.ctx.Err(), err))
		}
	}
	return response.Header, nil
}

func (c *call) build(r request) (*http.Request, error) {
	if slices.Contains(r.path, "") { // it would name the whole collection
		return nil, badArgument("a name cannot be empty")
	}
	address := c.node.root + "/api"
	for _, segment := range r.path {
		address += "/" + url.PathEscape(segment)
	}
	var body io.Reader
	if raw, ok := r.body.([]byte); ok {
		body = bytes.NewReader(raw)
	} else if r.body != nil {
		body = strings.NewReader(toJSON(r.body))
	}
	outgoing, err := http.NewRequestWithContext(c.ctx, r.method, address, body)
	if err != nil {
		return nil, err
	}
	outgoing.URL.RawQuery = r.query.Encode()
	if r.header != nil {
		outgoing.Header = r.header
	}
	outgoing.Header.Set("Content-Type", "application/json")
	if login := c.node.login; login != nil {
		password, _ := login.Password()
		outgoing.SetBasicAuth(login.Username(), password)
	}
	return outgoing, nil
}

func (c *call) send(r request) error {
	_, err := c.do(r)
	return err
}

func (c *call) get(into any, path ...string) error {
	return c.send(request{method: http.MethodGet, path: path, into: into})
}

func (c *call) list(path ...string) (rows []object, err error) {
	err = c.get(&rows, path...)
	return rows, err
}

func (c *call) put(body any, path ...string) error {
	return c.send(request{method: http.MethodPut, path: path, body: body})
}

func (c *call) remove(path ...string) error {
	return c.send(request{method: http.MethodDelete, path: path})
}

func controlPath(route string) []string {
	return strings.Split(strings.TrimPrefix(control.Prefix, "/api/")+route, "/")
}

func (c *call) status() (status control.Status, err error) {
	err = c.get(&status, controlPath(control.RouteStatus)...)
	return status, err
}

// runningStatus fails unless the broker is running.
func (c *call) runningStatus() (control.Status, error) {
	status, err := c.status()
	if err == nil && status.State != control.Running {
		err = &refusal{Kind: control.NeedsRunning}
	}
	return status, err
}

// control has the node do something to itself, and returns its status afterwards.
func (c *call) control(route string, arguments control.Request) (status control.Status, err error) {
	err = c.controlInto(&status, route, arguments)
	return status, err
}

func (c *call) controlInto(answer any, route string, arguments control.Request) error {
	if !c.node.local {
		return fail(exitUsage, "%s works only on the node's own machine: name the node with -n, not by URL", c.verb.name)
	}
	return c.send(request{method: http.MethodPost, path: controlPath(route), body: arguments, into: answer})
}

func (c *call) tell(route string, arguments control.Request) error {
	_, err := c.control(route, arguments)
	return err
}
