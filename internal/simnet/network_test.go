package simnet

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

var left, right = netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")

// pair is a connection from the left host to the right one.
type pair struct {
	*Network
	left, right *Host
	near, far   net.Conn
}

func withPair(t *testing.T, options Options, test func(*testing.T, pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := pair{Network: New(options)}
		p.left, p.right = p.Start(left), p.Start(right)
		listener, err := p.right.Listen(1)
		expectError(t, err, nil)
		p.near, err = p.left.Dial(t.Context(), "10.0.0.2:1")
		expectError(t, err, nil)
		p.far, err = listener.Accept()
		expectError(t, err, nil)
		test(t, p)
	})
}

func expectError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func write(t *testing.T, c net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(c, text)
	expectError(t, err, nil)
}

// expectRead reads for a minute. It ends with nil at the end of the stream.
func expectRead(t *testing.T, c net.Conn, want string, end error) {
	t.Helper()
	expectError(t, c.SetReadDeadline(time.Now().Add(time.Minute)), nil)
	got, err := io.ReadAll(c)
	if string(got) != want || !errors.Is(err, end) {
		t.Fatalf("read %q, %v; want %q, %v", got, err, want, end)
	}
}

func TestACutHoldsOneDirectionUntilItHeals(t *testing.T) {
	withPair(t, Options{}, func(t *testing.T, p pair) {
		p.Cut(left, right)
		write(t, p.near, "held")
		write(t, p.far, "passes")
		expectRead(t, p.near, "passes", os.ErrDeadlineExceeded)
		expectError(t, p.near.Close(), nil)
		expectRead(t, p.far, "", os.ErrDeadlineExceeded)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := p.left.Dial(ctx, "10.0.0.2:1")
		expectError(t, err, context.DeadlineExceeded)
		p.Heal()
		expectRead(t, p.far, "held", nil)
	})
}

func TestAKilledHostClosesItsConnections(t *testing.T) {
	withPair(t, Options{}, func(t *testing.T, p pair) {
		write(t, p.far, "last")
		p.right.Kill()
		expectRead(t, p.near, "last", nil)
		_, err := p.near.Write([]byte("x"))
		expectError(t, err, syscall.EPIPE)
		_, err = p.left.Dial(t.Context(), "10.0.0.2:1")
		expectError(t, err, syscall.ECONNREFUSED)
	})
}

func TestAHostWithoutPowerIsSilentUntilItRestarts(t *testing.T) {
	withPair(t, Options{}, func(t *testing.T, p pair) {
		write(t, p.far, "lost")
		p.right.PowerOff()
		write(t, p.near, "unanswered")
		expectRead(t, p.near, "", os.ErrDeadlineExceeded)
		p.Start(right)
		expectRead(t, p.near, "", nil)
	})
}

func TestAFullWindowBlocksTheSender(t *testing.T) {
	withPair(t, Options{}, func(t *testing.T, p pair) {
		expectError(t, p.near.SetWriteDeadline(time.Now().Add(time.Minute)), nil)
		if n, err := p.near.Write(make([]byte, window+1)); n != window || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("wrote %d bytes, %v", n, err)
		}
	})
}

func TestTheSeedDecidesTheDelay(t *testing.T) {
	delay := func(seed uint64) (took time.Duration) {
		withPair(t, Options{MaxDelay: time.Second, Seed: seed}, func(t *testing.T, p pair) {
			start := time.Now()
			write(t, p.near, "x")
			_, err := p.far.Read(make([]byte, 1))
			expectError(t, err, nil)
			took = time.Since(start)
		})
		return took
	}
	if first, again, other := delay(1), delay(1), delay(2); first != again || first == other || first > time.Second {
		t.Errorf("seeds 1, 1 and 2 gave delays of %v, %v and %v", first, again, other)
	}
}
