package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
)

const (
	reservedPrefix = "amq."
	// importedHashParameter has RabbitMQ's name. As a definition it is shared by a cluster, and goes with a reset.
	importedHashParameter = "imported_definition_hash_value"
)

// ImportedHash returns what SetImportedHash was last given.
func (a *Actor) ImportedHash() string {
	hash, _ := a.service.globalText(importedHashParameter)
	return hash
}

// SetImportedHash records which definitions a start has imported.
func (a *Actor) SetImportedHash(hash string) error {
	_, err := a.PutParameter(textParameter(importedHashParameter, hash))
	return err
}

// ImportDefinitions merges a definitions file into the broker, whole or not at all.
func (a *Actor) ImportDefinitions(file []byte) error { return a.ImportVHostDefinitions("", file) }

// ImportVHostDefinitions puts a file's queues, exchanges, bindings, policies and
// parameters into one vhost, whichever they name. For "" it is ImportDefinitions.
func (a *Actor) ImportVHostDefinitions(vhost string, file []byte) error {
	if err := a.checkAccess(Administrator, vhost); err != nil {
		return err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return Invalidf("not_json: %v", err)
	}
	var d Definitions
	if err := DecodeJSON(text, &d); err != nil {
		return err
	}
	im := importer{catalog: a.broker.Catalog(), into: vhost}
	err = a.broker.Amend(func() ([]catalog.Definition, error) {
		err := im.read(&d)
		if vhost == "" && a.InCatalog() {
			im.admitCreator(&d, a.Name())
		}
		return im.defs, err
	})
	if refusal, ok := errors.AsType[*amqperr.Error](err); ok && (refusal.Code == frame.NotFound || refusal.Code == frame.NotAllowed) {
		err = Invalidf("%s", refusal.Text) // the fault is in the file, not in the address that it was sent to
	}
	return a.audit(err, "imported definitions", "vhost", vhost, "count", len(im.defs))
}

// importer turns a file's entries into definitions. What they mean together is the broker's to check.
type importer struct {
	catalog *catalog.Catalog
	into    string
	defs    []catalog.Definition
}

func (im *importer) read(d *Definitions) error {
	var access error
	if im.into == "" {
		access = cmp.Or(
			readAll("users", d.Users, im.user), readAll("vhosts", d.VHosts, im.vhost),
			readAll("permissions", d.Permissions, im.permission), readAll("topic_permissions", d.TopicPermissions, im.topicPermission),
			readAll("global_parameters", d.GlobalParameters, im.globalParameter))
	}
	return cmp.Or(access,
		readAll("parameters", d.Parameters, im.parameter), readAll("policies", d.Policies, im.policy),
		readAll("queues", d.Queues, im.queue), readAll("exchanges", d.Exchanges, im.exchange), readAll("bindings", d.Bindings, im.binding))
}

// admitCreator gives a user full permissions in each new vhost, as PutVHost does, unless the file gives them others.
func (im *importer) admitCreator(d *Definitions, user string) {
	given := map[string]bool{}
	for _, p := range d.Permissions {
		given[p.VHost] = given[p.VHost] || p.User == user
	}
	for _, v := range d.VHosts {
		if _, exists := im.catalog.VHost(v.Name); !exists && !given[v.Name] {
			im.defs = append(im.defs, fullPermission(v.Name, user))
		}
	}
}

func readAll[T any](list string, entries []T, read func(T) error) error {
	for i, entry := range entries {
		if err := read(entry); err != nil {
			text := err.Error()
			if refusal, ok := errors.AsType[*amqperr.Error](err); ok {
				text = refusal.Text
			}
			return Invalidf("entry %d of %s: %s", i+1, list, text)
		}
	}
	return nil
}

func need(field string, present bool) error {
	if !present {
		return fmt.Errorf("%s is missing", field)
	}
	return nil
}

// place returns the vhost that an entry goes into.
func (im *importer) place(named string) (string, error) {
	if vhost := cmp.Or(im.into, named); vhost != "" {
		return vhost, nil
	}
	return "", errors.New("vhost is missing; import a file for one vhost into that vhost")
}

func (im *importer) add(def catalog.Definition, problems ...error) error {
	im.defs = append(im.defs, def)
	return cmp.Or(problems...)
}

func (im *importer) user(e userEntry) error {
	user, err := e.applyTo(catalog.User{Name: e.Name})
	if current, exists := im.catalog.User(e.Name); exists && e.Limits == nil {
		user.Limits = current.Limits
	}
	return im.add(user, need("name", e.Name != ""), err)
}

