package broker

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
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
			q, err := v.loadQueue(def)
			if err != nil {
				return fmt.Errorf("the catalog holds a bad definition: %w", err)
			}
			queues = append(queues, q)
			if q.behind.Load() != nil {
				queues = append(queues, q.behind.Load().queue)
			}
		}
	}
	var caches []*keyCache
	for _, def := range catalog.All[catalog.Exchange](b.catalog) {
		if v := b.vhosts[def.VHost]; v != nil {
			if err := v.loadExchange(def); err != nil {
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
	b.store.Add(&b.marks.Queue, marksID, true, &b.marks)
	if err := b.store.Recover(); err != nil {
		return err
	}
	return b.resume(queues, caches)
}

// loadQueue and loadExchange need mu. They add what the catalog has already.
func (v *VHost) loadQueue(def catalog.Queue) (*Queue, error) {
	rules, err := parseRules(v.queueName(def.Name), def.Arguments)
	if err != nil {
		return nil, err
	}
	return v.addQueue(def, rules), nil
}

func (v *VHost) loadExchange(def catalog.Exchange) error {
	x, err := v.newExchange(def)
	if err == nil {
		v.addExchange(x)
	}
	return err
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
		if !q.def.Durable && q.releaseTo == nil { // a cluster's catalog has these too
			q.vhost.mu.Lock()
			q.vhost.discardQueue(q, nil)
			q.vhost.mu.Unlock()
		}
	}
	for _, cache := range caches {
		if err := cache.recall(w); err != nil {
			return err
		}
	}
	return b.marks.recall(w)
}

// readAll needs the queue's lock. It visits every unsettled message. One that damage has lost is empty.
func (w *Worker) readAll(q *store.Queue, visit func(index.Seq, *message.Message)) (err error) {
	failure := q.Index.Each(0, func(item index.Item, _ bool) bool {
		var m message.Message
		err = w.reader.Read(q, &item, &m)
		if err == nil || store.IsLoss(err) {
			err = nil
			visit(item.Seq, &m)
		}
		return err == nil
	})
	return cmp.Or(err, failure)
}
