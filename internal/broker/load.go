package broker

import (
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/internal/catalog"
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
		v.governExchanges()
		b.vhosts[def.Name] = v
	}
	var queues []*Queue
	for _, def := range catalog.All[catalog.Queue](b.catalog) {
		if v := b.vhosts[def.VHost]; v != nil {
			rules, err := parseRules(v.queueName(def.Name), def.Arguments)
			if err != nil {
				return fmt.Errorf("the catalog holds a bad definition: %w", err)
			}
			queues = append(queues, v.addQueue(def, rules))
		}
	}
	for _, def := range catalog.All[catalog.Exchange](b.catalog) {
		if v := b.vhosts[def.VHost]; v != nil {
			x, err := v.newExchange(def)
			if err != nil {
				return fmt.Errorf("the catalog holds a bad definition: %w", err)
			}
			if v.addExchange(x); x.held != nil {
				queues = append(queues, x.held)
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
	b.store.Add(&b.marks.Queue, marksID, true, &b.marks)
	if err := b.store.Recover(); err != nil {
		return err
	}
	return b.resume(queues)
}

func (b *Broker) seed() error {
	if !b.catalog.Fresh() {
		return nil
	}
	if b.store.HasData() {
		return ErrCatalogLost
	}
	var commands []catalog.Command
	for _, def := range b.opts.Seed {
		commands = append(commands, catalog.Put(def))
	}
	return errors.Join(b.catalog.Apply(commands...), b.catalog.Flush())
}

// resume restores what queues derive from their messages, and sets their timers.
func (b *Broker) resume(queues []*Queue) error {
	w := b.NewWorker()
	defer w.reader.Release()
	for _, q := range queues {
		q.Lock()
		q.recovered = uint64(q.Index.Live().Count)
		err := q.rememberKeys(w)
		q.schedule()
		q.Unlock()
		if err != nil {
			return err
		}
	}
	return b.marks.recall(w)
}