func (im *importer) vhost(e vhostEntry) error {
	vhost, _ := im.catalog.VHost(e.Name)
	vhost.Name = e.Name
	if len(e.Limits) > 0 {
		im.defs = append(im.defs, limitsParameter(e.Name, e.Limits))
	}
	return im.add(e.Metadata.applyTo(e.applyTo(vhost)), need("name", e.Name != ""))
}

func (im *importer) permission(e permissionEntry) error {
	if err := cmp.Or(need("configure", e.Configure != nil), need("write", e.Write != nil), need("read", e.Read != nil)); err != nil {
		return err
	}
	return im.add(catalog.Permission{VHost: e.VHost, User: e.User, Configure: *e.Configure, Write: *e.Write, Read: *e.Read},
		need("user", e.User != ""), need("vhost", e.VHost != ""))
}

func (im *importer) topicPermission(e topicPermissionEntry) error {
	if err := cmp.Or(need("write", e.Write != nil), need("read", e.Read != nil)); err != nil {
		return err
	}
	return im.add(catalog.TopicPermission{VHost: e.VHost, User: e.User, Exchange: e.Exchange, Write: *e.Write, Read: *e.Read},
		need("user", e.User != ""), need("vhost", e.VHost != ""))
}

func (im *importer) globalParameter(e parameterEntry) error {
	if e.Name == clusterIDParameter || e.Name == importedHashParameter {
		return nil // they describe the cluster that the file came from
	}
	return im.add(catalog.Parameter{Name: e.Name, Value: e.Value}, need("name", e.Name != ""), need("value", e.Value != nil))
}

func (im *importer) parameter(e parameterEntry) error {
	vhost, err := im.place(e.VHost)
	if limits := (Limits{}); e.Component == policy.ComponentVHostLimits && json.Unmarshal(e.Value, &limits) == nil && len(limits) == 0 {
		return nil // what RabbitMQ keeps of limits that have been cleared
	}
	if e.Component == policy.ComponentOperatorPolicy {
		var settings PolicySettings
		if err := cmp.Or(err, need("value", e.Value != nil), DecodeJSON(e.Value, &settings)); err != nil {
			return err
		}
		settings.Definition = pairsAsObject(settings.Definition)
		def, err := settings.Parameter(vhost, e.Name, true)
		return im.add(def, need("name", e.Name != ""), err)
	}
	_, invalid := spec.Check(vhost, e.Component, e.Name, e.Value)
	return im.add(catalog.Parameter{VHost: vhost, Component: e.Component, Name: e.Name, Value: e.Value},
		err, need("component", e.Component != ""), need("name", e.Name != ""), need("value", e.Value != nil), invalid)
}

func (im *importer) policy(e policyEntry) error {
	vhost, misplaced := im.place(e.VHost)
	def, err := e.Parameter(vhost, e.Name, false)
	return im.add(def, misplaced, need("name", e.Name != ""), err)
}

// unlessFalse is RabbitMQ's default for durability in a definitions file.
func unlessFalse(f *Flag) bool { return f == nil || bool(*f) }

func (im *importer) queue(e queueEntry) error {
	if strings.HasPrefix(e.Name, reservedPrefix) {
		return nil // named by the server for a client that is gone; RabbitMQ skips it too
	}
	vhost, err := im.place(e.VHost)
	def := catalog.Queue{VHost: vhost, Name: e.Name, Durable: unlessFalse(e.Durable), AutoDelete: bool(e.AutoDelete), Arguments: frame.Table(e.Arguments)}
	return im.add(def, err, need("name", e.Name != ""), checkShort("name", e.Name))
}

func (im *importer) exchange(e exchangeEntry) error {
	if e.Name == nil {
		return need("name", false)
	}
	vhost, err := im.place(e.VHost)
	return im.add(catalog.Exchange{
		VHost: vhost, Name: *e.Name, Type: e.Type, Durable: unlessFalse(e.Durable),
		AutoDelete: bool(e.AutoDelete), Internal: bool(e.Internal), Arguments: frame.Table(e.Arguments),
	}, err, need("type", e.Type != ""), checkShort("name", *e.Name))
}

func (im *importer) binding(e bindingEntry) error {
	toExchange := e.DestinationType == "exchange"
	switch {
	case e.Source == nil:
		return need("source", false)
	case !toExchange && e.DestinationType != "queue":
		return errors.New(`destination_type must be "queue" or "exchange"`)
	case !toExchange && strings.HasPrefix(e.Destination, reservedPrefix):
		return nil // goes with its queue
	}
	vhost, err := im.place(e.VHost)
	def := catalog.Binding{VHost: vhost, Source: *e.Source, Destination: e.Destination, ToExchange: toExchange, Key: e.RoutingKey, Arguments: frame.Table(e.Arguments)}
	return im.add(def, err, need("destination", e.Destination != ""), checkShort("routing key", e.RoutingKey))
}
