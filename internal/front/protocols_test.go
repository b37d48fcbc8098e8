package front_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// These tests hold AMQP, STOMP and OpenWire to the same behaviour.

func expectText(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %v, want %q", got, want)
	}
}

func TestOutsiderHasExactlyItsRights(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, p protocol) {
		c := p.connect(f, "olga", ordinary)
		must(t, c.publish("mine.1"))
		must(t, c.consume("mine"))
		expectText(t, c.publish("theirs.1"), "write access to topic 'theirs.1' in exchange 'amq.topic' in vhost '/' refused for user 'olga'")
		expectText(t, p.connect(f, "omar", ordinary).consume("theirs"), "read access to queue 'theirs' in vhost '/' refused for user 'omar'")
	})
}

func TestOutsiderHasItsOwnLimits(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, p protocol) {
		p.connect(f, "olga", ordinary)
		if p.dial(f).login("olga", ordinary) == nil {
			t.Fatal("a second connection was let in")
		}
		f.expectLog("user connection limit (1) is reached")
	})
}

func TestOutsiderIsNotTheCatalogUserOfItsName(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, p protocol) {
		c := p.connect(f, "guest", ordinary)
		must(t, f.Undefine(catalog.User{Name: "guest"}))
		must(t, c.publish("mine"))
		expectText(t, c.consume("theirs"), "refused for user 'guest'")
	})
}

func TestHangingLoginHoldsUpNobody(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, p protocol) {
		var hanging []context.Context
		results := make(chan error, 2)
		for _, password := range []string{hangsAtLogin, hangsAtVHost} {
			c := p.dial(f)
			go func() { results <- c.login("olga", password) }()
			hanging = append(hanging, receive(t, f.directory.hanging))
		}
		for _, other := range protocols {
			must(t, other.connect(f, "guest", "guest").publish("any"))
		}
		if hanging[0].Err() != nil || hanging[1].Err() != nil || len(results) > 0 {
			t.Fatal("a login has stopped hanging")
		}
		must(t, f.Stop())
		for range hanging {
			if receive(t, results) == nil {
				t.Error("a login succeeded")
			}
		}
	})
}

func TestConnectionEndsWhenItsCredentialsExpire(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, p protocol) {
		expectText(t, p.connect(f, "olga", expiresSoon).closeReason(), "the credentials have expired")
	})
}

func TestLogNamesTheUserOfAConnection(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, p protocol) {
		c := p.connect(f, "olga", ordinary)
		f.expectLog("opened a connection", "user=olga")
		f.Connections("/")[0].Disconnect("enough")
		expectText(t, c.closeReason(), "enough")
		f.expectLog("level=WARN", "closing "+p.noun, "user=olga", "enough")
		f.expectLog("closed a connection", "user=olga")
	})
}

func TestFailedSyncIsReportedAndLogged(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, p protocol) {
		must(t, f.Define(catalog.Binding{VHost: "/", Source: "amq.topic", Destination: "mine", Key: "#"}))
		c := p.connect(f, "guest", "guest")
		must(t, c.publish("first"))
		f.onSync(func() error {
			if f.Queue("/", "mine").Info().Enqueued < 2 { // a sync in the background must not meet the error first
				return nil
			}
			return syscall.EIO
		})
		if c.publish("second") == nil {
			t.Fatal("the message was confirmed")
		}
		f.expectLog("level=ERROR", "cannot sync", syscall.EIO.Error())
	})
}

func TestAlarmHoldsAPublishUntilItClears(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, p protocol) {
		c, result := p.connect(f, "guest", "guest"), make(chan error, 1)
		listed := f.Connections("/")[0]
		f.Alarms.Set("memory", true)
		go func() { result <- c.publish("any") }()
		eventually(t, "the block", func() bool { return listed.Info().State == "blocked" })
		must(t, p.connect(f, "guest", "guest").consume("mine"))
		if len(result) > 0 {
			t.Fatal("the publish was answered during the alarm")
		}
		f.Alarms.Set("memory", false)
		must(t, receive(t, result))
		expectText(t, listed.Info().State, "running")
	})
}

func TestParsingStopsWhileOutputIsBackedUp(t *testing.T) {
	t.Parallel()
	// Each of these gets a refusal of many times its size, and the connection goes on.
	const unknownType = 200
	requests := map[string][]byte{
		"STOMP":    []byte("ABORT\n\n\x00"),
		"OpenWire": new(codec.Codec).Append(nil, codec.Header{Type: unknownType, ResponseRequired: true}, new(codec.Empty)),
	}
	for _, p := range protocols[1:] {
		t.Run(p.name, func(t *testing.T) {
			f := start(t)
			socket := dial(t, p.address(f))
			must(t, p.client(socket).login("guest", "guest"))
			listed, flood := f.Connections("/")[0], bytes.Repeat(requests[p.name], 1<<17)
			// The kernel's buffers are filled first, or they would take up what one read asks for beyond the cap.
			for listed.Info().SendPending < backlogCap/2 {
				before := listed.Info().RecvBytes
				n, err := socket.Write(flood[:1000*len(requests[p.name])])
				must(t, err)
				eventually(t, "the read", func() bool { return listed.Info().RecvBytes >= before+uint64(n) })
			}
			rest := flood
			eventually(t, "the backlog", func() bool {
				must(t, socket.SetWriteDeadline(time.Now().Add(10*time.Millisecond)))
				n, err := socket.Write(rest)
				if !errors.Is(err, os.ErrDeadlineExceeded) {
					must(t, err)
				}
				rest = rest[n:]
				if len(rest) == 0 {
					rest = flood
				}
				return listed.Info().SendPending >= backlogCap-256<<10 // the kernel may have taken a little more
			})
			if pending := listed.Info().SendPending; pending > backlogCap+4096 {
				t.Errorf("%d bytes of output are waiting", pending)
			}
		})
	}
}
