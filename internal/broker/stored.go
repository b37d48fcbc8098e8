package broker

import (
	"fmt"

	"github.com/leveretmq/leveret/internal/catalog"
)

// These are the ids under which the store has the producers' numbers and the prepared outcomes. The catalog's ids never get this far.
const (
	producersID = 1<<62 + iota
	preparedID
)

// StoredQueues names, by id, all that a broker with these definitions may keep in its store. Its own bookkeeping has no name.
// replicaIDs returns those of a queue's replicas.
func StoredQueues(c *catalog.Catalog, replicaIDs func(catalog.Queue) []uint64) map[uint64]string {
	names := map[uint64]string{producersID: "", preparedID: ""}
	add := func(name string, ids []uint64) {
		for _, id := range ids {
			names[id] = name
		}
	}
	for _, q := range catalog.All[catalog.Queue](c) {
		add(fmt.Sprintf("queue %q in vhost %q", q.Name, q.VHost), append(replicaIDs(q), q.ID))
	}
	for _, x := range catalog.All[catalog.Exchange](c) {
		name := fmt.Sprintf("exchange %q in vhost %q", x.Name, x.VHost)
		if id := HiddenQueueID(x); id != 0 {
			names[id] = name
		}
		if hasHiddenQueue(x) {
			add(name, replicaIDs(hiddenDefinition(x)))
		}
	}
	return names
}
