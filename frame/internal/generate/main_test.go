package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	paths, err := filepath.Glob("../../*_gen.go")
	if err != nil || len(paths) != len(files) {
		t.Fatalf("found %d generated files (%v), want %d", len(paths), err, len(files))
	}
	for _, path := range paths {
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, files[filepath.Base(path)]) {
			t.Errorf("%s is stale (%v): run go generate ./frame", filepath.Base(path), err)
		}
	}
}
