package admin

import (
	"slices"

	"github.com/leveretmq/leveret/internal/catalog"
)

// grantScope narrows a list of permissions. An empty field matches all.
type grantScope struct{ vhost, user string }

func (s grantScope) covers(vhost, user string) bool {
	return (s.vhost == "" || s.vhost == vhost) && (s.user == "" || s.user == user)
}

// checkScope refuses an actor who is no administrator, and then a vhost or user that is missing.
func (a *Actor) checkScope(s grantScope) error {
	err := a.Require(Administrator)
	if err == nil && s.vhost != "" {
		err = a.checkVisible(s.vhost)
	}
	if err == nil && s.user != "" {
		_, err = a.User(s.user)
	}
	return err
}

func putGrant[T catalog.Definition](a *Actor, s grantScope, grant T) (created bool, err error) {
	if err := a.Require(Administrator); err != nil {
		return false, err
	}
	if a.checkScope(s) != nil {
		return false, Invalidf("vhost_or_user_not_found")
	}
	return put(a, Administrator, grant)
}

// Permissions lists the permissions in a vhost, of a user, or both. An empty name matches all.
func (a *Actor) Permissions(vhost, user string) ([]catalog.Permission, error) {
	scope := grantScope{vhost, user}
	if err := a.checkScope(scope); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(catalog.All[catalog.Permission](a.broker.Catalog()), func(p catalog.Permission) bool { return !scope.covers(p.VHost, p.User) }), nil
}

// Permission finds a user's permission in a vhost.
func (a *Actor) Permission(vhost, user string) (catalog.Permission, error) {
	return find(a, Administrator, catalog.Permission{VHost: vhost, User: user})
}

// PutPermission sets a user's patterns in a vhost.
func (a *Actor) PutPermission(p catalog.Permission) (created bool, err error) {
	created, err = putGrant(a, grantScope{p.VHost, p.User}, p)
	return created, a.audit(err, "set permissions", "vhost", p.VHost, "user", p.User, "configure", p.Configure, "write", p.Write, "read", p.Read)
}

// DeletePermission shuts a user out of a vhost.
func (a *Actor) DeletePermission(vhost, user string) error {
	return a.audit(a.remove(Administrator, catalog.Permission{VHost: vhost, User: user}), "cleared permissions", "vhost", vhost, "user", user)
}

// TopicPermissions is Permissions for topic permissions.
func (a *Actor) TopicPermissions(vhost, user string) ([]catalog.TopicPermission, error) {
	scope := grantScope{vhost, user}
	if err := a.checkScope(scope); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(catalog.All[catalog.TopicPermission](a.broker.Catalog()), func(p catalog.TopicPermission) bool { return !scope.covers(p.VHost, p.User) }), nil
}

// TopicPermission finds a user's patterns for one exchange.
func (a *Actor) TopicPermission(vhost, user, exchange string) (catalog.TopicPermission, error) {
	return find(a, Administrator, catalog.TopicPermission{VHost: vhost, User: user, Exchange: exchange})
}

// PutTopicPermission sets a user's patterns for one exchange.
func (a *Actor) PutTopicPermission(p catalog.TopicPermission) (created bool, err error) {
	created, err = putGrant(a, grantScope{p.VHost, p.User}, p)
	return created, a.audit(err, "set topic permissions", "vhost", p.VHost, "user", p.User, "exchange", p.Exchange)
}

// DeleteTopicPermission lifts the limits on a user's keys in one exchange.
func (a *Actor) DeleteTopicPermission(vhost, user, exchange string) error {
	err := a.remove(Administrator, catalog.TopicPermission{VHost: vhost, User: user, Exchange: exchange})
	return a.audit(err, "cleared topic permissions", "vhost", vhost, "user", user, "exchange", exchange)
}

// DeleteTopicPermissions is DeleteTopicPermission for every exchange of the vhost.
func (a *Actor) DeleteTopicPermissions(vhost, user string) error {
	all, err := a.TopicPermissions(vhost, user)
	if err == nil && len(all) == 0 {
		return ErrNotFound
	}
	for _, p := range all {
		if err := a.DeleteTopicPermission(vhost, user, p.Exchange); err != nil {
			return err
		}
	}
	return err
}
