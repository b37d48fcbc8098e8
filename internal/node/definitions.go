package node

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
)

// loadDefinitions imports the configured definitions, unless they may be skipped as unchanged.
func (n *Node) loadDefinitions() error {
	if n.config.Definitions == "" {
		return nil
	}
	paths, err := definitionFiles(n.config.Definitions)
	if err != nil {
		return err
	}
	files, hash := make([][]byte, len(paths)), sha256.New()
	for i, path := range paths {
		files[i], err = os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("cannot load the definitions in %s: %w", path, err)
		}
		hash.Write(files[i])
	}
	operator, digest := n.admin.Operator(), hex.EncodeToString(hash.Sum(nil))
	if n.config.SkipUnchangedDefinitions && operator.ImportedHash() == digest {
		n.log.Info("the definitions are unchanged, and are not loaded again", "path", n.config.Definitions)
		return nil
	}
	for i, path := range paths {
		if err := operator.ImportDefinitions(files[i]); err != nil {
			return fmt.Errorf("cannot load the definitions in %s: %w", path, err)
		}
		n.log.Info("loaded definitions", "file", path)
	}
	if !n.config.SkipUnchangedDefinitions {
		return nil
	}
	return operator.SetImportedHash(digest)
}

// definitionFiles returns a file, or the *.json files of a directory in the order of their names.
//
// RabbitMQ imports files of any name. To pass one over could keep a password that it replaces,
// and to import it could bring one back from a backup, so the operator must say which it is.
func definitionFiles(path string) (paths []string, err error) {
	entries, notDirectory := os.ReadDir(path)
	if notDirectory != nil {
		return []string{path}, nil
	}
	for _, entry := range entries {
		file := filepath.Join(path, entry.Name())
		if filepath.Ext(file) == ".json" {
			paths = append(paths, file)
		} else if holdsJSONObject(file) {
			return nil, fmt.Errorf("%s looks like definitions, and only files named *.json are imported: rename it, or move it out of the directory", file)
		}
	}
	return paths, nil
}

func holdsJSONObject(path string) bool {
	text, err := os.ReadFile(path)
	return err == nil && bytes.HasPrefix(bytes.TrimLeft(text, "\ufeff \t\r\n"), []byte("{"))
}
