package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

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
	parameters, vhosts := b.parametersByVHost(), map[string]*vhostChange{}
	for _, def := range catalog.All[catalog.VHost](b.catalog) {
		v := b.newVHost(def.Name)
		v.settings.Store(b.newSettings(def, parameters[def.Name]))
		v.applyExchangePolicies()
		b.vhosts[def.Name], vhosts[def.Name] = v, &vhostChange{vhost: v}
	}
	err := cmp.Or(loadAll[catalog.Queue](b, vhosts), loadAll[catalog.Exchange](b, vhosts), loadAll[catalog.Binding](b, vhosts))
	if err != nil {
		return fmt.Errorf("the catalog holds a bad definition: %w", err)
	}
	b.store.Add(&b.producers.Queue, producersID, true, &b.producers)
	b.store.Add(&b.prepared.Queue, preparedID, true, &b.prepared)
	if err := b.store.Recover(); err != nil {
		return err
	}
	return b.resume()
}

func loadAll[T catalog.Definition](b *Broker, vhosts map[string]*vhostChange) error {
	for _, def := range catalog.All[T](b.catalog) {
		if in := vhosts[vhostOf(def)]; in != nil {
			if err := in.apply(edit{def: def}); err != nil {
				return err
			}
		}
	}
	return nil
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
func (b *Broker) resume() error {
	w := b.NewWorker()
	defer w.Reader.Release()
	w.ReadClock()
	originals := map[uint64]*queue.Queue{}
	for _, v := range b.vhostsNamed("") {
		for _, q := range slices.Collect(maps.Values(v.queues)) {
			if err := q.resume(w); err != nil {
				return err
			}
			if b.prepared.Index.Live().Count > 0 {
				originals[q.ID()] = q.local.Messages()
			}
		}
		for _, x := range v.allExchanges() {
			if err := x.resume(w); err != nil {
				return err
			}
		}
	}
	return cmp.Or(b.producers.recall(w), b.prepared.Recall(&w.Work, originals))
}

func (q *Queue) resume(w *Worker) error {
	for _, messages := range q.allMessages() {
		if err := messages.Recovered(&w.Work); err != nil {
			return err
		}
	}
	if !q.Durable() { // a cluster's catalog has these too
		q.deleteUnused(q.local.Messages(), queue.Condition{})
	}
	return nil
}

func (x *Exchange) resume(w *Worker) error {
	if q := x.hiddenQueue(); q != nil {
		if err := q.resume(w); err != nil {
			return err
		}
	}
	if keepsKeysOnDisk(x.def) {
		return x.seen.recall(w)
	}
	return nil
}
