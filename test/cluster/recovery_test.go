package cluster_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/internal/clustertest"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestNodesRestartInAnyOrder(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	a, b, d := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	a.Stop()
	addVHost(t, b, "unknown-to-the-first")
	b.Kill()
	d.Stop()

	a.Start().CtlFails("", "add_vhost", "refused")
	b.Start()
	awaitVHost(t, "unknown-to-the-first", a)
	addVHost(t, a, "later")
	awaitVHost(t, "later", b, d.Start())
	awaitMembers(c.Nodes)
}

func TestTwoNodesWithOneDown(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 2)
	a, b := c.Nodes[0], c.Nodes[1]
	b.Ctl("stop_app")
	a.Ctl("add_vhost", "while-it-only-votes")
	b.Kill()
	a.AwaitStatus("the loss of the majority", func(s clustertest.Status) bool { return !s.Majority })
	a.CtlFails("", "add_vhost", "refused")
	a.CtlFails("force_boot", "forget_cluster_node", b.Name)
	a.Open() // clients still log in
	b.Start()
	addVHost(t, a, "again")
	if got := b.Ctl("-s", "list_vhosts"); got != "/\nagain\nwhile-it-only-votes\n" {
		t.Errorf("the vhosts are %q", got)
	}
}

func TestAPausedOrCutOffNodeIsMissedAndComesBack(t *testing.T) {
	t.Parallel()
	c := clustertest.StartRelayed(t, 3)
	a, b, d := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	c.Isolate(a)
	clustertest.AwaitRunning(a)
	clustertest.AwaitRunning(b, d)
	a.CtlFails("", "add_vhost", "minority")
	addVHost(t, b, "majority")
	c.Heal()
	awaitVHost(t, "majority", a)

	d.Pause()
	clustertest.AwaitRunning(a, b)
	addVHost(t, a, "paused")
	d.Resume()
	awaitVHost(t, "paused", d)
	if got := d.Ctl("list_vhosts"); strings.Contains(got, "minority") {
		t.Errorf("a refused change took effect:\n%s", got)
	}
}

func TestForceBoot(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	a, b, d := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	d.Ctl("add_vhost", "before")
	d.Ctl("stop_app")
	d.Ctl("force_boot")
	d.Ctl("start_app")
	d.AwaitLog("force_boot is not needed")
	awaitMembers(c.Nodes)

	for _, n := range c.Nodes {
		n.Kill()
	}
	expectText(t, d.Ctl("force_boot", "--data-dir", d.DataDir), "carry on alone", "loses")
	d.Start().Ctl("add_vhost", "after")
	awaitMembers(only(d))

	a.Start().AwaitLog("different clusters")
	a.Ctl("stop_app")
	a.CtlFails("nothing was deleted", "reset")
	a.Ctl("force_reset")
	a.Join(d)
	awaitVHost(t, "before", a)
	awaitVHost(t, "after", a)
	b.Start().AwaitLog("different clusters")
	d.Stop()
	d.Start()
	awaitMembers(only(a, d))
}

func TestLostFilesAreRebuiltFromTheOthers(t *testing.T) {
	t.Parallel()
	scribble := func(path string) error {
		content, err := os.ReadFile(path)
		target.Must(t, err)
		return os.WriteFile(path, bytes.Repeat([]byte{0xa5}, len(content)), 0o600)
	}
	for name, damage := range map[string]struct {
		dir    string
		damage func(path string) error
	}{
		"damaged catalog": {"catalog", scribble}, "missing catalog": {"catalog", os.Remove},
		"damaged log": {"raft", scribble}, "missing log": {"raft", os.Remove},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := clustertest.Start(t, 3)
			a, b, d := c.Nodes[0], c.Nodes[1], c.Nodes[2]
			a.Ctl("add_vhost", "before")
			a.Stop()
			paths, err := filepath.Glob(filepath.Join(a.DataDir, damage.dir, "*"))
			target.Must(t, err)
			for _, path := range paths {
				target.Must(t, damage.damage(path))
			}
			addVHost(t, b, "meanwhile")
			a.Start().AwaitLog("lost, and")
			awaitVHost(t, "before", a)
			awaitVHost(t, "meanwhile", a)

			a.Ctl("change_cluster_node_type", "disc") // which waits until it votes
			d.Kill()
			addVHost(t, a, "with-its-vote")
		})
	}
}
