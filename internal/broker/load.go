package broker

import (
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/queue"
)

// ErrCatalogLost stops a start that would take every stored message for garbage.
var ErrCatalogLost = errors.New("there are stored messages and no definitions: restore the catalog, or move the messages away to start afresh")

// load builds the vhosts from the catalog, and fills their queues from the store.
func (b *Broker) load() error {
	if err := b.seed(); err != nil {
		return err
	}
	parameters := b.parametersByVHost()
	for _, def := range catalog.All[catalog.VHost](b.catalog) {
		v := b.newVHost(def.Name)
		v.settings.Store(b.newSettings(def, parameters[def.Name]))
		v.applyExchangePolicies()
		b.vhosts[def.Name] = v
	}
	var queues []*Queue
	for _, def := range catalog.All[catalog.Queue](b.catalog) {
		if v := b.vhosts[def.VHost]; v != nil {
			q, err := v.addQueue(def)
			if err != nil {
				return fmt.Errorf("the catalog holds a bad definition: %w", err)
			}
			queues = append(queues, q)
		}
	}
	var caches []*keyCache
	for _, def := range catalog.All[catalog.Exchange](b.catalog) {
		if v := b.vhosts[def.VHost]; v != nil {
			if err := v.addExchange(def); err != nil {
				return fmt.Errorf("the catalog holds a bad definition: %w", err)
			}
			x := v.exchanges[def.Name]
			if x.held != nil {
				queues = append(queues, x.held)
			}
			if keepsKeysOnDisk(def) {
				caches = append(caches, x.seen)
			}
		}
	}
	for _, def := range catalog.All[catalog.Binding](b.catalog) {
		if v := b.vhosts[def.VHost]; v != nil {
			if link, err := v.resolve(def); err == nil {
				link.attach()
			}
		}
	}
	b.store.Add(&b.producers.Queue, producersID, true, &b.producers)
	if err := b.store.Recover(); err != nil {
		return err
	}
	return b.resume(queues, caches)
}

func (b *Broker) seed() error {
	if !b.catalog.Fresh() {
		return nil
	}
	if b.store.HasData() {
		return ErrCatalogLost
	}
	if b.Clustered() {
		return nil
	}
	var commands []catalog.Command
	for _, def := range b.opts.Seed {
		commands = append(commands, catalog.Put(def))
	}
	return errors.Join(b.catalog.Apply(commands...), b.catalog.Flush())
}

// resume restores what queues and key caches derive from their messages, and sets their timers.
func (b *Broker) resume(queues []*Queue, caches []*keyCache) error {
	w := b.NewWorker()
	defer w.Reader.Release()
	for _, q := range queues {
		for _, messages := range q.copies() {
			if err := messages.Recovered(&w.Work); err != nil {
				return err
			}
		}
		if !q.def.Durable && !q.Delays() { // a cluster's catalog has these too
			q.deleteUnused(q.local.Messages(), queue.Condition{})
		}
	}
	for _, cache := range caches {
		if err := cache.recall(w); err != nil {
			return err
		}
	}
	return b.producers.recall(w)
}
