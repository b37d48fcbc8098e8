package auth_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/simdisk"
)

// openUsers returns a catalog's users, of whom ann has the password "secret", and a way to change them.
func openUsers(t *testing.T) (*auth.Users, func(...catalog.Command)) {
	c, err := catalog.Open(catalog.Options{Dir: simdisk.New(simdisk.Options{}).Dir("catalog")})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	users := auth.NewUsers(c, slog.New(slog.DiscardHandler))
	change := func(commands ...catalog.Command) {
		t.Helper()
		if err := c.Apply(commands...); err != nil {
			t.Fatal(err)
		}
		users.Invalidate()
	}
	change(catalog.Put(catalog.VHost{Name: "/"}), catalog.Put(catalog.NewUser("ann", "secret")))
	return users, change
}

func outcome(p auth.Principal, err error) string {
	if err != nil {
		return err.Error()
	}
	return p.Name()
}

func TestLogin(t *testing.T) {
	users, _ := openUsers(t)
	const invalid, remote = `user "ann": invalid credentials`, `user "ann" can only connect via localhost`
	confined := auth.Service{LoopbackUsers: []string{"ann"}, AnonymousUser: "ann", AnonymousPassword: "secret"}
	for _, tc := range []struct {
		service     auth.Service
		credentials auth.Credentials
		want        string
	}{
		{auth.Service{}, auth.Credentials{Name: "ann", Password: "secret"}, "ann"},
		{auth.Service{}, auth.Credentials{Name: "ann", Password: "wrong"}, invalid},
		{auth.Service{}, auth.Credentials{Name: "ann"}, invalid},
		{auth.Service{}, auth.Credentials{Proof: auth.Verified, Name: "ann"}, "ann"},
		{auth.Service{}, auth.Credentials{Proof: auth.Verified, Name: "bob"}, `user "bob": invalid credentials`},
		{auth.Service{AnonymousUser: "none"}, auth.Credentials{Proof: auth.Anonymous}, "anonymous login is turned off"},
		{auth.Service{AnonymousUser: "ann", AnonymousPassword: "wrong"}, auth.Credentials{Proof: auth.Anonymous}, invalid},
		{confined, auth.Credentials{Proof: auth.Anonymous, Loopback: true}, "ann"},
		{confined, auth.Credentials{Proof: auth.Anonymous}, remote},
		{confined, auth.Credentials{Proof: auth.Verified, Name: "ann"}, remote},
	} {
		tc.service.Authenticator = users
		if got := outcome(tc.service.Login(t.Context(), tc.credentials)); got != tc.want {
			t.Errorf("%+v: got %s, want %s", tc.credentials, got, tc.want)
		}
	}
}

// lax accepts everybody, until a time.
type lax struct {
	auth.Summary
	until time.Time
}

func (l *lax) Expires() time.Time { return l.until }

func (l *lax) Authenticate(context.Context, auth.Credentials) (auth.Principal, error) { return l, nil }

