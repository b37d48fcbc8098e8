package api

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

// pid has the look of the Erlang process ids by which RabbitMQ's tools name connections and channels.
func (c *call) pid(id uint64) string { return fmt.Sprintf("<%s.1.%d.0>", c.node(), id) }

func writeAddress(e *encoder, hostField, portField string, address net.Addr) {
	if tcp, ok := address.(*net.TCPAddr); ok {
		e.text(hostField, tcp.IP.String())
		e.int(portField, tcp.Port)
	}
}

func writePeer(e *encoder, conn *broker.ConnectionInfo) {
	e.text("name", conn.Name)
	writeAddress(e, "peer_host", "peer_port", conn.Remote)
}

func writeTLS(e *encoder, state *tls.ConnectionState) {
	var protocol, cipher, subject, issuer, validity string
	if state != nil {
		protocol, cipher = strings.Replace(tls.VersionName(state.Version), "TLS ", "tlsv", 1), tls.CipherSuiteName(state.CipherSuite)
		if len(state.PeerCertificates) > 0 {
			cert := state.PeerCertificates[0]
			subject, issuer = cert.Subject.String(), cert.Issuer.String()
			validity = cert.NotBefore.Format(time.RFC3339) + " - " + cert.NotAfter.Format(time.RFC3339)
		}
	}
	e.bool("ssl", state != nil)
	e.text("ssl_protocol", protocol)
	e.text("ssl_cipher", cipher)
	e.text("peer_cert_subject", subject)
	e.text("peer_cert_issuer", issuer)
	e.text("peer_cert_validity", validity)
}

func (c *call) connectionView() view[broker.ConnectionInfo] {
	return view[broker.ConnectionInfo]{name: func(conn *broker.ConnectionInfo) string { return conn.Name }, write: c.writeConnection}
}

func (c *call) writeConnection(e *encoder, conn *broker.ConnectionInfo) {
	writePeer(e, conn)
	writeAddress(e, "host", "port", conn.Local)
	e.text("pid", c.pid(conn.ID))
	e.text("node", c.node())
	e.text("type", "network")
	e.text("user", conn.User)
	e.text("user_who_performed_action", conn.User)
	e.text("vhost", conn.VHost)
	e.text("protocol", conn.Protocol)
	e.text("state", conn.State)
	e.int("channels", conn.Channels)
	e.table("client_properties", conn.Properties)
	if value, ok := conn.Properties.Get("connection_name"); ok {
		name, _ := value.Text()
		e.text("user_provided_name", string(name))
	}
	writeTLS(e, conn.TLS)
	e.text("auth_mechanism", conn.Mechanism)
	e.int("timeout", int(conn.Heartbeat.Seconds()))
	e.int("frame_max", int(conn.FrameMax))
	e.int("channel_max", int(conn.ChannelMax))
	e.int64("connected_at", conn.ConnectedAt)
	e.int64("recv_cnt", int64(conn.RecvCount))
	e.int64("send_cnt", int64(conn.SendCount))
	e.int64("send_pend", int64(conn.SendPending))
	e.measures(c.actor.ReadConnection(conn), dataMeasures, c.history.data)
}

func listConnections(c *call) error {
	connections, err := c.actor.Connections(c.vhost())
	return c.connectionView().listAll(c, "name", connections, err)
}

func listUserConnections(c *call) error {
	connections, err := c.actor.ConnectionsOf(c.user())
	return c.connectionView().listAll(c, "name", connections, err)
}

func getConnection(c *call) error {
	conn, err := c.actor.Connection(c.name())
	if err != nil {
		return err
	}
	return c.connectionView().one(c, conn.Info(), nil)
}

func closeConnection(c *call) error {
	return c.done(c.actor.CloseConnection(c.name(), c.closeReason()))
}

func closeUserConnections(c *call) error {
	if err := c.actor.CloseConnectionsOf(c.user(), c.closeReason()); err != nil {
		return err
	}
	for _, a := range c.repeatTo(c.peers()) {
		if a.status != http.StatusNoContent {
			return a.unreached()
		}
	}
	return c.done(nil)
}

