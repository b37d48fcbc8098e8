package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/tablejson"
)

// Connections, channels, consumers and bridges are known only to their own node.
// The node that is asked repeats the request to the others, which answer for themselves alone.

const (
	peerTimeout = 5 * time.Second
	// userHeader names the caller, query-escaped. Without it the caller is the operator.
	userHeader = "X-Leveret-User"
	// outsiderHeader has the tags and vhosts, as a query, of a caller who is not in the catalog.
	outsiderHeader = "X-Leveret-Outsider"
	sharesPath     = "/shares"
)

// Peer returns the API for the other members of a cluster, who have logged the caller in. Serve it to nobody else.
func (h *Handler) Peer() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		actor, err := h.peerActor(r)
		c := &call{handler: h, w: w, r: r, actor: actor, forPeer: true}
		if err == nil && r.URL.Path == sharesPath {
			err = serveShares(c)
		} else if err == nil {
			err = c.run()
		}
		if err != nil {
			c.fail(err)
		}
	})
}

// callerHeader tells another node who is asking.
func (c *call) callerHeader() http.Header {
	header := http.Header{}
	if c.actor.IsOperator() {
		return header
	}
	header.Set(userHeader, url.QueryEscape(c.actor.Name()))
	if !c.actor.InCatalog() {
		summary := c.actor.Summary()
		header.Set(outsiderHeader, url.Values{"tag": summary.Roles, "vhost": summary.VHosts}.Encode())
	}
	return header
}

// peerActor reads what callerHeader wrote.
func (h *Handler) peerActor(r *http.Request) (*admin.Actor, error) {
	named := r.Header.Values(userHeader)
	if named == nil {
		return h.opts.Admin.Operator(), nil
	}
	name, _ := url.QueryUnescape(named[0]) // what does not decode names no user
	outsider := r.Header.Values(outsiderHeader)
	if outsider == nil {
		return h.opts.Admin.OnBehalfOf(r.Context(), name)
	}
	fields, _ := url.ParseQuery(outsider[0]) // what does not decode grants nothing
	return h.opts.Admin.OnBehalfOfOutsider(r.Context(), &auth.Summary{User: name, Roles: fields["tag"], VHosts: fields["vhost"]})
}

// peers returns the other members that have something to add.
func (c *call) peers() (peers []cluster.Member) {
	for _, m := range c.actor.Members() {
		if m.Running && !m.Self && !c.forPeer {
			peers = append(peers, m)
		}
	}
	return peers
}

// peerAnswer has the status 0 if the node could not be reached.
type peerAnswer struct {
	node   string
	status int
	body   []byte
}

func (c *call) askPeers(peers []cluster.Member, path string, query url.Values) []peerAnswer {
	ctx, cancel := context.WithTimeout(c.r.Context(), peerTimeout)
	defer cancel()
	answers := make([]peerAnswer, len(peers))
	caller := c.callerHeader()
	var asking sync.WaitGroup
	for i, peer := range peers {
		request := &http.Request{Method: c.r.Method, URL: &url.URL{Opaque: path, RawQuery: query.Encode()}, Header: http.Header{"X-Reason": {c.closeReason()}}}
		if request.Method == http.MethodHead {
			request.Method = http.MethodGet
		}
		maps.Copy(request.Header, caller)
		answers[i].node = peer.Name
		asking.Go(func() {
			if response, err := c.actor.Ask(peer.ID, request.WithContext(ctx)); err == nil {
				defer func() { _ = response.Body.Close() }()
				answers[i].body, err = io.ReadAll(response.Body)
				if err == nil {
					answers[i].status = response.StatusCode
				}
			}
		})
	}
	asking.Wait()
	return answers
}

func (c *call) repeatTo(peers []cluster.Member) []peerAnswer {
	return c.askPeers(peers, rawPath(c.r.URL), c.query)
}

func (a peerAnswer) unreached() error {
	return &failure{http.StatusServiceUnavailable, "service_unavailable", a.node + " does not answer"}
}

// relay answers as the first of the peers that has the thing.
func (c *call) relay(peers []cluster.Member) error {
	missing := admin.ErrNotFound
	for _, a := range c.repeatTo(peers) {
		if a.status == 0 {
			missing = a.unreached()
		} else if a.status != http.StatusNotFound {
			c.w.Header().Set("Content-Type", "application/json")
			c.w.WriteHeader(a.status)
			_, _ = c.w.Write(a.body) // fails only if the caller has gone
			return nil
		}
	}
	return missing
}

// onAnyNode is for a route about one thing, which may be on any node.
func onAnyNode(handle func(*call) error) func(*call) error {
	return func(c *call) error {
		err := handle(c)
		if errors.Is(err, admin.ErrNotFound) {
			return c.relay(c.peers())
		}
		return err
	}
}

