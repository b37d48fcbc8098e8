package api

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/proxied"
)

const (
	sessionLife = 8 * time.Hour
	// maxSessions is for each user. One more ends that user's oldest.
	maxSessions = 100
)

type session struct {
	principal auth.Principal
	expires   time.Time
}

// sessions are keyed by the hash of the token, so that the time of a lookup says nothing about one.
type sessions struct {
	mu   sync.Mutex
	open map[[sha256.Size]byte]session
}

func (s *sessions) start(actor *admin.Actor, now time.Time) (token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[[sha256.Size]byte]session{}
	}
	var oldest [sha256.Size]byte
	count := 0
	for key, other := range s.open {
		if !now.Before(other.expires) {
			delete(s.open, key)
		} else if other.principal.Name() == actor.Name() {
			count++
			if count == 1 || other.expires.Before(s.open[oldest].expires) {
				oldest = key
			}
		}
	}
	if count >= maxSessions {
		delete(s.open, oldest)
	}
	token = rand.Text()
	s.open[sha256.Sum256([]byte(token))] = session{actor.Principal(), now.Add(sessionLife)}
	return token
}

func (s *sessions) find(token string, now time.Time) (auth.Principal, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.open[sha256.Sum256([]byte(token))]
	return found.principal, now.Before(found.expires)
}

func (s *sessions) end(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, sha256.Sum256([]byte(token)))
}

// fromConsole looks for a header that a page from another origin cannot send.
func (c *call) fromConsole() bool { return c.r.Header.Get("X-Requested-With") == "leveret" }

func (c *call) fromLoopback() bool {
	peer, err := netip.ParseAddrPort(c.r.RemoteAddr)
	return err == nil && peer.Addr().IsLoopback() && !proxied.Request(c.r) && !isForeignName(c.r.Host)
}

// isForeignName finds a name that another site may have pointed at this machine. That
// site's page would be of the same origin, and could log in as guest from a local browser.
func isForeignName(host string) bool {
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	if _, err := netip.ParseAddr(name); err == nil || name == "" || name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return false
	}
	own, _ := os.Hostname() // without one, no name is the machine's own
	short, _, _ := strings.Cut(own, ".")
	return !strings.EqualFold(name, own) && !strings.EqualFold(name, short)
}

// cookieName has the port in it, since a browser shares cookies among the brokers of one host.
func (c *call) cookieName() string { return "leveret_session" + (&url.URL{Host: c.r.Host}).Port() }

func (c *call) token() string {
	cookie, err := c.r.Cookie(c.cookieName())
	if err != nil || !c.fromConsole() {
		return ""
	}
	return cookie.Value
}

// setCookie sets no path, so that the cookie is for the API's directory even behind a proxy that moves it.
func (c *call) setCookie(token string, seconds int) {
	http.SetCookie(c.w, &http.Cookie{
		Name: c.cookieName(), Value: token, MaxAge: seconds,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: c.r.TLS != nil,
	})
}

// authenticate ignores Basic credentials from the console: the browser may remember some that outlive a logout.
func (c *call) authenticate() (*admin.Actor, error) {
	service := c.handler.opts.Admin
	if principal, ok := c.handler.sessions.find(c.token(), time.Now()); ok {
		return service.Resume(c.r.Context(), principal, c.fromLoopback())
	}
	if name, password, ok := c.r.BasicAuth(); ok && !c.fromConsole() {
		return c.login(name, password)
	}
	return nil, admin.ErrLogin
}

func (c *call) login(name, password string) (*admin.Actor, error) {
	return c.handler.opts.Admin.Login(c.r.Context(), auth.Credentials{Name: name, Password: password, Loopback: c.fromLoopback()})
}

type credentials struct {
	Username *string `json:"username"`
	Password *string `json:"password"`
}

func (c *call) credentials() (name, password string, err error) {
	var body credentials
	if err := c.decode(&body); err != nil {
		return "", "", err
	}
	if err := cmp.Or(present("username", body.Username), present("password", body.Password)); err != nil {
		return "", "", err
	}
	return *body.Username, *body.Password, nil
}

func login(c *call) error {
	name, password, err := c.credentials()
	if err != nil {
		return err
	}
	c.actor, err = c.login(name, password)
	if err != nil {
		return err
	}
	c.handler.sessions.end(c.token())
	c.setCookie(c.handler.sessions.start(c.actor, time.Now()), int(sessionLife.Seconds()))
	return whoami(c)
}

func logout(c *call) error {
	c.handler.sessions.end(c.token())
	c.setCookie("", -1)
	return c.done(nil)
}

func whoami(c *call) error {
	return c.reply(func(e *encoder) {
		e.text("name", c.actor.Name())
		e.texts("tags", c.actor.Tags())
		e.bool("is_internal_user", c.actor.InCatalog() || c.actor.IsOperator())
	})
}
