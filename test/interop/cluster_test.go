//go:build interop

package interop

import (
	"os"
	"testing"

	"github.com/leveretmq/leveret/test/internal/clustertest"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestThroughACluster(t *testing.T) {
	if os.Getenv(target.URLVariable) != "" {
		t.Skipf("the broker at $%s is not a cluster of ours", target.URLVariable)
	}
	for _, kind := range []string{"classic", "replicated"} {
		t.Run(kind, func(t *testing.T) {
			_, gateway := startWithGateway(t)
			if kind == "replicated" {
				gateway.Ctl("set_policy", "mirror", ".*", `{"ha-mode":"all"}`)
			}
			b := broker{url: portable(gateway.AMQPURL)}
			t.Run("STOMP", func(t *testing.T) { unittest(t, "test_stomp", "STOMP="+gateway.STOMPAddr).run(t, b) })
			t.Run("JMS", func(t *testing.T) {
				junit := compileJMS(t, "jms/client", "tcp://"+gateway.OpenWireAddr, true, "-Dclient.version=6.3.3")
				junit(append(portableJMS, "LeveretTest")...).run(t, b)
			})
		})
	}
}

// startWithGateway starts two nodes, and a third that holds no queues.
func startWithGateway(t *testing.T) (*clustertest.Cluster, *clustertest.Node) {
	t.Helper()
	c := clustertest.Start(t, 2, "--cluster-silence", "1m") // the largest message can stall a node on a busy machine
	gateway := c.Add("--no-queues").Start()
	gateway.Join(c.Nodes[0])
	clustertest.AwaitRunning(c.Nodes...)
	return c, gateway
}