func (c *call) channelView() view[broker.ChannelInfo] {
	return view[broker.ChannelInfo]{name: func(ch *broker.ChannelInfo) string { return ch.Name }, write: c.writeChannel}
}

func (c *call) writeChannel(e *encoder, ch *broker.ChannelInfo) {
	e.text("name", ch.Name)
	e.text("pid", c.pid(ch.ID))
	e.int("number", int(ch.Number))
	e.text("node", c.node())
	e.text("user", ch.User)
	e.text("user_who_performed_action", ch.User)
	e.text("vhost", ch.VHost)
	e.nested("connection_details", func() { writePeer(e, new(ch.Connection.Info())) })
	e.text("state", "running")
	e.bool("confirm", ch.Confirm)
	e.bool("transactional", ch.Transactional)
	e.bool("client_flow_blocked", ch.Blocked)
	e.int("consumer_count", ch.Consumers)
	e.int("messages_unacknowledged", ch.Unacked)
	e.int("messages_unconfirmed", ch.Unconfirmed)
	e.int("messages_uncommitted", ch.Uncommitted)
	e.int("acks_uncommitted", ch.AcksUncommitted)
	e.int("prefetch_count", ch.Prefetch)
	e.int("global_prefetch_count", ch.GlobalPrefetch)
	if e.wants("message_stats") {
		e.messageStats(c.actor.ReadChannel(ch), messageMeasures, c.history.messages)
	}
}

func listChannels(c *call) error {
	channels, err := c.actor.Channels(c.vhost())
	return c.channelView().listAll(c, "name", channels, err)
}

func listConnectionChannels(c *call) error {
	conn, err := c.actor.Connection(c.name())
	if err != nil {
		return err
	}
	return c.channelView().list(c, conn.Channels(), nil)
}

func getChannel(c *call) error {
	ch, consumers, err := c.actor.Channel(c.name())
	if err != nil {
		return err
	}
	return c.reply(func(e *encoder) {
		c.writeChannel(e, &ch)
		c.consumerDetails(e, consumers, nil)
	})
}

func (c *call) consumerDetails(e *encoder, consumers []broker.ConsumerInfo, remote []remoteObject) {
	e.objects("consumer_details", len(consumers)+len(remote), func(i int) {
		if i < len(consumers) {
			c.writeConsumer(e, &consumers[i])
		} else {
			e.remoteFields(remote[i-len(consumers)])
		}
	})
}

func (c *call) writeConsumer(e *encoder, consumer *broker.ConsumerInfo) {
	e.text("consumer_tag", consumer.Tag)
	e.nested("queue", func() {
		e.text("name", consumer.Queue)
		e.text("vhost", consumer.VHost)
	})
	e.text("channel_pid", c.pid(consumer.ChannelID))
	e.nested("channel_details", func() {
		conn := consumer.Connection.Info()
		e.text("name", consumer.ChannelName)
		e.int("number", int(consumer.ChannelNumber))
		e.text("connection_name", conn.Name)
		e.text("node", c.node())
		e.text("user", conn.User)
		writeAddress(e, "peer_host", "peer_port", conn.Remote)
	})
	e.bool("ack_required", consumer.AckRequired)
	e.bool("exclusive", consumer.Exclusive)
	e.bool("active", consumer.Active)
	e.text("activity_status", consumer.Activity)
	e.int("prefetch_count", consumer.Prefetch)
	e.int("messages_unacknowledged", consumer.Unacked)
	e.int64("consumer_timeout", consumer.Timeout)
	e.table("arguments", consumer.Arguments)
}

func listConsumers(c *call) error {
	consumers, err := c.actor.Consumers(c.vhost())
	return view[broker.ConsumerInfo]{name: func(consumer *broker.ConsumerInfo) string { return consumer.Tag }, write: c.writeConsumer}.listAll(c, "consumer_tag", consumers, err)
}
