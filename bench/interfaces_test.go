package bench

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/leverettest"
)

// everyInterface starts a broker, and returns its AMQP URL and the flags that give the broker "a" all the rest.
// It is its own other node, since a cluster takes processes.
func everyInterface(t *testing.T) (url, flags string) {
	b := leverettest.Start(t)
	return b.AMQPURL, fmt.Sprintf("--url a=amqps://%s --url a=stomp://%s --url a=ws%s/ws --url a=%s --other-node a=%s",
		behindTLS(t, b.AMQPURL), b.STOMPAddr, strings.TrimPrefix(b.HTTPURL, "http"), b.HTTPURL, b.AMQPURL)
}

// behindTLS returns an address that leads through TLS to a broker. The certificate is httptest's,
// which is always the same, as it must be: a process reads its roots once.
func behindTLS(t *testing.T, url string) string {
	borrowed := httptest.NewTLSServer(nil)
	borrowed.Close()
	roots := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: borrowed.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", roots)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: borrowed.TLS.Certificates})
	if err != nil {
		t.Fatal(err)
	}
	return proxy(t, listener, url, func(sent []byte) []byte { return sent })
}

// proxy leads a listener's connections to a broker, and returns its address. Each read from a client passes through edit.
func proxy(t *testing.T, listener net.Listener, url string, edit func([]byte) []byte) string {
	t.Cleanup(func() { _ = listener.Close() })
	broker, err := client.ParseURL(url)
	if err != nil {
		t.Fatal(err)
	}
	forward := func(near net.Conn) {
		defer func() { _ = near.Close() }()
		far, err := net.Dial("tcp", broker.HostPort)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(editor{far, edit}, near)
			_ = far.Close()
		}()
		_, _ = io.Copy(near, far)
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(near)
		}
	}()
	return listener.Addr().String()
}

type editor struct {
	to   io.Writer
	edit func([]byte) []byte
}

func (e editor) Write(p []byte) (int, error) { return e.to.Write(e.edit(p)) }

func TestBrokerThatLacksAFeatureIsShownSo(t *testing.T) {
	url := leverettest.Start(t).AMQPURL
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	// Under these names the broker knows the features no better than one without them.
	misspell := strings.NewReplacer("x-selector", "y-selector", "x-group-id", "y-group-id", "x-delayed-message", "x-unknown-message")
	poorer := proxy(t, listener, url, func(sent []byte) []byte { return []byte(misspell.Replace(string(sent))) })
	for name, want := range map[string]string{
		"selectors": "selectors", "groups --ack-every 1 --prefetch 1": "message groups", "delay": "delayed exchanges",
		"stomp": "stomp://", "tls-small": "amqps://", "shovel": "http://", "other-node": "--other-node",
	} {
		got := measure(t, "amqp://"+poorer, "--window 500 --duration 1m --load "+name).Loads[0].Results[0]
		if got.Lacks != want || len(got.Rounds) > 0 {
			t.Errorf("%s: got %+v, want a lack of %s", name, got, want)
		}
	}
}

func TestBrokerWithOnlySTOMPRunsOnlyThat(t *testing.T) {
	page := filepath.Join(t.TempDir(), "report.html")
	loads := measure(t, "stomp://"+leverettest.Start(t).STOMPAddr, "--load small,stomp --window 100 --rounds 2 --html "+page+brief).Loads
	if small, stomp := loads[0].Results[0], loads[1].Results[0]; small.Lacks != "amqp://" || len(stomp.Rounds) != 2 {
		t.Errorf("got %+v and %+v", small, stomp)
	}
}
