package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/internal/catalog"
)

func (c *Cluster) card(context.Context, noFields) (card, error) {
	told := card{Name: c.opts.Name, Running: c.running(), Blank: c.blank.Load()}
	if c.member.Load() != nil {
		told.Cluster = c.identity.get().Cluster
	}
	return told, nil
}

// admit gives a joiner its id. Until the joiner has recorded that and announced itself, it has no vote and no queues.
func (c *Cluster) admit(ctx context.Context, asked application) (given admission, err error) {
	if asked.Name == "" || asked.Name == c.opts.Name {
		return given, fmt.Errorf("both nodes are called %s: give one another --node-name", c.opts.Name)
	}
	m, err := c.found()
	if err != nil {
		return given, err
	}
	err = m.change(ctx, func(next *roster) (commands []catalog.Command, _ error) {
		for _, other := range m.members() {
			if other.Name == asked.Name && arrived(other) {
				return nil, fmt.Errorf("the cluster already has a member called %s: if that was this node, run forget_cluster_node on another first", asked.Name)
			} else if other.Name == asked.Name {
				commands = append(commands, catalog.Delete(other))
			}
		}
		next.lastID++
		given.Node = next.lastID
		return append(commands, catalog.Put(catalog.Member{ID: given.Node, Name: asked.Name, Address: asked.Address, RAM: asked.RAM, Gateway: true})), nil
	})
	given.Cluster, given.Peers = c.identity.get().Cluster, m.addresses()
	given.Peers[m.self] = c.opts.Address
	return given, err
}

// found makes a lone node, while it runs, the first member of a cluster.
func (c *Cluster) found() (*membership, error) {
	c.founding.Lock()
	defer c.founding.Unlock()
	if m := c.member.Load(); m != nil {
		return m, nil
	}
	if !c.running() {
		return nil, fmt.Errorf("the broker on %s is not running: run start_app there", c.opts.Name)
	}
	err := c.identity.clear()
	if err == nil {
		err = c.identity.edit(func(id *identity) { *id = identity{Cluster: rand.Text(), Node: 1, Instance: 1, Founding: true} })
	}
	if err == nil {
		err = c.openMembership()
	}
	if err == nil {
		err = c.joinBroker()
	}
	if err != nil {
		c.log.Error("cannot found a cluster", "error", err)
		return nil, errors.Join(err, c.closeMembership(), c.identity.clear())
	}
	c.log.Info("founded a cluster")
	return c.member.Load(), nil
}

// layFoundation makes this node the catalog's one member. A catalog from a backup may have had others.
func (m *membership) layFoundation() error {
	commands := []catalog.Command{catalog.SetProgress(0), roster{1, 1}.put()}
	for _, member := range m.members() {
		commands = append(commands, catalog.Delete(member))
	}
	for _, placement := range catalog.All[catalog.Placement](m.catalog) {
		commands = append(commands, catalog.Delete(placement))
	}
	// Until it is set, each node would call the cluster by its own name.
	name := catalog.Parameter{Name: catalog.ClusterNameParameter}
	if _, named := catalog.Get(m.catalog, name); !named {
		name.Value, _ = json.Marshal(m.cluster.opts.Name) // a string always marshals
		commands = append(commands, catalog.Put(name))
	}
	var self catalog.Member
	m.describe().applyTo(&self)
	return errors.Join(m.catalog.Apply(append(commands, catalog.Put(self))...), m.catalog.Flush())
}
