package front_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
)

const patience = 30 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("gave up waiting on a channel")
	}
	return value
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	return socket
}

// fixture is a broker on one loop, with the durable queues mine and theirs, whose users come from a directory and then from its catalog.
type fixture struct {
	*rig.Rig
	t         *testing.T
	disk      *simdisk.Disk
	directory *directory
	log       *slog.Logger

	mu     sync.Mutex
	logged strings.Builder
}

func start(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, disk: simdisk.New(simdisk.Options{}), directory: &directory{hanging: make(chan context.Context, 1)}}
	f.log = slog.New(slog.NewTextHandler(f, &slog.HandlerOptions{Level: slog.LevelDebug}))
	f.Rig = rig.Start(t, rig.Options{Dirs: f.disk.Dir, Logger: f.log, Authenticator: func(users *auth.Users) auth.Authenticator {
		f.directory.next = users
		return f.directory
	}})
	must(t, f.Define(catalog.Queue{VHost: "/", Name: "mine", Durable: true}, catalog.Queue{VHost: "/", Name: "theirs", Durable: true}))
	return f
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.logged.Write(line)
}

// expectLog waits for one line that has all the parts.
func (f *fixture) expectLog(parts ...string) {
	f.t.Helper()
	eventually(f.t, "a line in the log with "+strings.Join(parts, " and "), func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
	lines:
		for line := range strings.Lines(f.logged.String()) {
			for _, part := range parts {
				if !strings.Contains(line, part) {
					continue lines
				}
			}
			return true
		}
		return false
	})
}

// onSync has each sync of the disk call a function first.
func (f *fixture) onSync(hook func() error) {
	f.disk.SetHook(func(call simdisk.Call) error {
		if call.Op != simdisk.OpSync {
			return nil
		}
		return hook()
	})
}

// directory is an outside backend. It takes any name with one of these passwords, which say how the login goes.
type directory struct {
	next    auth.Authenticator
	hanging chan context.Context
}

const (
	ordinary     = "ordinary"
	administers  = "administers"
	expiresSoon  = "expires-soon"
	hangsAtLogin = "hangs-at-login"
	hangsAtVHost = "hangs-at-vhost"
)

func (d *directory) Authenticate(ctx context.Context, c auth.Credentials) (auth.Principal, error) {
	p := &outsider{directory: d, name: c.Name, password: c.Password}
	switch c.Password {
	case ordinary, administers, hangsAtVHost:
	case expiresSoon:
		p.expires = time.Now().Add(time.Second)
	case hangsAtLogin:
		d.hang(ctx)
		return nil, errors.New("the directory does not answer")
	default:
		return d.next.Authenticate(ctx, c)
	}
	return p, nil
}

func (d *directory) hang(ctx context.Context) {
	d.hanging <- ctx
	<-ctx.Done()
}

// outsider may have one connection to the vhost /, read the queue mine, and send to amq.topic with keys that start with "mine".
type outsider struct {
	directory      *directory
	name, password string
	expires        time.Time
}

func (o *outsider) Name() string       { return o.name }
func (o *outsider) Expires() time.Time { return o.expires }
func (o *outsider) Limits() auth.Limits {
	return auth.Limits{Connections: 1, Channels: auth.NoLimits.Channels}
}

func (o *outsider) Tags() []string {
	if o.password == administers {
		return []string{"administrator"}
	}
	return []string{"management"}
}

func (o *outsider) Refresh(context.Context) (auth.Principal, error) { return o, nil }

func (o *outsider) Rights(ctx context.Context, vhost string) auth.Rights {
	if o.password == hangsAtVHost {
		o.directory.hang(ctx)
	}
	if vhost != "/" {
		return nil
	}
	return outsiderRights{}
}

type outsiderRights struct{}

func (outsiderRights) Admitted() bool                            { return true }
func (outsiderRights) AllowsAll(auth.Access) bool                { return false }
func (outsiderRights) Impersonator() bool                        { return false }
func (r outsiderRights) Topics(auth.Access, string) auth.Matcher { return r }
func (outsiderRights) Matches(key string) bool                   { return strings.HasPrefix(key, "mine") }

func (outsiderRights) Allows(a auth.Access, kind auth.Kind, name string) bool {
	return a == auth.Read && kind == auth.Queue && name == "mine" || a == auth.Write && kind == auth.Exchange && name == "amq.topic"
}
