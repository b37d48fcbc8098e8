package netio_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveretmq/leveret/internal/simnet"
	"github.com/leveretmq/leveret/netio"
)

// memoryEcho returns its input, and says goodbye at its timer or a shutdown.
type memoryEcho struct {
	conn   *netio.Conn
	closed chan error
}

func (e *memoryEcho) Receive(data []byte) (used, need int) {
	e.conn.Commit(append(e.conn.Buffer(), data...))
	return len(data), 0
}

func (e *memoryEcho) Shutdown() {
	e.conn.Commit(append(e.conn.Buffer(), "bye"...))
	e.conn.Close()
}

func (e *memoryEcho) Drained()         {}
func (e *memoryEcho) OnTimer()         { e.Shutdown() }
func (e *memoryEcho) Closed(err error) { e.closed <- err }

// withMemoryEcho connects a client to an echo whose timer is an hour away.
func withMemoryEcho(t *testing.T, test func(t *testing.T, client net.Conn, closed <-chan error)) {
	synctest.Test(t, func(t *testing.T) {
		host := simnet.New(simnet.Options{}).Start(netip.MustParseAddr("10.0.0.1"))
		listener, listenErr := host.Listen(1)
		client, dialErr := host.Dial(t.Context(), "10.0.0.1:1")
		engine := netio.StartInMemory(netio.Options{})
		if err := errors.Join(listenErr, dialErr); err != nil {
			t.Fatal(err)
		}
		closed := make(chan error, 1)
		go engine.Serve(listener, func(c *netio.Conn) netio.Handler {
			c.SetTimer(time.Now().Add(time.Hour))
			return &memoryEcho{c, closed}
		})
		defer func() {
			host.Kill()
			if err := engine.Stop(t.Context()); err != nil {
				t.Error(err)
			}
		}()
		test(t, client, closed)
	})
}

func TestMemoryEngineHoldsBackAClientThatDoesNotRead(t *testing.T) {
	withMemoryEcho(t, func(t *testing.T, client net.Conn, closed <-chan error) {
		sent := make([]byte, 32<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		written := make(chan error, 1)
		go func() {
			_, err := client.Write(sent)
			written <- err
		}()
		synctest.Wait()
		if len(written) > 0 {
			t.Fatal("all input was taken while no output was read")
		}
		got := make([]byte, len(sent))
		if _, err := io.ReadFull(client, got); err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("the echo differs: %v", err)
		}
		_ = client.Close()
		if err := <-closed; !errors.Is(err, io.EOF) {
			t.Errorf("closed with %v", err)
		}
	})
}

func TestMemoryEngineKeepsVirtualTime(t *testing.T) {
	withMemoryEcho(t, func(t *testing.T, client net.Conn, _ <-chan error) {
		start := time.Now()
		got, err := io.ReadAll(client)
		if late := time.Since(start) - time.Hour; string(got) != "bye" || err != nil || late < 0 || late > 200*time.Millisecond {
			t.Errorf("read %q, %v, %v after the timer", got, err, late)
		}
	})
}
