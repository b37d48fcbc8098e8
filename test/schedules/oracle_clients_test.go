package schedules

import (
	"slices"
	"strings"
)

func (r *run) checkAnswered(f *findings) {
	for _, c := range r.everyone {
		for _, conn := range c.connections {
			if i := slices.IndexFunc(conn.requests, (*request).pending); i >= 0 && !conn.closed {
				f.add("unanswered: %s", conn.requests[i])
			}
		}
	}
}

// checkClients demands a reason for each closed connection, and for each refusal or delay that no queue rule explains.
func (r *run) checkClients(f *findings) {
	var claims []*connection
	for _, c := range r.everyone {
		*f = append(*f, c.complaints...)
		if c.queue != nil && r.mayBeDeleted(c.queue) {
			continue
		}
		for _, conn := range c.connections {
			if conn.dropped < conn.left && !r.mayDrop(conn) {
				f.add("dropped: %s at %s: %s", conn, conn.dropped, conn.reason)
			}
			for _, request := range conn.requests {
				r.checkRequest(f, request)
			}
			if c.clientID != "" && conn.requests[0].succeeded() {
				claims = append(claims, conn)
			}
		}
	}
	r.checkClaims(f, claims)
}

func (r *run) mayDrop(c *connection) bool {
	at := span{c.dropped - lag, c.dropped}
	last := c.requests[len(c.requests)-1]
	refused := slices.ContainsFunc(c.requests, func(r *request) bool { return r.refusal != "" && r.answered >= at.from })
	switch {
	case refused, anyIn(r.ended(c.node), at): // a refusal must have its own reason
		return true
	case c.client.protocol == jms && last.pending() && last.what != publishing && r.mayRetry(last):
		return true
	case c.client.clientID != "": // it may have passed to another
		return anyIn(beyond(r.cutOff(c.node, nil), lease), at)
	case c.client.queue == nil:
		return anyIn(beyond(r.cutOff(c.node, nil), grace), at)
	}
	consumes := c.subscription != nil || len(c.deliveries) > 0
	return consumes && anyIn(r.leaseLost(c.node, c.client.queue), span{c.opened, c.dropped})
}

// mayRetry reports whether a JMS request could have been refused. The broker may close the socket instead, so that the client tries again.
func (r *run) mayRetry(request *request) bool {
	c := request.conn
	return anyIn(r.unavailable(c.node, c.client.queue), span{request.sent, c.dropped}) || request.what == loggingIn && r.hadRival(request) ||
		request.what == committing && r.mayFailAcrossSites(request)
}

func (r *run) checkRequest(f *findings, request *request) {
	c := request.conn
	if due := r.calmAfter(request.sent) + lease; min(request.answered, c.ended(), r.now()) > due {
		f.add("answered late: %s", request)
	}
	if waited := min(request.answered, c.ended(), r.now()) - request.sent; request.what == publishing && waited > promptness && !r.mayWait(request) {
		f.add("held up by a minority: %s", request)
	}
	if request.refusal == "" || request.what == publishing || r.mayRefuse(request, c.client.queue) {
		return
	}
	switch {
	case request.what == subscribing && c.client.exclusive && strings.Contains(request.refusal, "exclusive use") && r.hadRival(request):
	case request.what == loggingIn && strings.Contains(request.refusal, "InvalidClientID") && r.hadRival(request):
	case request.what == committing && r.mayFailAcrossSites(request):
	case request.what == declaring && anyIn(r.cutOff(c.node, nil), span{request.sent, request.answered}):
	case request.what == committing && len(c.deliveries) > 0 && anyIn(r.leaseLost(c.node, c.client.queue), span{c.opened, request.answered}):
	case anyIn(r.ended(c.node), span{request.answered - lag, request.answered}): // it says no more than the end of the connection does
	default:
		f.add("refused: %s", request)
	}
}

// mayFailAcrossSites reports whether a commit may have needed the transaction log, or a second queue, while that was out of reach.
func (r *run) mayFailAcrossSites(commit *request) bool {
	c, q := commit.conn, commit.conn.client.queue
	other := q.twin
	if c.subscription != nil {
		other = q.output
	}
	during := span{commit.sent, min(commit.answered, c.dropped)}
	return other != nil && (anyIn(r.cutOff(c.node, nil), during) || anyIn(r.unavailable(c.node, other), during))
}

// mayWait reports whether a publish may depend on a node that is out of order.
func (r *run) mayWait(request *request) bool {
	c, q := request.conn, request.conn.client.queue
	wait := span{request.sent, request.sent + promptness}
	own := r.during(func(f fault) bool { return f.disables() && f.hits(c.node) })
	// Whether there is room, or a duplicate, can depend on what the consumers of a silent node have settled.
	undecided := (q.rejects() || q.deduplicates) && anyIn(r.during(fault.silences), wait)
	if undecided || q.replicatedAt(request.sent) && anyIn(r.allDisksSlow(), wait) {
		return true
	}
	return anyIn(own, wait) || anyIn(r.cutOff(c.node, q), wait) || q.twin != nil && anyIn(r.cutOff(c.node, q.twin), wait)
}

func (r *run) mayRefuse(request *request, q *queue) bool {
	return anyIn(r.unavailable(request.conn.node, q), span{request.sent, request.answered}) ||
		q != nil && q.twin != nil && request.conn.subscription == nil && r.mayRefuse(request, q.twin)
}

// hadRival reports whether another connection may have had what a request asked to have alone.
func (r *run) hadRival(request *request) bool {
	self := request.conn
	return slices.ContainsFunc(r.connectionsOf(self.client.queue), func(other *connection) bool {
		return other != self && other.client.clientID == self.client.clientID && other.opened <= request.answered && r.calmAfter(other.ended()) >= request.sent
	})
}

// checkClaims finds two connections that had one JMS client id at once.
func (r *run) checkClaims(f *findings, claims []*connection) {
	sure := func(c *connection) span {
		return span{c.requests[0].answered, min(r.displaced(c, c.opened), r.now())}
	}
	for i, a := range claims {
		for _, b := range claims[:i] {
			both := span{max(sure(a).from, sure(b).from), min(sure(a).to, sure(b).to)}
			if both.from < both.to {
				f.add("client id shared: %s and %s, from %s to %s", a, b, both.from, both.to)
			}
		}
	}
}
