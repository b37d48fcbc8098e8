package auth

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/pattern"
	"github.com/leveretmq/leveret/internal/pcre"
)

// userRights are a catalog user's permissions in a vhost. They are read again after each Users.Invalidate.
type userRights struct {
	users       *Users
	user, vhost string
	cached      atomic.Pointer[permission]
}

// permission is a compiled catalog.Permission, as of one Users.version. The zero value allows nothing.
type permission struct {
	version      uint64
	patterns     [3]*pattern.Pattern // by Access
	impersonator bool
}

func (r *userRights) current() *permission {
	version := r.users.version.Load()
	if p := r.cached.Load(); p != nil && p.version == version {
		return p
	}
	p := &permission{version: version}
	user, exists := r.users.catalog.User(r.user)
	if def, ok := r.users.catalog.Permission(r.vhost, r.user); ok && exists {
		p.patterns = [3]*pattern.Pattern{r.compile(def.Configure), r.compile(def.Write), r.compile(def.Read)}
		p.impersonator = slices.Contains(user.Tags, "impersonator")
	}
	r.cached.Store(p)
	return p
}

// compile does the work once for all connections. In a permission, the empty pattern means the empty name.
// A pattern that was stored under laxer rules, and no longer compiles, grants nothing.
func (r *userRights) compile(text string) *pattern.Pattern {
	u := r.users
	text = cmp.Or(text, "^$")
	cached, ok := u.patterns.Load(text)
	if !ok {
		p, err := pattern.Compile(text)
		if err != nil {
			u.log.Error("a stored permission allows nothing until its pattern is replaced", "vhost", r.vhost, "user", r.user, "pattern", text, "error", err)
		}
		p.LogTo(u.log)
		cached, _ = u.patterns.LoadOrStore(text, p)
	}
	return cached.(*pattern.Pattern)
}

func (r *userRights) Admitted() bool {
	_, ok := r.users.catalog.Permission(r.vhost, r.user)
	return ok
}

func (r *userRights) Allows(a Access, _ Kind, name string) bool {
	return r.current().patterns[a].Matches(name)
}

func (r *userRights) AllowsAll(a Access) bool { return r.current().patterns[a] == pattern.Any }

func (r *userRights) Impersonator() bool { return r.current().impersonator }

func (r *userRights) Topics(a Access, exchange string) Matcher {
	def, ok := catalog.Get(r.users.catalog, catalog.TopicPermission{VHost: r.vhost, User: r.user, Exchange: exchange})
	if !ok {
		return nil
	}
	text := def.Write
	if a == Read {
		text = def.Read
	}
	return r.compile(ExpandTopicPattern(text, r.user, r.vhost))
}

// ExpandTopicPattern fills in the variables of a topic permission.
func ExpandTopicPattern(text, user, vhost string) string {
	return strings.NewReplacer("{username}", pcre.Quote(user), "{vhost}", pcre.Quote(vhost)).Replace(text)
}
