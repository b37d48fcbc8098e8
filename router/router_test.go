package router

import (
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/leveretmq/leveret/frame"
)

func TestKindNames(t *testing.T) {
	for i, name := range []string{"direct", "fanout", "topic", "headers", "x-consistent-hash"} {
		if kind, ok := ParseKind(name); !ok || kind != allKinds[i] || kind.String() != name {
			t.Errorf("ParseKind(%q) = %v, %v", name, kind, ok)
		}
	}
	for _, name := range []string{"", "Direct", "x-random"} {
		if _, ok := ParseKind(name); ok {
			t.Errorf("ParseKind accepts %q", name)
		}
	}
	if got := Kind(5).String(); got != "Kind(5)" {
		t.Errorf("an unknown kind is %q", got)
	}
}

// The texts are those of RabbitMQ 4.2.5, which has no upper limit on weight.
func TestCheckBinding(t *testing.T) {
	const expected = "; expected all, any, all-with-x, or any-with-x"
	match := func(v frame.Value) frame.Table { return table("x-match", v) }
	for _, tc := range []struct {
		kind Kind
		key  string
		args frame.Table
		want string
	}{
		{Direct, "", match(frame.String("nope")), ""},
		{Headers, "", nil, ""},
		{Headers, "", match(frame.String("any-with-x")), ""},
		{Headers, "", match(frame.String("nope")), `Invalid x-match field value <<"nope">>` + expected},
		{Headers, "", match(frame.String("")), `Invalid x-match field value <<>>` + expected},
		{Headers, "", match(frame.String(`é"x`)), `Invalid x-match field value <<"é\"x"/utf8>>` + expected},
		{Headers, "", match(raw('x', "all")), `Invalid x-match field type binary (value <<"all">>); expected longstr`},
		{Headers, "", match(frame.Long(3)), `Invalid x-match field type long (value 3); expected longstr`},
		{Headers, "", match(frame.Bool(true)), `Invalid x-match field type bool (value true); expected longstr`},
		{Headers, "", match(frame.Void()), `Invalid x-match field type void (value undefined); expected longstr`},
		{Headers, "", match(frame.Double(1.5)), `Invalid x-match field type double (value 1.5); expected longstr`},
		{Headers, "", match(frame.Timestamp(4)), `Invalid x-match field type timestamp (value 4); expected longstr`},
		{ConsistentHash, "1", nil, ""},
		{ConsistentHash, "+2", nil, ""},
		{ConsistentHash, "007", nil, ""},
		{ConsistentHash, "1000000", nil, ""},
		{ConsistentHash, "1000001", nil, "The binding key must not be greater than 1000000"},
		{ConsistentHash, "99999999999999999999", nil, "The binding key must not be greater than 1000000"},
		{ConsistentHash, "0", nil, "The binding key must be greater than 0"},
		{ConsistentHash, "-1", nil, "The binding key must be greater than 0"},
		{ConsistentHash, "", nil, "The binding key must be an integer: <<>>"},
		{ConsistentHash, " 1", nil, `The binding key must be an integer: <<" 1">>`},
		{ConsistentHash, "1.5", nil, `The binding key must be an integer: <<"1.5">>`},
	} {
		got := ""
		if err := CheckBinding(tc.kind, tc.key, tc.args); err != nil {
			got = err.Error()
		}
		if got != tc.want {
			t.Errorf("CheckBinding(%v, %q, %q) = %q, want %q", tc.kind, tc.key, tc.args, got, tc.want)
		}
	}
}

func TestRouteAllocatesNothingAndRunsConcurrently(t *testing.T) {
	key, fields := []byte("1"), table("a", frame.Long(1))
	for _, kind := range allKinds {
		subject := New[int](kind)
		subject.Bind(0, "1", fields)
		subject.Bind(1, "2", table("b", frame.Void()))
		if kind == Topic {
			subject.Bind(2, "#.*.#", nil)
			subject.Bind(3, "#.1", nil)
		}
		want := subject.Route(nil, key, fields)
		dst := slices.Clone(want)
		// Many runs, so that the race detector's random drops from a pool cannot lift the average to one.
		if allocs := testing.AllocsPerRun(5000, func() { dst = subject.Route(dst[:0], key, fields) }); allocs != 0 || len(dst) == 0 {
			t.Errorf("%v: %v allocations to route to %v", kind, allocs, dst)
		}
		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() {
				if got := subject.Route(nil, key, fields); !slices.Equal(got, want) {
					t.Errorf("%v: routed to %v, then to %v", kind, want, got)
				}
			})
		}
		readers.Wait()
	}
}

func TestCollectionsShrink(t *testing.T) {
	const peak, left = 10_000, 20
	var b multiset[string]
	for i := range peak {
		b.add(strconv.Itoa(i))
	}
	for i := range peak - left {
		b.remove(strconv.Itoa(i))
	}
	if len(b.items) != left || max(cap(b.items), cap(b.counts), b.places.peak) > left*shrinkFactor {
		t.Errorf("%d items hold room for %d, %d and %d", len(b.items), cap(b.items), cap(b.counts), b.places.peak)
	}
}
