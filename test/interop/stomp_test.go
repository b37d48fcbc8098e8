//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

// stompBroker returns the broker under test, and the variable that tells a
// program where its STOMP is. For a running broker, ours must say so.
func stompBroker(t *testing.T, variable string) (broker, string) {
	t.Helper()
	if os.Getenv(target.URLVariable) != "" {
		address := os.Getenv("LEVERET_TEST_" + variable)
		if address == "" {
			t.Skipf("$%s is set and $LEVERET_TEST_%s is not", target.URLVariable, variable)
		}
		return anyBroker(t), variable + "=" + address
	}
	running := process.Start(t, "--data-dir", t.TempDir())
	return broker{url: portable(running.AMQPURL)}, variable + "=" + map[string]string{
		"STOMP":     "127.0.0.1:" + running.Ports["--stomp-port"],
		"WEB_STOMP": strings.Replace(running.HTTPURL, "http", "ws", 1) + "/ws",
	}[variable]
}

func TestStompPy(t *testing.T) {
	b, address := stompBroker(t, "STOMP")
	unittest(t, "test_stomp", address).run(t, b)
}

func TestStompJS(t *testing.T) {
	b, address := stompBroker(t, "WEB_STOMP")
	prefix := installed(t, "stompjs/package-lock.json", "", func(dir string) {
		target.Must(t, os.CopyFS(dir, os.DirFS("stompjs")))
		tool(t, "npm", "ci", "--ignore-scripts", "--no-audit", "--prefix", dir)
	})
	program{
		dir:  "stompjs",
		env:  []string{address, "NODE_PATH=" + filepath.Join(prefix, "node_modules")},
		args: []string{"node", "--test", "--test-reporter=spec", "--test-force-exit", "stompjs.test.js"},
	}.run(t, b)
}
