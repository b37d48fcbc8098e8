package broker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/leveretmq/leveret/segment"
)

// DiskFull reports whether the disk has run out, so that the store lives on its reserve.
func (b *Broker) DiskFull() bool { return b.store.Full() }

// Backpressure returns nil or, if the disk is behind, a function that blocks until it has caught up.
func (b *Broker) Backpressure() (wait func()) {
	if b.store.Behind() {
		return b.catchUp
	}
	return nil
}

// Backup copies the messages and the definitions of a running broker. It blocks.
//
// The definitions come second. They then have every queue that holds a copied
// message, and a backup that was cut short has none, so no broker starts on it.
func (b *Broker) Backup(definitions, messages segment.FS) error {
	if err := b.store.Backup(messages); err != nil {
		return err
	}
	return b.catalog.Backup(definitions)
}

// BackupTo is Backup into a new or empty directory, which becomes a data directory.
func (b *Broker) BackupTo(dir string) error {
	if !b.store.Durable() {
		return errors.New("an ephemeral node has nothing to back up")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil {
		return err
	} else if len(entries) > 0 {
		return fmt.Errorf("the backup directory %s is not empty", dir)
	}
	definitions, messages := filepath.Join(dir, "catalog"), filepath.Join(dir, "messages")
	if err := errors.Join(os.Mkdir(definitions, 0o700), os.Mkdir(messages, 0o700)); err != nil {
		return err
	}
	if err := b.Backup(segment.Dir(definitions), segment.Dir(messages)); err != nil {
		return err
	}
	return errors.Join(segment.Dir(dir).Sync(), segment.Dir(filepath.Join(dir, "..")).Sync())
}
