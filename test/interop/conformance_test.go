//go:build interop

package interop

import (
	"os"
	"os/exec"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestConformanceThroughANodeThatHoldsNoQueues(t *testing.T) {
	c, gateway := startWithGateway(t)

	var q struct{ Node string }
	_, err := gateway.Open().QueueDeclare("probe", true, false, false, false, nil)
	target.Must(t, err)
	gateway.Get("queues/%2F/probe", &q)
	if c.Named(q.Node) == gateway {
		t.Fatal("the node holds the queue that was declared through it")
	}
	suite := exec.Command("go", "test", "-count=1", "../conformance")
	suite.Env = append(os.Environ(), target.URLVariable+"="+gateway.AMQPURL)
	if output, err := suite.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
