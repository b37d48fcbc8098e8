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
	minReconcileRetry = 20 * time.Millisecond
	maxReconcileRetry = 2 * time.Second
)

// reconcile finishes what a change of members leaves to be done, and retries until that succeeds.
// It has no timer while there is nothing to do.
func (m *membership) reconcile() {
	reported := ""
	for pause := minReconcileRetry; m.ctx.Err() == nil; pause = min(2*pause, maxReconcileRetry) {
		var again <-chan time.Time
		err := errors.Join(m.savePeers(), m.announce(), m.removeLeavingMembers())
		if err != nil && !m.cluster.Forgotten() {
			again = time.After(pause)
			if pause == maxReconcileRetry && err.Error() != reported {
				reported = err.Error()
				m.cluster.log.Warn("a change to the cluster's members is held up", "reason", err)
			}
		}
		select {
		case <-m.ctx.Done():
		case <-m.reconcileNeeded:
			pause = minReconcileRetry
		case <-again:
		}
	}
}

func (m *membership) savePeers() error {
	if m.forgotten(m.self) {
		m.markForgotten()
	}
	peers := m.addresses()
	if _, known := m.member(m.self); !known || maps.Equal(peers, m.cluster.identity.get().Peers) {
		return nil
	}
	return m.cluster.identity.edit(func(id *identity) { id.Peers = peers })
}

func (m *membership) describe() memberUpdate {
	opts := &m.cluster.opts
	return memberUpdate{m.self, m.cluster.identity.get().Instance, opts.Name, opts.Address, opts.Gateway}
}

func (d memberUpdate) applyTo(member *catalog.Member) {
	if d.Instance >= member.Instance {
		member.ID, member.Instance, member.Name, member.Address, member.Gateway = d.Node, d.Instance, d.Name, d.Address, d.Gateway
	}
}

func (m *membership) updateMember(ctx context.Context, d memberUpdate) (noFields, error) {
	return noFields{}, m.editMember(ctx, d.Node, d.applyTo)
}

// announce brings this node's entry up to date. It asks the others, because a new instance is not yet in the group.
func (m *membership) announce() error {
	id, described := m.cluster.identity.get(), m.describe()
	listed, _ := m.member(m.self)
	wanted := listed
	described.applyTo(&wanted)
	if wanted == listed {
		if !id.Logged {
			return m.tryCatchUp(m.ctx)
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(m.ctx, changeTimeout)
	defer cancel()
	err := errNoMajority
	for _, node := range append(slices.Sorted(maps.Keys(id.Peers)), m.self) {
		if m.mesh.State(node).Up && (node != m.self || id.Logged) {
			if _, err = call[noFields](ctx, m.peers, nodeHost(node), routeUpdateMember, &described); err == nil {
				break
			}
		}
	}
	return err
}

// removeLeavingMembers deletes the leaving members that are no longer in the Raft group.
func (m *membership) removeLeavingMembers() (err error) {
	for _, member := range m.members() {
		if !member.Leaving || !m.leading.Load() {
			continue
		}
		if m.inGroup(member.ID) {
			return errors.New(member.Name + " is still in the definitions' Raft group")
		}
		err = errors.Join(err, m.change(m.ctx, func(*membersVersion) ([]catalog.Command, error) {
			if m.forgotten(member.ID) {
				return nil, nil
			}
			return []catalog.Command{catalog.Delete(member)}, nil
		}))
	}
	return err
}
