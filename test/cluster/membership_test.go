package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/internal/clustertest"
	"github.com/leveretmq/leveret/test/internal/target"
)

// awaitMembers waits until each of the nodes lists just these as the members, and ram as the RAM nodes.
func awaitMembers(nodes []*clustertest.Node, ram ...*clustertest.Node) {
	disc := slices.DeleteFunc(slices.Clone(nodes), func(n *clustertest.Node) bool { return slices.Contains(ram, n) })
	for _, n := range nodes {
		n.AwaitStatus(fmt.Sprint(n.Name, " to list the members ", clustertest.Names(nodes...)), func(s clustertest.Status) bool {
			return slices.Equal(s.Disc, clustertest.Names(disc...)) && slices.Equal(s.RAM, clustertest.Names(ram...)) && slices.Equal(s.Running, clustertest.Names(nodes...))
		})
	}
}

func only(nodes ...*clustertest.Node) []*clustertest.Node { return nodes }

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func awaitVHost(t *testing.T, name string, nodes ...*clustertest.Node) {
	t.Helper()
	for _, n := range nodes {
		target.Eventually(t, "the vhost "+name+" on "+n.Name, func() bool { return slices.Contains(strings.Fields(n.Ctl("-s", "list_vhosts")), name) })
	}
}

// addVHost tries until a change to the definitions goes through.
func addVHost(t *testing.T, n *clustertest.Node, name string) {
	t.Helper()
	target.Eventually(t, n.Name+" to add a vhost", func() bool {
		_, status := n.TryCtl("add_vhost", name)
		return status == 0
	})
}

func TestAnOperatorsRound(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a, b, d := c.Add().Start(), c.Add().Start(), c.Add().Start()
	a.Ctl("add_vhost", "kept")
	b.Ctl("add_vhost", "discarded")

	b.CtlFails("stop_app", "join_cluster", a.Target())
	b.Ctl("stop_app")
	b.CtlFails("the node at "+a.ClusterAddr+" is "+a.Name, "join_cluster", "other@"+a.ClusterAddr)
	expectText(t, b.Ctl("join_cluster", a.Target()), "Clustering node "+b.Name, "2 virtual hosts, 1 users")
	expectText(t, b.Ctl("join_cluster", a.Target()), "already a member")
	b.Ctl("start_app")
	d.Join(b)
	awaitMembers(c.Nodes)
	for _, n := range c.Nodes {
		names := strings.Join(clustertest.Names(c.Nodes...), "\n")
		expectText(t, n.Ctl("cluster_status"), "Cluster name: "+a.Name, "Disk Nodes\n\n"+names+"\n\nRunning Nodes\n\n"+names,
			"Node: "+d.Name+", interface: "+d.IP+", port: 21005, protocol: clustering")
		if got := n.Ctl("-s", "list_vhosts"); got != "/\nkept\n" {
			t.Errorf("%s has the vhosts %q", n.Name, got)
		}
	}
	d.Ctl("set_cluster_name", "farm")
	a.AwaitStatus("the new name", func(s clustertest.Status) bool { return s.Name == "farm" })

	a.Ctl("stop")
	clustertest.AwaitRunning(b, d)
	addVHost(t, b, "meanwhile")
	expectText(t, a.Start().Ctl("list_vhosts"), "meanwhile")
	awaitMembers(c.Nodes)

	d.Ctl("stop_app")
	d.Ctl("reset")
	d.Ctl("start_app")
	awaitMembers(only(a, b))
	awaitMembers(only(d))

	a.CtlFails("run stop_app there", "forget_cluster_node", b.Name)
	a.CtlFails("not a member", "forget_cluster_node", d.Name)
	b.Ctl("stop_app")
	a.Ctl("forget_cluster_node", b.Name)
	awaitMembers(only(a))
	b.CtlFails("run reset", "start_app")
	b.CtlFails("run reset", "join_cluster", a.Target())
	b.Ctl("reset")
	b.Join(a, "--ram")
	awaitMembers(only(a, b), b)
	expectText(t, a.Ctl("cluster_status"), "RAM Nodes\n\n"+b.Name)

	a.CtlFails("only disc node", "change_cluster_node_type", "ram")
	b.Ctl("change_cluster_node_type", "disc")
	a.Ctl("change_cluster_node_type", "ram")
	awaitMembers(only(a, b), a)
	a.Kill()
	addVHost(t, b, "without-the-ram-node")
}

