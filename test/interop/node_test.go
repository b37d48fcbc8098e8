//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestAmqplib(t *testing.T) {
	prefix := installed(t, "node/package-lock.json", "", func(dir string) {
		target.Must(t, os.CopyFS(dir, os.DirFS("node")))
		tool(t, "npm", "ci", "--ignore-scripts", "--no-audit", "--prefix", dir)
	})
	amqplib := func(name, frameMax string) program {
		return program{
			dir:  "node",
			env:  []string{"AMQPLIB=" + filepath.Join(prefix, "node_modules", name), "FRAME_MAX=" + frameMax},
			args: []string{"node", "--test", "--test-reporter=spec", "--test-force-exit", "amqplib.test.js"},
		}
	}

	t.Run("current", func(t *testing.T) { amqplib("amqplib", "131072").run(t, anyBroker(t)) })
	t.Run("old", func(t *testing.T) {
		target.Differs(t, "RabbitMQ 4.1 and later refuse a frame_max of 4096")
		amqplib("amqplib-old", "4096").run(t, anyBroker(t))
	})
}
