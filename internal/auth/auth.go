// Package auth says who a client is and what it may do. It knows no wire protocol, and nothing of queues.
//
// A Service checks Credentials with an Authenticator, which returns a Principal. The
// Principal gives its Rights in a vhost. Users is the Authenticator for the catalog's users.
//
// Invariants:
//   - A method that takes a context may block, so no event loop calls it. Those of Users and its principals never do.
//   - Every other method answers from memory, and may be called under a vhost's lock.
//   - A principal's name need not be that of a user in the catalog, and may be the name of a different one.
package auth

import (
	"context"
	"math"
	"time"
)

// Authenticator is a source of users.
type Authenticator interface {
	// Authenticate is given credentials of the kind Password or Verified. It must return soon
	// after ctx ends. The error's text is for the log, not for the client, and holds no secret.
	Authenticate(ctx context.Context, c Credentials) (Principal, error)
}

// Principal is somebody who has logged in. It is safe for concurrent use.
type Principal interface {
	Name() string
	// Tags give the roles in the management API, as of the login.
	Tags() []string
	Limits() Limits
	// Expires is when the login ends, or zero if it never does.
	Expires() time.Time
	// Rights returns nil if the principal may not use the vhost. This is the place to fetch
	// from an outside backend whatever the result needs to answer without blocking.
	Rights(ctx context.Context, vhost string) Rights
	// Refresh returns the principal as it is now, for a session that outlives a request.
	// It fails once the credentials of the login no longer hold.
	Refresh(ctx context.Context) (Principal, error)
}

// Limits bound what is open on one node under a principal's name.
type Limits struct{ Connections, Channels int64 }

// NoLimits bounds nothing.
var NoLimits = Limits{Connections: math.MaxInt64, Channels: math.MaxInt64}

// Rights are what a principal may do in one vhost. They are safe for concurrent use.
//
// The publish path asks under the vhost's lock, so no method may block: one that
// does not know the answer refuses. A channel remembers what it has been allowed
// to publish to until the vhost's exchanges or the catalog's permissions change.
type Rights interface {
	// Admitted reports whether the principal may still use the vhost.
	Admitted() bool
	Allows(a Access, kind Kind, name string) bool
	// AllowsAll reports that Allows is true of every name, which saves asking. It may always say false.
	AllowsAll(a Access) bool
	// Topics returns the routing keys that may be used with a topic exchange, or nil for all.
	Topics(a Access, exchange string) Matcher
	// Impersonator reports whether messages may carry another user's id.
	Impersonator() bool
}

// Matcher is a set of routing keys.
type Matcher interface{ Matches(key string) bool }

// Access is a kind of use of a queue or an exchange.
type Access uint8

// The kinds of access, as in RabbitMQ.
const (
	Configure Access = iota
	Write
	Read
)

func (a Access) String() string { return [...]string{"configure", "write", "read"}[a] }

// Kind is what a name refers to.
type Kind string

// The kinds of resource.
const (
	Queue    Kind = "queue"
	Exchange Kind = "exchange"
)
