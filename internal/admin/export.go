package admin

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/tablejson"
	"github.com/leveretmq/leveret/internal/version"
)

// QueueTypeArgument names a queue's type. RabbitMQ shows it on every queue, however the queue was declared.
const QueueTypeArgument = "x-queue-type"

// ExportDefinitions returns the definitions of one vhost, or for "" of the whole broker.
func (a *Actor) ExportDefinitions(vhost string) (*Definitions, error) {
	if err := a.checkAccess(Administrator, vhost); err != nil {
		return nil, err
	}
	d := &Definitions{
		RabbitVersion: version.RabbitMQ, RabbitMQVersion: version.RabbitMQ, ProductName: "RabbitMQ",
		ProductVersion: version.RabbitMQ, LeveretVersion: version.String(),
	}
	// A file for one vhost names none in its entries, so that it can go into another.
	label := func(in string) string { return in }
	if vhost == "" {
		d.Format, d.OriginalCluster = "cluster", a.ClusterName()
		d.Explanation = fmt.Sprintf("Definitions of cluster '%s'", d.OriginalCluster)
		d.addAccess(a.broker)
	} else {
		def, _ := a.broker.Catalog().VHost(vhost)
		d.Format, d.OriginalVHost = "single_virtual_host", vhost
		d.Explanation = fmt.Sprintf("Definitions of virtual host '%s'", vhost)
		d.Metadata = new(metadataOf(a.broker, def))
		d.Description = &def.Description
		d.Limits = a.limitsOf(vhost)
		label = func(string) string { return "" }
	}
	d.addTopology(a.broker, vhost, label)
	return d, d.addParameters(a.broker, vhost, label)
}

// DefaultQueueType returns the type that a vhost's queues have unless they name one.
func (a *Actor) DefaultQueueType(v catalog.VHost) string { return a.broker.DefaultQueueType(v) }

// DestinationType returns "queue" or "exchange".
func DestinationType(b catalog.Binding) string {
	if b.ToExchange {
		return "exchange"
	}
	return "queue"
}

func metadataOf(b *broker.Broker, v catalog.VHost) vhostMetadata {
	metadata := vhostMetadata{VHostSettings: VHostSettings{Description: &v.Description, Tags: v.Tags, DefaultQueueType: new(b.DefaultQueueType(v))}}
	if v.Protected {
		metadata.Protected = new(Flag(true))
	}
	return metadata
}

func convert[From, To any](items []From, to func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = to(item)
	}
	return converted
}

func (d *Definitions) addAccess(b *broker.Broker) {
	c := b.Catalog()
	d.Users = convert(catalog.All[catalog.User](c), func(u catalog.User) userEntry { return userEntry{u.Name, SettingsOf(u)} })
	d.VHosts = convert(catalog.All[catalog.VHost](c), func(v catalog.VHost) vhostEntry {
		return vhostEntry{Name: v.Name, VHostSettings: VHostSettings{Description: &v.Description, Tags: v.Tags}, Metadata: metadataOf(b, v)}
	})
	d.Permissions = convert(catalog.All[catalog.Permission](c), func(p catalog.Permission) permissionEntry {
		return permissionEntry{p.User, p.VHost, &p.Configure, &p.Write, &p.Read}
	})
	d.TopicPermissions = convert(catalog.All[catalog.TopicPermission](c), func(p catalog.TopicPermission) topicPermissionEntry {
		return topicPermissionEntry{p.User, p.VHost, p.Exchange, &p.Write, &p.Read}
	})
	d.GlobalParameters = []parameterEntry{}
}

func (d *Definitions) addParameters(b *broker.Broker, vhost string, label func(string) string) error {
	d.Parameters, d.Policies = []parameterEntry{}, []policyEntry{}
	for _, p := range catalog.All[catalog.Parameter](b.Catalog()) {
		switch {
		case vhost != "" && p.VHost != vhost:
		case p.VHost == "":
			d.GlobalParameters = append(d.GlobalParameters, parameterEntry{Name: p.Name, Value: p.Value})
		case p.Component == policy.ComponentPolicy:
			entry := policyEntry{VHost: label(p.VHost), Name: p.Name, PolicySettings: PolicySettings{ApplyTo: "all"}}
			if err := json.Unmarshal(p.Value, &entry.PolicySettings); err != nil {
				return fmt.Errorf("policy %q: %w", p.Name, err)
			}
			d.Policies = append(d.Policies, entry)
		default:
			d.Parameters = append(d.Parameters, parameterEntry{label(p.VHost), p.Component, p.Name, p.Value})
		}
	}
	return nil
}

// addTopology leaves out exclusive queues and what every vhost has anyway.
func (d *Definitions) addTopology(b *broker.Broker, vhost string, label func(string) string) {
	d.Queues, d.Exchanges, d.Bindings = []queueEntry{}, []exchangeEntry{}, []bindingEntry{}
	// A binding is listed only if its ends are, or the file would not import after a change in between.
	type end struct {
		vhost, name string
		exchange    bool
	}
	listed := map[end]bool{}
	for _, q := range b.Queues(vhost) {
		if info := q.Info(); !info.Exclusive {
			arguments := info.Arguments.With(QueueTypeArgument, frame.String(info.Type))
			d.Queues = append(d.Queues, queueEntry{info.Name, label(info.VHost), new(Flag(info.Durable)), Flag(info.AutoDelete), tablejson.Table(arguments)})
			listed[end{info.VHost, info.Name, false}] = true
		}
	}
	for _, x := range b.Exchanges(vhost) {
		listed[end{x.VHost, x.Name, true}] = x.Name != ""
		if x.Name != "" && !strings.HasPrefix(x.Name, reservedPrefix) {
			d.Exchanges = append(d.Exchanges, exchangeEntry{
				new(x.Name), label(x.VHost), x.Type, new(Flag(x.Durable)), Flag(x.AutoDelete), Flag(x.Internal), tablejson.Table(x.Arguments),
			})
		}
	}
	for _, def := range b.Bindings(vhost) {
		if listed[end{def.VHost, def.Source, true}] && listed[end{def.VHost, def.Destination, def.ToExchange}] {
			d.Bindings = append(d.Bindings, bindingEntry{
				new(def.Source), label(def.VHost), def.Destination, DestinationType(def), def.Key, tablejson.Table(def.Arguments),
			})
		}
	}
}
