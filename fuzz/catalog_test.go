package fuzz

import (
	"encoding/binary"
	"errors"
	"reflect"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

// The sizes in docs/catalog-format.md.
const catalogHeaderSize, catalogRecordHeadSize = 48, 32

func catalogSeed(f *testing.F, records ...[]catalog.Command) []byte {
	disk := simdisk.New(simdisk.Options{})
	c, err := catalog.Open(catalog.Options{Dir: disk.Dir("")})
	if err != nil {
		f.Fatal(err)
	}
	for _, commands := range records {
		err = errors.Join(err, c.Apply(commands...))
	}
	if err = errors.Join(err, c.Close()); err != nil {
		f.Fatal(err)
	}
	file := disk.Files("")["catalog.a"]
	return file[:binary.LittleEndian.Uint64(file[24:])] // without the padding
}

func catalogCommands() (puts, deletes []catalog.Command) {
	for _, d := range []catalog.Definition{
		catalog.VHost{Name: "v", Tags: []string{"t"}, Tracing: true},
		catalog.User{Name: "u", PasswordHash: []byte("saltdigest"), Limits: map[string]int64{"max-channels": -1}},
		catalog.Permission{VHost: "v", User: "u", Read: ".*"},
		catalog.TopicPermission{VHost: "v", User: "u", Exchange: "e", Write: "^a"},
		catalog.Exchange{VHost: "v", Name: "e", Type: "topic", QueueID: 1 << 40},
		catalog.Queue{VHost: "v", Name: "q", ID: 7, Durable: true, Arguments: []byte("\x01xV")},
		catalog.Binding{VHost: "v", Source: "e", Destination: "q", Key: "#"},
		catalog.Parameter{Component: "global", Name: "p", Value: []byte("{}")},
	} {
		puts, deletes = append(puts, catalog.Put(d)), append(deletes, catalog.Delete(d))
	}
	return puts, deletes
}

// FuzzCatalogFiles gives the reader two arbitrary copies. An empty one is missing.
func FuzzCatalogFiles(f *testing.F) {
	puts, deletes := catalogCommands()
	short, long := catalogSeed(f, puts), catalogSeed(f, puts, deletes[:2], puts[3:])
	f.Add(catalogSeed(f), []byte{})
	f.Add(long, long)
	f.Add(short, long)
	f.Add(long[:len(long)-1], long[:100])
	f.Add(long[1:], []byte("LEVRTCAT"))
	f.Fuzz(func(t *testing.T, a, b []byte) { checkCatalog(t, a, b) })
}

// FuzzCatalogCommands puts valid checksums around a payload, so that the search reaches the decoders.
func FuzzCatalogCommands(f *testing.F) {
	puts, deletes := catalogCommands()
	empty := catalogSeed(f)
	for _, commands := range [][]catalog.Command{puts, puts[1:2], append(puts, deletes[:2]...)} {
		want := catalogSeed(f, commands)[catalogHeaderSize:]
		payload := want[catalogRecordHeadSize:]
		if got := firstCatalogRecord(payload); string(got) != string(want) {
			f.Fatalf("the documented record is %x, but the catalog writes %x", got, want)
		}
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		file := append(empty[:catalogHeaderSize:catalogHeaderSize], firstCatalogRecord(payload)...)
		checkCatalog(t, file, file)
	})
}

func firstCatalogRecord(payload []byte) []byte {
	var covered []byte
	for _, word := range []uint64{catalogHeaderSize, uint64(len(payload)), 1, xxhash.Sum64(payload)} {
		covered = binary.LittleEndian.AppendUint64(covered, word)
	}
	covered = binary.LittleEndian.AppendUint32(covered, 1)
	return append(binary.LittleEndian.AppendUint32(covered, uint32(xxhash.Sum64(covered)))[8:], payload...)
}

// checkCatalog requires that files are either refused untouched or opened, that
// Repair ends a refusal for damage, and that what opens once stays the same.
func checkCatalog(t *testing.T, a, b []byte) {
	disk := simdisk.New(simdisk.Options{})
	dir := disk.Dir("")
	for name, content := range map[string][]byte{"catalog.a": a, "catalog.b": b} {
		if len(content) == 0 {
			continue
		}
		if err := segment.WriteFile(dir, name, content); err != nil {
			t.Fatal(err)
		}
	}
	before := disk.Files("")
	problems, _ := catalog.Check(dir)
	first, err := readCatalog(dir)
	if damaged := errors.Is(err, segment.ErrDamaged); damaged != (len(problems) == 2) {
		t.Fatalf("Open says %v, but Check says %v", err, problems)
	}
	if err != nil {
		if !reflect.DeepEqual(before, disk.Files("")) {
			t.Fatalf("Open changed the files, though it failed with %v", err)
		}
		if !errors.Is(err, segment.ErrDamaged) {
			return
		}
		if _, err = catalog.Repair(dir); err == nil {
			first, err = readCatalog(dir)
		}
		if err != nil {
			t.Fatalf("after Repair: %v", err)
		}
	}
	problems, checkErr := catalog.Check(dir)
	second, err := readCatalog(dir)
	err = errors.Join(append(problems, checkErr, err)...)
	if err != nil || !reflect.DeepEqual(first, second) {
		t.Fatalf("read %v, then %v with error %v", first, second, err)
	}
}

func readCatalog(dir segment.FS) ([]any, error) {
	c, err := catalog.Open(catalog.Options{Dir: dir})
	if err != nil {
		return nil, err
	}
	return []any{
		catalog.All[catalog.VHost](c), catalog.All[catalog.User](c), catalog.All[catalog.Permission](c),
		catalog.All[catalog.TopicPermission](c), catalog.All[catalog.Exchange](c), catalog.All[catalog.Queue](c),
		catalog.All[catalog.Binding](c), catalog.All[catalog.Parameter](c),
	}, c.Close()
}
