package admin

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
)

// hashSizes are the lengths of a salted hash under each algorithm.
var hashSizes = map[string]int{
	catalog.HashSHA256: 4 + sha256.Size, catalog.HashSHA512: 4 + sha512.Size, catalog.HashMD5: 4 + md5.Size,
}

// UserSettings are a user as the API and definitions files give one. Nil fields were left out.
type UserSettings struct {
	Password      *string `json:"password,omitempty"`
	PasswordHash  *string `json:"password_hash"`
	HashAlgorithm string  `json:"hashing_algorithm"`
	Tags          Tags    `json:"tags"`
	Limits        Limits  `json:"limits"`
}

// SettingsOf returns what would define u again.
func SettingsOf(u catalog.User) UserSettings {
	settings := UserSettings{PasswordHash: new(base64.StdEncoding.EncodeToString(u.PasswordHash)), HashAlgorithm: u.HashAlgorithm, Tags: u.Tags, Limits: u.Limits}
	if settings.HashAlgorithm == "" {
		settings.HashAlgorithm = catalog.HashSHA256
	}
	return settings
}

// applyTo changes what the settings name.
func (s UserSettings) applyTo(u catalog.User) (_ catalog.User, err error) {
	if s.Tags != nil {
		u.Tags = s.Tags
	}
	if s.Limits != nil {
		u.Limits = s.Limits
	}
	hasPassword, hasHash := s.Password != nil && *s.Password != "", s.PasswordHash != nil && *s.PasswordHash != ""
	switch {
	case hasPassword && hasHash:
		err = Invalidf("both_password_and_password_hash_are_provided")
	case hasPassword:
		hashed := catalog.NewUser(u.Name, *s.Password)
		u.PasswordHash, u.HashAlgorithm = hashed.PasswordHash, hashed.HashAlgorithm
	case hasHash:
		u.PasswordHash, u.HashAlgorithm, err = decodeHash(u.Name, *s.PasswordHash, s.HashAlgorithm)
	case s.Password != nil || s.PasswordHash != nil:
		u.PasswordHash = nil
	}
	return u, err
}

// decodeHash tells a missing algorithm by the length of the hash, since early exports do not name it.
func decodeHash(user, encoded, algorithm string) ([]byte, string, error) {
	hash, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, "", Invalidf("the password_hash of user '%s' is not base64", user)
	}
	if algorithm == "" {
		algorithm = catalog.HashSHA256
		for name, size := range hashSizes {
			if size == len(hash) {
				algorithm = name
			}
		}
	}
	if _, known := hashSizes[algorithm]; !known {
		return nil, "", Invalidf("the hashing_algorithm '%s' of user '%s' is unknown", algorithm, user)
	}
	return hash, algorithm, nil
}

// Users lists the users.
func (a *Actor) Users() ([]catalog.User, error) {
	if err := a.Require(Administrator); err != nil {
		return nil, err
	}
	return catalog.All[catalog.User](a.broker.Catalog()), nil
}

// UsersWithoutPermissions lists the users who can enter no vhost.
func (a *Actor) UsersWithoutPermissions() ([]catalog.User, error) {
	users, err := a.Users()
	if err != nil {
		return nil, err
	}
	permitted := map[string]bool{}
	for _, p := range catalog.All[catalog.Permission](a.broker.Catalog()) {
		permitted[p.User] = true
	}
	return slices.DeleteFunc(users, func(u catalog.User) bool { return permitted[u.Name] }), nil
}

// User finds a user.
func (a *Actor) User(name string) (catalog.User, error) {
	return find(a, Administrator, catalog.User{Name: name})
}

// PutUser creates or changes a user. With MustExist it changes only what the
// settings name; otherwise it needs tags, and no password means that there is none.
func (a *Actor) PutUser(name string, settings UserSettings, when Condition) (created bool, err error) {
	if err := a.Require(Administrator); err != nil {
		return false, err
	}
	err = a.broker.Amend(func() ([]catalog.Definition, error) {
		user, exists := a.broker.Catalog().User(name)
		if err := when.check(exists); err != nil {
			return nil, err
		}
		if when != MustExist {
			if settings.Tags == nil {
				return nil, Invalidf("tags_not_present")
			}
			user = catalog.User{Name: name, Limits: user.Limits}
		}
		created = !exists
		user, err := settings.applyTo(user)
		return []catalog.Definition{user}, err
	})
	return created, a.audit(err, "set a user", "user", name)
}

// DeleteUser deletes a user and closes their connections.
func (a *Actor) DeleteUser(name string) error {
	return a.audit(a.remove(Administrator, catalog.User{Name: name}), "deleted a user", "user", name)
}

// DeleteUsers deletes those of the users who exist.
func (a *Actor) DeleteUsers(names []string) error {
	if err := a.Require(Administrator); err != nil {
		return err
	}
	for _, name := range names {
		if err := a.DeleteUser(name); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

// CheckPassword tells an administrator whether a user could log in from this machine.
func (a *Actor) CheckPassword(name, password string) error {
	if err := a.Require(Administrator); err != nil {
		return err
	}
	if _, err := a.broker.Auth().Login(a.ctx, auth.Credentials{Name: name, Password: password, Loopback: true}); err != nil {
		return Invalidf("invalid credentials")
	}
	return nil
}

// HashPassword returns a password_hash for a definitions file.
func (a *Actor) HashPassword(password string) (string, error) {
	return *SettingsOf(catalog.NewUser("", password)).PasswordHash, a.Require(Administrator)
}

// UserLimits lists the users who have limits: one, or for "" all. Anybody may see their own.
func (a *Actor) UserLimits(name string) ([]catalog.User, error) {
	if name != "" {
		if err := a.ownOr(Administrator, name); err != nil {
			return nil, err
		}
		if _, exists := a.broker.Catalog().User(name); !exists {
			return nil, ErrNotFound
		}
	}
	return slices.DeleteFunc(catalog.All[catalog.User](a.broker.Catalog()), func(u catalog.User) bool {
		return len(u.Limits) == 0 || name != "" && u.Name != name || a.ownOr(Administrator, u.Name) != nil
	}), nil
}

// SetUserLimit sets a limit or, with a nil value, clears it.
func (a *Actor) SetUserLimit(name, limit string, value *int64) error {
	err := a.broker.Amend(func() ([]catalog.Definition, error) {
		user, err := a.User(name)
		if err == nil {
			user.Limits, err = Limits(user.Limits).with(limit, value, "max-connections", "max-channels")
		}
		return []catalog.Definition{user}, err
	})
	return a.audit(err, "set a user's limit", "user", name, "limit", limit)
}

func (l Limits) with(name string, value *int64, known ...string) (Limits, error) {
	switch {
	case value == nil:
		delete(l, name)
	case !slices.Contains(known, name):
		return nil, Invalidf("the limit '%s' is unknown; there are %s", name, strings.Join(known, " and "))
	case l == nil:
		l = Limits{name: *value}
	default:
		l[name] = *value
	}
	return l, nil
}