// remoteObject is an object as another node has encoded it.
type remoteObject map[string]json.RawMessage

func (o remoteObject) text(field string) (text string) {
	_ = json.Unmarshal(o[field], &text) // a field that is missing is empty
	return text
}

// remoteRows returns the peers' rows of the list that is asked for, leaving out those of a node that does not answer.
func (c *call) remoteRows(nameField string) (rows []remoteObject) {
	query := maps.Clone(c.query)
	query.Del("page")
	if query.Get("columns") != "" {
		query["columns"] = append([]string{nameField, query.Get("sort")}, query["columns"]...)
	}
	for _, a := range c.askPeers(c.peers(), rawPath(c.r.URL), query) {
		var more []remoteObject
		if a.status == http.StatusOK && json.Unmarshal(a.body, &more) == nil {
			rows = append(rows, more...)
		}
	}
	return rows
}

// listAll is list with the rows of the other nodes too. The view's name is their nameField.
func (v view[T]) listAll(c *call, nameField string, items []T, err error) error {
	if err != nil || c.peers() == nil {
		return v.list(c, items, err)
	}
	return v.listWith(c, nameField, items, c.remoteRows(nameField))
}

// mixedRow is a remote object, or else the local item at an index.
type mixedRow struct {
	name   string
	local  int
	remote remoteObject
}

func (v view[T]) listWith(c *call, nameField string, items []T, remote []remoteObject) error {
	rows := make([]mixedRow, 0, len(items)+len(remote))
	for i := range items {
		rows = append(rows, mixedRow{name: v.name(&items[i]), local: i})
	}
	for _, object := range remote {
		rows = append(rows, mixedRow{name: object.text(nameField), local: -1, remote: object})
	}
	slices.SortStableFunc(rows, func(a, b mixedRow) int { return strings.Compare(a.name, b.name) })
	return view[mixedRow]{name: func(r *mixedRow) string { return r.name }, write: func(e *encoder, r *mixedRow) {
		if r.local >= 0 {
			v.write(e, &items[r.local])
		} else {
			e.remoteFields(r.remote)
		}
	}}.list(c, rows, nil)
}

// remoteFields writes those that are wanted.
func (e *encoder) remoteFields(object remoteObject) {
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if !e.wants(name) {
			continue
		}
		e.comma()
		e.buf = append(tablejson.AppendString(e.buf, name), ':')
		e.markLeaf()
		var nested remoteObject
		if e.below == nil || json.Unmarshal(object[name], &nested) != nil || nested == nil {
			e.buf = append(e.buf, object[name]...)
			continue
		}
		outer := e.only
		e.only = e.below
		e.object(func() { e.remoteFields(nested) })
		e.only = outer
	}
}

// remoteField returns the elements of one array in the peers' answers to a path.
func (c *call) remoteField(path, field string) (elements []remoteObject) {
	for _, a := range c.askPeers(c.peers(), path, url.Values{"columns": {field}}) {
		var fields map[string][]remoteObject
		if a.status == http.StatusOK && json.Unmarshal(a.body, &fields) == nil {
			elements = append(elements, fields[field]...)
		}
	}
	return elements
}

// serveShares answers with this node's part of the overview, under "", or of each vhost that the caller sees.
func serveShares(c *call) error {
	query, shares := c.r.URL.Query(), map[string]admin.Share{}
	if query.Has("vhost") {
		for _, v := range c.actor.VHosts() {
			if only := query.Get("vhost"); only == "" || only == v.Name {
				shares[url.QueryEscape(v.Name)] = c.actor.ReadVHosts(v).Share(query.Has("history"))
			}
		}
	} else {
		shares[""] = c.actor.Overview().Share(query.Has("history"))
	}
	_ = json.NewEncoder(c.w).Encode(shares) // fails only if the caller has gone
	return nil
}

// includePeers adds their parts to the summary of a vhost, or for "" to the overview. A request asks for one or the other.
func (c *call) includePeers(sum *admin.Summary, vhost string) *admin.Summary {
	if c.shares == nil && c.peers() != nil {
		query := url.Values{}
		if vhost != "" {
			query.Set("vhost", c.vhost())
		}
		if c.history.lengths.age+c.history.messages.age+c.history.data.age > 0 {
			query.Set("history", "")
		}
		for _, a := range c.askPeers(c.peers(), sharesPath, query) {
			var shares map[string]admin.Share
			_ = json.Unmarshal(a.body, &shares) // a node that does not answer adds nothing
			c.shares = append(c.shares, shares)
		}
	}
	for _, shares := range c.shares {
		sum.Include(shares[url.QueryEscape(vhost)])
	}
	return sum
}
