package catalog

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/leveretmq/leveret/segment"
)

const (
	defaultSlack = 256 << 10
	// snapshotRecordSize bounds both Apply's wait for a scan and what one damaged record takes with it.
	snapshotRecordSize = 1024
)

// persist stores at least batch, the first of the pending payloads, and reports
// how many it stored. It takes a snapshot instead if the log has outgrown the state.
func (c *Catalog) persist(batch [][]byte, stateSize int64) (written int, err error) {
	size := c.store.end
	for _, payload := range batch {
		size += record{payload: payload}.size()
	}
	if size > max(2*stateSize+c.slack, c.snapshotAfter) {
		payloads, covered := c.snapshot()
		err = c.store.replace(payloads)
		if !isRecoverable(err) {
			c.snapshotAfter = 0
			return covered, err
		}
		c.logger.Warn("putting off a snapshot of the catalog", "error", err)
		c.snapshotAfter = size + stateSize + c.slack
	}
	return len(batch), c.store.append(batch, !c.noSync)
}

// snapshot returns payloads that rebuild the state, and the number of pending ones that they cover.
//
// The scan lets Apply in after each record, so it sees no single moment. The
// commands that raced with it are put after it, and they set right every key that changed.
func (c *Catalog) snapshot() (payloads [][]byte, covered int) {
	c.snapshotting.Lock()
	defer c.snapshotting.Unlock()
	c.mu.Lock()
	c.scanning = true
	c.mu.Unlock()

	payloads = c.scan()

	c.mu.Lock()
	defer c.mu.Unlock()
	payloads = append(payloads, c.raced...)
	c.scanning, c.raced = false, nil
	return payloads, len(c.pending)
}

func (c *Catalog) scan() (payloads [][]byte) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var payload []byte
	for in, table := range c.state.tables {
		for key, value := range table {
			payload = Command{opPut, address{in, key}, value}.appendTo(payload)
			if len(payload) >= snapshotRecordSize {
				c.mu.RUnlock()
				payloads = append(payloads, slices.Clone(payload))
				payload = payload[:0]
				c.mu.RLock()
			}
		}
	}
	if c.state.used {
		payloads = append(payloads, payload) // even if empty: a catalog without records is fresh
	}
	return payloads
}

// Backup writes the state as of one moment during the call, flushed or not, to
// a directory that holds no catalog yet. Open accepts the result.
func (c *Catalog) Backup(to segment.FS) error {
	names, err := to.List()
	if err == nil && (slices.Contains(names, copyNames[0]) || slices.Contains(names, copyNames[1])) {
		err = fs.ErrExist
	}
	if err == nil {
		payloads, _ := c.snapshot()
		err = (&store{dir: to, boot: c.boot}).writeOnce(payloads)
	}
	if err != nil {
		return fmt.Errorf("back up catalog: %w", err)
	}
	return nil
}
