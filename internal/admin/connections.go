package admin

import (
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
)

// ownOr refuses an actor who is not the user and lacks the role.
func (a *Actor) ownOr(r Role, user string) error {
	if user != a.Name() && !a.Has(r) {
		return deniedObject
	}
	return nil
}

// Connections lists the connections to a vhost, or for "" to any. Only a monitor sees those of other users.
func (a *Actor) Connections(vhost string) ([]broker.ConnectionInfo, error) {
	if err := a.checkAccess(Management, vhost); err != nil {
		return nil, err
	}
	var infos []broker.ConnectionInfo
	for _, c := range a.broker.Connections(vhost) {
		if info := c.Info(); a.ownOr(Monitoring, info.User) == nil {
			infos = append(infos, info)
		}
	}
	return infos, nil
}

// ConnectionsOf lists one user's connections.
func (a *Actor) ConnectionsOf(user string) ([]broker.ConnectionInfo, error) {
	if err := a.ownOr(Monitoring, user); err != nil {
		return nil, err
	}
	all, err := a.Connections("")
	return slices.DeleteFunc(all, func(c broker.ConnectionInfo) bool { return c.User != user }), err
}

// Connection finds a connection.
func (a *Actor) Connection(name string) (*broker.Client, error) {
	c := a.broker.Connection(name)
	if c == nil {
		return nil, ErrNotFound
	}
	if err := a.ownOr(Monitoring, c.Info().User); err != nil {
		return nil, err
	}
	return c, nil
}

// CloseConnection ends a connection. Only an administrator may end those of other users.
func (a *Actor) CloseConnection(name, reason string) error {
	c, err := a.Connection(name)
	if err == nil {
		err = a.ownOr(Administrator, c.Info().User)
	}
	if err == nil {
		c.Disconnect(reason)
	}
	return a.audit(err, "closed a connection", "connection", name)
}

// CloseConnectionsOf ends all of a user's connections.
func (a *Actor) CloseConnectionsOf(user, reason string) error {
	if err := a.ownOr(Administrator, user); err != nil {
		return err
	}
	for _, c := range a.broker.Connections("") {
		if c.Info().User == user {
			c.Disconnect(reason)
		}
	}
	return a.audit(nil, "closed a user's connections", "user", user)
}

// Channels lists the channels in a vhost, or for "" in any. Only a monitor sees those of other users.
func (a *Actor) Channels(vhost string) ([]broker.ChannelInfo, error) {
	if err := a.checkAccess(Management, vhost); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(a.broker.Channels(vhost), func(ch broker.ChannelInfo) bool { return a.ownOr(Monitoring, ch.User) != nil }), nil
}

// Channel finds a channel, whose name is that of its connection and then its number in brackets, and lists its consumers.
func (a *Actor) Channel(name string) (broker.ChannelInfo, []broker.ConsumerInfo, error) {
	c, err := a.Connection(name[:max(strings.LastIndex(name, " ("), 0)])
	if err != nil {
		return broker.ChannelInfo{}, nil, err
	}
	for _, ch := range c.Channels() {
		if ch.Name == name {
			return ch, slices.DeleteFunc(a.broker.Consumers(ch.VHost), func(c broker.ConsumerInfo) bool { return c.ChannelID != ch.ID }), nil
		}
	}
	return broker.ChannelInfo{}, nil, ErrNotFound
}
