package ctl

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The info items. One that the node does not keep, such as a count of messages in RAM, is empty.
const (
	queueItems = `name durable auto_delete arguments policy operator_policy effective_policy_definition pid
		owner_pid=owner_pid_details.name exclusive exclusive_consumer_pid exclusive_consumer_tag single_active_consumer_tag
		messages_ready messages_unacknowledged messages messages_ready_ram messages_unacknowledged_ram messages_ram
		messages_persistent message_bytes message_bytes_ready message_bytes_unacknowledged message_bytes_ram
		message_bytes_persistent head_message_timestamp disk_reads disk_writes consumers consumer_utilisation
		consumer_capacity memory state type leader=node members online slave_pids synchronised_slave_pids`
	exchangeItems = "name type durable auto_delete internal arguments policy"
	bindingItems  = "source_name=source source_kind destination_name=destination destination_kind=destination_type routing_key arguments"
	channelItems  = `pid connection=connection_details.name name number user vhost state transactional confirm consumer_count
		messages_unacknowledged messages_uncommitted acks_uncommitted messages_unconfirmed prefetch_count
		global_prefetch_count client_flow_blocked`
	connectionItems = `pid name port host peer_port peer_host ssl ssl_protocol ssl_key_exchange ssl_cipher ssl_hash
		peer_cert_subject peer_cert_issuer peer_cert_validity state channels protocol auth_mechanism user vhost timeout
		frame_max channel_max client_properties recv_oct recv_cnt send_oct send_cnt send_pend connected_at`
	consumerItems = `queue_name=queue.name channel_pid=channel_details.name consumer_tag ack_required prefetch_count
		active activity_status arguments`
)

// pidItems show the pid of something that the API refers to by name, and say in which collection it is.
var pidItems = map[string]string{"owner_pid": "connections", "connection": "connections", "channel_pid": "channels"}

const itemArgs = "[<column>...]"

var listingVerbs = []verb{
	{name: "list_queues", args: itemArgs, summary: "List queues", flags: "online offline local", run: listQueues},
	{name: "list_exchanges", args: itemArgs, summary: "List exchanges",
		run: listing{"exchanges", "Listing exchanges for vhost %s ...", exchangeItems, "name type"}.inVHost},
	{name: "list_bindings", args: itemArgs, summary: "List bindings",
		run: listing{"bindings", "Listing bindings for vhost %s...", bindingItems,
			"source_name source_kind destination_name destination_kind routing_key arguments"}.inVHost},
	{name: "list_consumers", args: itemArgs, summary: "List consumers",
		run: listing{"consumers", "Listing consumers in vhost %s ...", consumerItems,
			"queue_name channel_pid consumer_tag ack_required prefetch_count active arguments"}.inVHost},
	{name: "list_connections", args: itemArgs, summary: "List connections",
		run: listing{"connections", "Listing connections ...", connectionItems, "user peer_host peer_port state"}.everywhere},
	{name: "list_channels", args: itemArgs, summary: "List channels",
		run: listing{"channels", "Listing channels ...", channelItems, "pid user consumer_count messages_unacknowledged"}.everywhere},
}

// listing is a verb that prints a collection of the API, with the info items that its arguments name.
type listing struct{ collection, banner, items, defaults string }

func (l listing) everywhere(c *call) error { return l.print(c, []string{l.banner}, nil, l.collection) }

// inVHost lists nothing for a vhost that does not exist, as rabbitmqctl does.
func (l listing) inVHost(c *call) error {
	return l.print(c, []string{sprintf(l.banner, c.vhost)}, nil, l.collection, c.vhost)
}

func (l listing) print(c *call, banners []string, omit func(object) bool, path ...string) error {
	cols, err := chooseColumns(l.items, l.defaults, c.args)
	if err != nil {
		return err
	}
	for _, banner := range banners {
		c.announce("%s", banner)
	}
	var rows []object
	fields := cells(cols, func(col column) string { return col.field })
	if omit != nil {
		fields = append(fields, "node", "state")
	}
	err = c.send(request{method: http.MethodGet, path: path, query: url.Values{"columns": {strings.Join(fields, ",")}}, into: &rows})
	if omit != nil {
		rows = slices.DeleteFunc(rows, omit)
	}
	err = ifMissing(err, nil)
	for i := 0; i < len(cols) && err == nil; i++ {
		if collection := pidItems[cols[i].name]; collection != "" {
			cols[i].shape, err = c.pidsByName(collection)
		}
	}
	if err != nil {
		return err
	}
	for _, row := range rows {
		row["source_kind"] = "exchange" // of a binding, for which the API leaves it unsaid
	}
	c.printTable(cols, rows)
	return nil
}

func (c *call) pidsByName(collection string) (func(any) any, error) {
	var rows []struct{ Name, PID string }
	err := c.send(request{method: http.MethodGet, path: []string{collection}, query: url.Values{"columns": {"name,pid"}}, into: &rows})
	pids := map[string]string{}
	for _, row := range rows {
		pids[row.Name] = row.PID
	}
	return func(name any) any { return pids[cellText(name)] }, err
}

func listQueues(c *call) error {
	banners := []string{sprintf("Timeout: %.1f seconds ...", c.timeLimit().Seconds()), sprintf("Listing queues for vhost %s ...", c.vhost)}
	var here struct{ Node string }
	if c.on("local") {
		if err := c.send(request{method: http.MethodGet, path: []string{"overview"}, query: url.Values{"columns": {"node"}}, into: &here}); err != nil {
			return err
		}
	}
	omit := func(row object) bool {
		down := row["state"] == "down"
		return c.on("online") && down || c.on("offline") && !down || c.on("local") && row["node"] != here.Node
	}
	return listing{items: queueItems, defaults: "name messages"}.print(c, banners, omit, "queues", c.vhost)
}

// printAll prints a collection with fixed columns.
func (c *call) printAll(spec string, path ...string) error {
	rows, err := c.list(path...)
	if err == nil {
		c.printTable(columns(spec), rows)
	}
	return err
}
