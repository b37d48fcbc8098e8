package auth

import (
	"context"
	"slices"
	"time"
)

// Summary is a Principal reduced to what decides what it may look at, which one node can pass to another.
// It is admitted to its vhosts, but may use no queue or exchange in them.
type Summary struct {
	User          string
	Roles, VHosts []string
}

// Name implements Principal.
func (s *Summary) Name() string { return s.User }

// Tags implements Principal.
func (s *Summary) Tags() []string { return s.Roles }

// Limits implements Principal.
func (s *Summary) Limits() Limits { return NoLimits }

// Expires implements Principal.
func (s *Summary) Expires() time.Time { return time.Time{} }

// Refresh implements Principal.
func (s *Summary) Refresh(context.Context) (Principal, error) { return s, nil }

// Rights implements Principal.
func (s *Summary) Rights(_ context.Context, vhost string) Rights {
	if !slices.Contains(s.VHosts, vhost) {
		return nil
	}
	return admittedOnly{}
}

type admittedOnly struct{}

func (admittedOnly) Admitted() bool                   { return true }
func (admittedOnly) Allows(Access, Kind, string) bool { return false }
func (admittedOnly) AllowsAll(Access) bool            { return false }
func (admittedOnly) Topics(Access, string) Matcher    { return nil }
func (admittedOnly) Impersonator() bool               { return false }
