package broker

// Totals sum up a vhost or the node. Counters, Churn and the bytes include all that has closed or been deleted.
type Totals struct {
	Connections, Channels, Consumers, Exchanges, Queues int

	Ready, Unacked           int
	ReadyBytes, UnackedBytes int64
	Counters                 Counters
	Churn                    Churn
	RecvBytes, SendBytes     uint64
}

// Churn counts comings and goings since the start.
type Churn struct {
	ConnectionsCreated, ConnectionsClosed        uint64
	ChannelsCreated, ChannelsClosed              uint64
	QueuesDeclared, QueuesCreated, QueuesDeleted uint64
}

// volume is the bytes of some connections.
type volume struct{ recv, send uint64 }

func (v *volume) add(t Traffic) { v.recv, v.send = v.recv+t.RecvBytes, v.send+t.SendBytes }

// Totals returns those of a vhost, or with "" of the node. It visits every queue and connection.
func (b *Broker) Totals(vhost string) (t Totals) {
	vhosts, n, bytes, clients := b.countAll(vhost, &t)
	for _, c := range clients {
		bytes.add(c.link.Traffic())
	}
	for _, v := range vhosts {
		v.sumQueues(&t)
	}
	t.RecvBytes, t.SendBytes, t.Counters = bytes.recv, bytes.send, n.messages()
	t.Churn = Churn{
		n[connectionsCreated], n[connectionsClosed], n[channelsCreated], n[channelsClosed], n[queuesDeclared], n[queuesCreated], n[queuesDeleted],
	}
	return t
}

// countAll reads under both locks, so that a vhost or a connection that is ending counts exactly once.
func (b *Broker) countAll(vhost string, t *Totals) (vhosts []*VHost, n counts, bytes volume, clients []*Client) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	b.registry.mu.Lock()
	defer b.registry.mu.Unlock()
	if vhost == "" {
		n, bytes = b.pastCounts, b.pastTraffic
		for _, v := range b.vhosts {
			vhosts = append(vhosts, v)
		}
	} else if v := b.vhosts[vhost]; v != nil {
		vhosts = append(vhosts, v)
	}
	for _, v := range vhosts {
		n.addAll(v.counters[:])
		bytes.add(Traffic{RecvBytes: v.pastTraffic.recv, SendBytes: v.pastTraffic.send})
		t.Connections += v.usage.connections
		t.Channels += v.usage.channels
	}
	if t.Connections > 0 {
		clients = b.registry.clientsWhere(func(c *Client) bool { return vhost == "" || c.vhost.name == vhost })
	}
	return vhosts, n, bytes, clients
}

// retire takes a deleted vhost off the node, which keeps its counts.
func (b *Broker) retire(v *VHost) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.registry.mu.Lock()
	defer b.registry.mu.Unlock()
	delete(b.vhosts, v.name)
	b.pastCounts.addAll(v.counters[:])
	b.pastTraffic.add(Traffic{RecvBytes: v.pastTraffic.recv, SendBytes: v.pastTraffic.send})
}

func (v *VHost) sumQueues(t *Totals) {
	v.mu.RLock()
	t.Exchanges += len(v.exchanges)
	v.mu.RUnlock()
	for _, q := range v.sortedQueues() {
		backend := q.Backend()
		depth := backend.Depth()
		t.Queues++
		t.Consumers += len(backend.Consumers())
		t.Ready += depth.Ready.Count
		t.ReadyBytes += depth.Ready.Bytes
		t.Unacked += depth.Unacked.Count
		t.UnackedBytes += depth.Unacked.Bytes
	}
}
