package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/catalog"
)

const (
	firstChoreRetry = 20 * time.Millisecond
	lastChoreRetry  = 2 * time.Second
)

func (m *membership) wake() {
	select {
	case m.chores <- struct{}{}:
	default:
	}
}

// tend does what changes to the members leave to be done. It has no timer while there is nothing.
func (m *membership) tend() {
	reported := ""
	for pause := firstChoreRetry; m.ctx.Err() == nil; pause = min(2*pause, lastChoreRetry) {
		var again <-chan time.Time
		err := errors.Join(m.rememberPeers(), m.announce(), m.dismissLeavers())
		if err != nil && !m.cluster.Forgotten() {
			again = time.After(pause)
			if pause == lastChoreRetry && err.Error() != reported {
				reported = err.Error()
				m.cluster.log.Warn("a change to the cluster's members is held up", "reason", err)
			}
		}
		select {
		case <-m.ctx.Done():
		case <-m.chores:
			pause = firstChoreRetry
		case <-again:
		}
	}
}

func (m *membership) rememberPeers() error {
	if m.forgotten(m.self) {
		m.expel()
	}
	peers := m.addresses()
	if _, known := m.member(m.self); !known || maps.Equal(peers, m.cluster.identity.get().Peers) {
		return nil
	}
	return m.cluster.identity.edit(func(id *identity) { id.Peers = peers })
}

func (m *membership) describe() description {
	opts := &m.cluster.opts
	return description{m.self, m.cluster.identity.get().Instance, opts.Name, opts.Address, opts.Gateway}
}

func (d description) applyTo(member *catalog.Member) {
	if d.Instance >= member.Instance {
		member.ID, member.Instance, member.Name, member.Address, member.Gateway = d.Node, d.Instance, d.Name, d.Address, d.Gateway
	}
}

func (m *membership) record(ctx context.Context, d description) (noFields, error) {
	return noFields{}, m.amend(ctx, d.Node, d.applyTo)
}

// announce brings this node's entry up to date. It asks the others, because a new instance is not yet in the group.
func (m *membership) announce() error {
	id, described := m.cluster.identity.get(), m.describe()
	listed, _ := m.member(m.self)
	wanted := listed
	described.applyTo(&wanted)
	if wanted == listed {
		if !id.Logged {
			return m.refresh(m.ctx)
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(m.ctx, changeTimeout)
	defer cancel()
	err := errNoMajority
	for _, node := range append(slices.Sorted(maps.Keys(id.Peers)), m.self) {
		if m.mesh.State(node).Up && (node != m.self || id.Logged) {
			if _, err = call[noFields](ctx, m.peers, nodeHost(node), routeRecord, described); err == nil {
				break
			}
		}
	}
	return err
}

// dismissLeavers deletes the members that the Raft group has let go.
func (m *membership) dismissLeavers() (err error) {
	for _, member := range m.members() {
		if !member.Leaving || !m.leading.Load() {
			continue
		}
		if m.inGroup(member.ID) {
			return errors.New(member.Name + " is still in the definitions' Raft group")
		}
		err = errors.Join(err, m.change(m.ctx, func(*roster) ([]catalog.Command, error) {
			if m.forgotten(member.ID) {
				return nil, nil
			}
			return []catalog.Command{catalog.Delete(member)}, nil
		}))
	}
	return err
}
