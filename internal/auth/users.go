package auth

import (
	"context"
	"crypto/subtle"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/catalog"
)

// The keys of a catalog user's limits.
const (
	LimitConnections = "max-connections"
	LimitChannels    = "max-channels"
)

// Users is the Authenticator for the users in a catalog. Their limits and rights follow the catalog on open connections.
type Users struct {
	catalog  *catalog.Catalog
	log      *slog.Logger
	version  atomic.Uint64 // changes at each Invalidate
	patterns sync.Map      // from a permission's text to its *pattern.Pattern
}

// NewUsers returns the users of a catalog.
func NewUsers(c *catalog.Catalog, log *slog.Logger) *Users { return &Users{catalog: c, log: log} }

// Invalidate must follow every change to the catalog's users or permissions.
func (u *Users) Invalidate() {
	u.patterns.Clear()
	u.version.Add(1)
}

// Authenticate implements Authenticator. It never waits.
func (u *Users) Authenticate(_ context.Context, c Credentials) (Principal, error) {
	def, ok := u.catalog.User(c.Name)
	if !ok || c.Proof != Verified && !def.CheckPassword(c.Password) {
		return nil, badCredentials(c.Name)
	}
	return &user{users: u, def: def}, nil
}

// Lookup returns a user of the catalog with no check of credentials, or nil.
func (u *Users) Lookup(name string) Principal {
	def, ok := u.catalog.User(name)
	if !ok {
		return nil
	}
	return &user{users: u, def: def}
}

// InCatalog reports whether a principal is the catalog's user of its name.
func InCatalog(p Principal) bool {
	_, ok := p.(*user)
	return ok
}

// user is a catalog user as of its login.
type user struct {
	users *Users
	def   catalog.User
}

func (u *user) Name() string       { return u.def.Name }
func (u *user) Tags() []string     { return u.def.Tags }
func (u *user) Expires() time.Time { return time.Time{} }

func (u *user) Limits() Limits {
	now, _ := u.users.catalog.User(u.def.Name)
	limit := func(key string) int64 {
		if n, ok := now.Limits[key]; ok && n >= 0 {
			return n
		}
		return math.MaxInt64
	}
	return Limits{Connections: limit(LimitConnections), Channels: limit(LimitChannels)}
}

func (u *user) Rights(_ context.Context, vhost string) Rights {
	r := &userRights{users: u.users, user: u.def.Name, vhost: vhost}
	if !r.Admitted() {
		return nil
	}
	return r
}

// Refresh fails once the user has been deleted or has another password.
func (u *user) Refresh(context.Context) (Principal, error) {
	now, ok := u.users.catalog.User(u.def.Name)
	if !ok || subtle.ConstantTimeCompare(now.PasswordHash, u.def.PasswordHash) != 1 {
		return nil, badCredentials(u.def.Name)
	}
	return &user{users: u.users, def: now}, nil
}
