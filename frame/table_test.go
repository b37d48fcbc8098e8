package frame

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// nestedTable returns a table of the given depth, alternating arrays and tables.
func nestedTable(depth int) Table {
	v := Void()
	for level := 1; level < depth; level++ {
		if level%2 == 0 {
			v = Array(v)
		} else {
			v = Nested(AppendField(nil, "k", v))
		}
	}
	return AppendField(nil, "k", v)
}

// letters turns "a1 b2" into a table with the strings a="1" and b="2".
func letters(fields string) (t Table) {
	for _, field := range strings.Fields(fields) {
		t = AppendField(t, field[:1], String(field[1:]))
	}
	return t
}

// readings lists what each accessor that accepts v makes of it.
func readings(v Value) (all []string) {
	add := func(value any, ok bool) {
		if ok {
			all = append(all, fmt.Sprintf("%T %v", value, value))
		}
	}
	add(v.Int())
	add(v.Float())
	add(v.Bool())
	add(v.Timestamp())
	add(v.Text())
	add(v.Table())
	for item := range v.Items() {
		add(item.TypeName(), true)
	}
	return all
}

func TestEveryKindOfValue(t *testing.T) {
	const minusTwo = "\xff\xff\xff\xff\xff\xff\xff\xfe"
	for _, tc := range []struct{ wire, name, reading string }{
		{"t\x02", "bool", "bool true"},
		{"b\xfe", "byte", "int64 -2"},
		{"B\xfe", "unsignedbyte", "int64 254"},
		{"s\xff\xfe", "short", "int64 -2"},
		{"u\xff\xfe", "unsignedshort", "int64 65534"},
		{"I\xff\xff\xff\xfe", "signedint", "int64 -2"},
		{"i\xff\xff\xff\xfe", "unsignedint", "int64 4294967294"},
		{"l" + minusTwo, "long", "int64 -2"},
		{"L" + minusTwo, "long", "int64 -2"},
		{"f\x3f\xc0\x00\x00", "float", "float64 1.5"},
		{"d\x3f\xf8\x00\x00\x00\x00\x00\x00", "double", "float64 1.5"},
		{"D\x01\x00\x00\x00\x0f", "decimal", ""},
		{"T\x00\x00\x00\x00\x00\x00\x00\x07", "timestamp", "int64 7"},
		{"S\x00\x00\x00\x01a", "longstr", "[]uint8 [97]"},
		{"x\x00\x00\x00\x01a", "binary", "[]uint8 [97]"},
		{"A\x00\x00\x00\x03Vt\x01", "array", "string void, string bool"},
		{"F\x00\x00\x00\x02\x00V", "table", "frame.Table [0 86]"},
		{"V", "void", ""},
	} {
		whole := Table("\x01k" + tc.wire)
		v, ok := whole.Get("k")
		if got := strings.Join(readings(v), ", "); !ok || whole.Validate() != nil || v.TypeName() != tc.name || got != tc.reading {
			t.Errorf("%q reads as %s %q, want %s %q", tc.wire, v.TypeName(), got, tc.name, tc.reading)
		}
		if got := AppendField(nil, "k", v); !bytes.Equal(got, whole) {
			t.Errorf("%q is written back as %q", whole, got)
		}
		for have := 1; have < len(whole); have++ {
			if _, ok := whole[:have].Get("k"); ok || !errors.Is(whole[:have].Validate(), ErrMalformed) {
				t.Errorf("accepted %q", whole[:have])
			}
		}
		if got := readings(Value{Kind: v.Kind}); kinds[v.Kind].width > 0 && got != nil {
			t.Errorf("a %s without data reads as %q", tc.name, got)
		}
	}
}

func TestConstructors(t *testing.T) {
	got := Array(String("a"), Long(-2), Int32(3), Bool(true), Bool(false), Double(1.5), Timestamp(7), Nested(smallTable), Array(), Void())
	want := "S\x00\x00\x00\x01a" + "l\xff\xff\xff\xff\xff\xff\xff\xfe" + "I\x00\x00\x00\x03" + "t\x01t\x00" +
		"d\x3f\xf8\x00\x00\x00\x00\x00\x00" + "T\x00\x00\x00\x00\x00\x00\x00\x07" + "F" + wireTable + "A\x00\x00\x00\x00" + "V"
	if !reflect.DeepEqual(got, Value{'A', []byte(want)}) {
		t.Errorf("got %q", got)
	}
}

func TestValidate(t *testing.T) {
	for _, tc := range []struct {
		name  string
		table Table
		want  error
	}{
		{"empty", nil, nil},
		{"longest name", AppendField(nil, strings.Repeat("n", 255), Void()), nil},
		{"deepest", nestedTable(MaxTableDepth), nil},
		{"too deep", nestedTable(MaxTableDepth + 1), ErrTooDeep},
		{"the specification's short integer", Table("\x01kU\x00\x01"), ErrMalformed},
		{"length beyond the end", Table("\x01kS\xff\xff\xff\xff"), ErrMalformed},
		{"bad nested table", AppendField(nil, "k", Nested(Table("\x01k"))), ErrMalformed},
		{"bad array item", Table("\x01kA\x00\x00\x00\x01I"), ErrMalformed},
	} {
		if err := tc.table.Validate(); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", tc.name, err, tc.want)
		}
	}
}

func TestTableEdits(t *testing.T) {
	original := append(letters("b1 a2 b0"), "\x01z?"...) // ends in a malformed entry
	before := slices.Clone(original)
	for want, got := range map[string]Table{
		"b9 a2":       original.With("b", String("9")),
		"b1 a2 b0 c9": original.With("c", String("9")),
		"a2":          original.Without("b"),
		"b1 a2 b0":    original.Without("c"),
		"a2 b1 b0":    original.Sorted(),
		"":            Table(nil).Sorted(),
	} {
		if !bytes.Equal(got, letters(want)) {
			t.Errorf("got %q, want %s", got, want)
		}
		clear(got)
	}
	if !bytes.Equal(original, before) {
		t.Error("an edit shares memory with its table")
	}
	if v, _ := original.Get("b"); string(v.Data) != "1" {
		t.Errorf("Get found %q, want the first b", v.Data)
	}
}