func TestTheFounderCanLeave(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 2)
	a, b := c.Nodes[0], c.Nodes[1]
	a.Ctl("stop_app")
	a.Ctl("reset")
	awaitMembers(only(b))
	addVHost(t, b, "after")
	a.Join(b)
	awaitVHost(t, "after", a)
}

func TestANodeForgottenWhileDownWaitsForAReset(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	a, b, d := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	a.Kill()
	clustertest.AwaitRunning(b, d)
	b.Ctl("forget_cluster_node", a.Name)
	awaitMembers(only(b, d))
	for range 2 { // told by the others, and then by its own record
		a.Launch().AwaitLog("has been removed from its cluster")
		a.CtlFails("not running", "check_running")
		a.Stop()
	}
	a.Launch().AwaitLog("has been removed from its cluster")
	a.Ctl("reset")
	a.Join(d)
	awaitMembers(c.Nodes)
}

func TestAForcedResetLeavesTheNameTaken(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	a, d := c.Nodes[0], c.Nodes[2]
	d.Ctl("stop_app")
	d.Ctl("force_reset")
	d.CtlFails("forget_cluster_node", "join_cluster", a.Target())
	a.Ctl("forget_cluster_node", d.Name)
	d.Join(a)
	awaitMembers(c.Nodes)
}

func TestAWrongCookieIsExplainedAndCostsNothing(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a, b := c.Add("--cookie-file", "").Start(), c.Add("--cookie-file", "").Start()
	b.Ctl("add_vhost", "mine")
	b.Ctl("stop_app")
	b.CtlFails("wrong cookie", "join_cluster", a.Target())
	a.AwaitLog("wrong cookie")
	b.AwaitLog("wrong cookie")
	b.Ctl("start_app")
	awaitVHost(t, "mine", b)

	cookie, err := os.ReadFile(filepath.Join(a.DataDir, "cookie"))
	target.Must(t, err)
	target.Must(t, os.WriteFile(filepath.Join(b.DataDir, "cookie"), append(cookie, "\r\n"...), 0o600))
	b.Join(a)
	awaitMembers(c.Nodes)
	if strings.Contains(a.Log()+b.Log(), string(cookie)) {
		t.Error("the cookie was logged")
	}
}

// listNodes gives each node a configuration that lists them all.
func listNodes(t *testing.T, c *clustertest.Cluster) {
	text := "cluster_name = listed\ncluster_formation.peer_discovery_backend = classic_config\n"
	for i, n := range c.Nodes {
		text += fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s\n", i+1, n.Target())
	}
	path := filepath.Join(t.TempDir(), "rabbitmq.conf")
	target.Must(t, os.WriteFile(path, []byte(text), 0o600))
	for _, n := range c.Nodes {
		n.Flags = append(n.Flags, "--config", path)
	}
}

func TestFormingFromAListOfNodes(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a, b, d := c.Add(), c.Add(), c.Add("--no-queues")
	listNodes(t, c)
	d.Launch().AwaitLog("waiting to form a cluster")
	d.Stop() // a wait does not keep it from ending
	for _, n := range only(d, b, a) {
		n.Launch()
	}
	awaitMembers(c.Nodes)

	for _, n := range c.Nodes {
		n.Kill()
	}
	b.Start().AwaitStatus("a start without a majority", func(s clustertest.Status) bool { return s.Name == "listed" && !s.Majority })
}

func TestBlankNodesFormAroundOneThatHasData(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a, b := c.Add(), c.Add()
	b.Start().Ctl("add_vhost", "old")
	b.Stop()
	listNodes(t, c)
	b.Start()
	awaitVHost(t, "old", a.Start())
	awaitMembers(c.Nodes)
}
