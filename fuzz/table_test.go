package fuzz

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/frame"
)

func FuzzTable(f *testing.F) {
	scalars := frame.Array(frame.String("text"), frame.Long(-1), frame.Int32(7), frame.Bool(true), frame.Double(0.5), frame.Timestamp(1), frame.Void())
	f.Add([]byte(frame.AppendField(nil, "list", scalars)), "list")
	f.Add([]byte("\x01bb\x01\x01BB\x01\x01ss\x00\x01\x01uu\x00\x01\x01ff\x00\x00\x00\x00\x01bD\x02\x00\x00\x00\x01\x00x\x00\x00\x00\x01x"), "b")
	var deep frame.Table
	for depth := 2; depth <= frame.MaxTableDepth+1; depth++ {
		deep = frame.AppendField(nil, "", frame.Nested(deep))
		if depth >= frame.MaxTableDepth {
			f.Add([]byte(deep), "absent")
		}
	}
	f.Fuzz(func(t *testing.T, encoded []byte, name string) {
		table := frame.Table(encoded)
		// Readers stop at damage, so only a valid table is rebuilt in full.
		rebuilt := rebuildValue(frame.Nested(table), frame.MaxTableDepth)
		if err := table.Validate(); (err == nil) != bytes.Equal(rebuilt.Data, table) {
			t.Fatalf("Validate says %v, but readers see %q", err, rebuilt.Data)
		}
		checkTableEdits(t, table, name[:min(len(name), 255)])
	})
}

// rebuildValue copies v through its accessors and constructors, and puts a void
// in the place of whatever nests more than levels deep.
func rebuildValue(v frame.Value, levels int) frame.Value {
	if table, ok := v.Table(); ok && levels > 0 {
		var out frame.Table
		for name, field := range table.All() {
			out = frame.AppendField(out, string(name), rebuildValue(field, levels-1))
		}
		return frame.Nested(out)
	}
	switch kind := v.TypeName(); {
	case kind == "array" && levels > 0:
		var items []frame.Value
		for item := range v.Items() {
			items = append(items, rebuildValue(item, levels-1))
		}
		return frame.Array(items...)
	case kind == "array" || kind == "table":
		return frame.Void()
	}
	if n, ok := v.Int(); ok && v.Kind == 'l' {
		return frame.Long(n)
	}
	if x, ok := v.Float(); ok && v.Kind == 'd' {
		return frame.Double(x)
	}
	return v
}

func checkTableEdits(t *testing.T, table frame.Table, name string) {
	value := frame.String("new")
	with, without, sorted := table.With(name, value), table.Without(name), table.Sorted()
	if got, _ := with.Get(name); !reflect.DeepEqual(got, value) || !bytes.Equal(with.Without(name), without) {
		t.Fatalf("With gave %q", with)
	}
	if _, found := without.Get(name); found {
		t.Fatalf("Without gave %q", without)
	}
	want := tableFieldNames(table)
	slices.Sort(want)
	before, _ := table.Get(name)
	after, _ := sorted.Get(name)
	if !slices.Equal(tableFieldNames(sorted), want) || !reflect.DeepEqual(before, after) {
		t.Fatalf("Sorted gave %q", sorted)
	}
}

func tableFieldNames(table frame.Table) (names []string) {
	for name := range table.All() {
		names = append(names, string(name))
	}
	return names
}
