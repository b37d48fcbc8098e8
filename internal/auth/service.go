package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Service applies the rules that hold for every login, whatever the source of users. Its fields must not change once it is in use.
type Service struct {
	Authenticator Authenticator
	// LoopbackUsers may log in only from this machine.
	LoopbackUsers []string
	// AnonymousUser and AnonymousPassword stand in for a client that gives no credentials. The user "none" refuses such clients.
	AnonymousUser, AnonymousPassword string
}

// AllowsAnonymous reports whether an Anonymous login can succeed.
func (s *Service) AllowsAnonymous() bool { return s.AnonymousUser != "none" }

// MayBlock reports false if the catalog is the only source of users, so that Login answers from memory.
func (s *Service) MayBlock() bool {
	_, catalogOnly := s.Authenticator.(*Users)
	return !catalogOnly
}

// Login checks credentials. The error's text is for the log, not for the client.
func (s *Service) Login(ctx context.Context, c Credentials) (Principal, error) {
	if c.Proof == Anonymous {
		if !s.AllowsAnonymous() {
			return nil, errors.New("anonymous login is turned off")
		}
		c.Proof, c.Name, c.Password = Password, s.AnonymousUser, s.AnonymousPassword
	}
	// Some backends, such as LDAP, take an empty password for an anonymous login that succeeds.
	if c.Proof == Password && c.Password == "" {
		return nil, badCredentials(c.Name)
	}
	p, err := s.Authenticator.Authenticate(ctx, c)
	if err != nil {
		return nil, err
	}
	return s.admit(p, c.Loopback)
}

// Resume is Login for a principal who has logged in before and has kept a session.
func (s *Service) Resume(ctx context.Context, p Principal, loopback bool) (Principal, error) {
	p, err := p.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	return s.admit(p, loopback)
}

func (s *Service) admit(p Principal, loopback bool) (Principal, error) {
	if !loopback && slices.Contains(s.LoopbackUsers, p.Name()) {
		return nil, fmt.Errorf("user %q can only connect via localhost", p.Name())
	}
	if end := p.Expires(); !end.IsZero() && !time.Now().Before(end) {
		return nil, fmt.Errorf("user %q: the credentials have expired", p.Name())
	}
	return p, nil
}

func badCredentials(name string) error { return fmt.Errorf("user %q: invalid credentials", name) }
