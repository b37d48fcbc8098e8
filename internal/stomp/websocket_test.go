package stomp_test

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/node"
	"github.com/leveretmq/leveret/leverettest"
)

type webClient struct {
	*testing.T
	ctx context.Context
	ws  *websocket.Conn
}

func dialWeb(t *testing.T, b *leverettest.Broker, options websocket.DialOptions) (*webClient, int) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	options.Subprotocols = []string{"v10.stomp", "Bearer abc==", "v12.stomp"}
	ws, response, err := websocket.Dial(ctx, b.HTTPURL+"/ws", &options)
	if response == nil {
		t.Fatal(err)
	}
	if ws != nil {
		ws.SetReadLimit(-1)
		t.Cleanup(func() { _ = ws.CloseNow() })
	}
	return &webClient{t, ctx, ws}, response.StatusCode
}

func (c *webClient) write(kind websocket.MessageType, text string) {
	must(c.T, c.ws.Write(c.ctx, kind, []byte(text)))
}

// expect checks that the next message, heart-beats aside, is one whole frame.
func (c *webClient) expect(kind websocket.MessageType, command, body string) {
	c.Helper()
	got, data, err := c.ws.Read(c.ctx)
	if text := strings.TrimSuffix(string(data), "\n"); err == nil && text == "" {
		c.expect(kind, command, body)
	} else if err != nil || got != kind || !strings.HasPrefix(text, command+"\n") || !strings.HasSuffix(text, body+"\x00") || strings.Count(text, "\x00") != 1 {
		c.Fatalf("got %v %.200q and %v, want %v %s", got, data, err, kind, command)
	}
}

func TestWebSocketCarriesOneFramePerMessage(t *testing.T) {
	t.Parallel()
	b := leverettest.Start(t)
	c, _ := dialWeb(t, b, websocket.DialOptions{HTTPHeader: http.Header{"Origin": {b.HTTPURL}}})
	if c.ws.Subprotocol() != "v12.stomp" {
		t.Errorf("the subprotocol is %q", c.ws.Subprotocol())
	}
	c.write(websocket.MessageText, "CO")
	c.write(websocket.MessageBinary, "NNECT\n\n\x00")
	c.expect(websocket.MessageText, "CONNECTED", "")

	large, sender := strings.Repeat("é", 100<<10), connect(t, b.STOMPAddr)
	sender.do("SEND", "\xff", "destination:/queue/q")
	c.write(websocket.MessageText, encode("SEND", large, "destination:/queue/q")+encode("SEND", "small", "destination:/queue/q")+
		encode("SUBSCRIBE", "", "destination:/queue/q"))
	c.expect(websocket.MessageBinary, "MESSAGE", "\xff")
	c.expect(websocket.MessageText, "MESSAGE", large)
	c.expect(websocket.MessageText, "MESSAGE", "small")
	c.write(websocket.MessageText, encode("DISCONNECT", "", "receipt:bye"))
	c.expect(websocket.MessageText, "RECEIPT", "")
	if _, _, err := c.ws.Read(c.ctx); websocket.CloseStatus(err) != websocket.StatusNormalClosure {
		t.Errorf("it ends with %v", err)
	}
}

func TestWebSocketDistrustsOtherSites(t *testing.T) {
	t.Parallel()
	b := leverettest.Start(t)
	foreign := http.Header{"Origin": {"http://site.example"}}
	if _, status := dialWeb(t, b, websocket.DialOptions{HTTPHeader: foreign}); status != http.StatusForbidden {
		t.Errorf("another site's page gets %d", status)
	}
	// Only the Host header has that name: the socket still goes to the test's broker.
	for _, login := range [][]string{nil, {"login:guest", "passcode:guest"}} {
		c, _ := dialWeb(t, b, websocket.DialOptions{HTTPHeader: foreign, Host: "site.example"})
		c.write(websocket.MessageText, encode("CONNECT", "", login...))
		c.expect(websocket.MessageText, "ERROR", "")
	}
}

func TestSettingsReachTheServer(t *testing.T) {
	t.Parallel()
	settings := config.Default()
	settings.DataDir, settings.FreePorts, settings.Loops = t.TempDir(), true, 1
	settings.StompOrigins, settings.HandshakeTimeout = []string{"*.example"}, 10*time.Millisecond
	n, err := node.Start(node.Options{Config: settings, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, n.Stop()) })
	b := &leverettest.Broker{HTTPURL: "http://" + n.Addr("http").String()}
	c, status := dialWeb(t, b, websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"http://site.example"}}})
	if status != http.StatusSwitchingProtocols {
		t.Fatalf("a listed site's page gets %d", status)
	}
	c.expect(websocket.MessageText, "ERROR", "No CONNECT frame came in time")
}