func TestRulesHoldForAnyBackend(t *testing.T) {
	for _, tc := range []struct {
		password string
		left     time.Duration
		want     string
	}{
		{"any", time.Hour, "olga"},
		{"", time.Hour, `user "olga": invalid credentials`},
		{"any", -time.Second, `user "olga": the credentials have expired`},
	} {
		s := auth.Service{Authenticator: &lax{auth.Summary{User: "olga"}, time.Now().Add(tc.left)}}
		if got := outcome(s.Login(t.Context(), auth.Credentials{Name: "olga", Password: tc.password})); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestResumeFollowsTheCatalog(t *testing.T) {
	users, change := openUsers(t)
	s, ann := auth.Service{Authenticator: users}, users.Lookup("ann")
	change(catalog.Put(catalog.NewUser("bob", "secret")))
	if got := outcome(s.Resume(t.Context(), ann, false)); got != "ann" {
		t.Errorf("after a change to another user: %s", got)
	}
	for _, command := range []catalog.Command{catalog.Put(catalog.NewUser("ann", "other")), catalog.Delete(catalog.User{Name: "ann"})} {
		change(command)
		if _, err := s.Resume(t.Context(), ann, false); err == nil {
			t.Errorf("the session outlives %v", command)
		}
	}
}

func TestRightsAndLimitsFollowTheCatalog(t *testing.T) {
	users, change := openUsers(t)
	ann := users.Lookup("ann")
	if ann.Rights(t.Context(), "/") != nil || ann.Limits() != auth.NoLimits {
		t.Fatal("a new user has rights or limits")
	}
	change(catalog.Put(catalog.Permission{VHost: "/", User: "ann", Write: ".*", Read: "^a"}))
	r := ann.Rights(t.Context(), "/")
	expect := func(want string) {
		t.Helper()
		got := fmt.Sprint(r.Admitted(), r.Allows(auth.Configure, auth.Queue, "a"), r.Allows(auth.Read, auth.Queue, "a"), r.AllowsAll(auth.Write), r.Impersonator())
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect("true false true true false")
	if n := testing.AllocsPerRun(10, func() { r.AllowsAll(auth.Write) }); n > 0 {
		t.Errorf("a cached answer takes %v allocations", n)
	}
	changed := catalog.NewUser("ann", "secret", "impersonator")
	changed.Limits = map[string]int64{auth.LimitConnections: 0, auth.LimitChannels: -1}
	change(catalog.Put(changed), catalog.Put(catalog.Permission{VHost: "/", User: "ann", Configure: "a", Write: "b", Read: "^b"}))
	expect("true true false false true")
	if got := ann.Limits(); got != (auth.Limits{Channels: auth.NoLimits.Channels}) {
		t.Errorf("the limits are %+v", got)
	}
	change(catalog.Delete(catalog.Permission{VHost: "/", User: "ann"}))
	expect("false false false false false")
}

func TestSummaryMayLookButNotTouch(t *testing.T) {
	s := &auth.Summary{User: "olga", VHosts: []string{"/"}}
	if s.Rights(t.Context(), "other") != nil || s.Rights(t.Context(), "/").Allows(auth.Read, auth.Queue, "q") || auth.InCatalog(s) {
		t.Error("a summary has more than its vhosts")
	}
}

// counting allows every key but "no", and counts the questions.
type counting int

func (c *counting) Matches(key string) bool {
	*c++
	return key != "no"
}

func TestKeyCacheRemembersOnlyWhatIsAllowedAndIsBounded(t *testing.T) {
	asked := new(counting)
	cache := auth.KeyCache{Matcher: asked}
	for range 2 {
		if !cache.Allows([]byte("yes")) || cache.Allows([]byte("no")) {
			t.Fatal("the cache changes the answer")
		}
	}
	if *asked != 3 {
		t.Errorf("the matcher was asked %d times", *asked)
	}
	for i := range 1000 {
		cache.Allows([]byte(strconv.Itoa(i)))
	}
	*asked = 0
	if !cache.Allows([]byte("yes")) || *asked != 1 {
		t.Error("the cache has kept every key")
	}
}

func TestParseSASL(t *testing.T) {
	ann, login := auth.Credentials{Name: "ann", Password: "pw"}, frame.Table{}.With("LOGIN", frame.String("ann"))
	for _, tc := range []struct {
		mechanism, response string
		want                auth.Credentials // zero if it is malformed
	}{
		{"PLAIN", "\x00ann\x00pw", ann},
		{"PLAIN", "ann\x00ann\x00pw", ann},
		{"PLAIN", "bob\x00ann\x00pw", auth.Credentials{}},
		{"PLAIN", "\x00ann\x00pw\x00", auth.Credentials{}},
		{"PLAIN", "\x00ann", auth.Credentials{}},
		{"AMQPLAIN", string(login.With("PASSWORD", frame.String("pw"))), ann},
		{"AMQPLAIN", string(login), auth.Credentials{}},
		{"EXTERNAL", "bob", auth.Credentials{Proof: auth.Verified, Name: "certified"}},
		{"ANONYMOUS", "bob", auth.Credentials{Proof: auth.Anonymous}},
		{"GSSAPI", "", auth.Credentials{}},
	} {
		if got, ok := auth.ParseSASL(tc.mechanism, tc.response, "certified"); got != tc.want || ok != (tc.want != auth.Credentials{}) {
			t.Errorf("%s %q: got %+v, %v", tc.mechanism, tc.response, got, ok)
		}
	}
}

func TestOfferLeavesOutWhatCannotWork(t *testing.T) {
	configured := []string{"EXTERNAL", "GSSAPI", "ANONYMOUS", "PLAIN"}
	if got := new(auth.Service).Offer(configured, true); !slices.Equal(got, []string{"EXTERNAL", "ANONYMOUS", "PLAIN"}) {
		t.Errorf("with a certificate: %v", got)
	}
	if got := (&auth.Service{AnonymousUser: "none"}).Offer(configured, false); !slices.Equal(got, []string{"PLAIN"}) {
		t.Errorf("with no certificate and no anonymous user: %v", got)
	}
}
