package router

import (
	"math"
	"testing"

	"github.com/leveretmq/leveret/frame"
)

func headersMatch(args, headers frame.Table) bool {
	subject := New[int](Headers)
	subject.Bind(1, "", args)
	return len(subject.Route(nil, nil, headers)) == 1
}

// RabbitMQ 4.2.5 matches two of these values only if they share a row.
func TestHeaderValueEquality(t *testing.T) {
	one := frame.Long(1)
	rows := [][]frame.Value{
		{one, frame.Int32(1), raw('b', "\x01"), raw('B', "\x01"), raw('s', "\x00\x01"), raw('u', "\x00\x01"), raw('i', "\x00\x00\x00\x01"), raw('L', string(one.Data))},
		{frame.Long(0), frame.Timestamp(0)},
		{frame.Long(-1), raw('b', "\xff")},
		{raw('B', "\xff")},
		{frame.Double(1), raw('f', "\x3f\x80\x00\x00")},
		{frame.Double(0)},
		{frame.Double(math.Copysign(0, -1))},
		{raw('D', "\x00\x00\x00\x00\x01")},
		{raw('D', "\x01\x00\x00\x00\x0a")},
		{frame.String("1"), raw('x', "1")},
		{frame.String("")},
		{frame.Bool(true), raw('t', "\x02")},
		{frame.Bool(false)},
		{frame.Array(), frame.Nested(nil)},
		{frame.Array(one)},
		{frame.Array(frame.Int32(1))},
		{frame.Nested(table("a", one, "b", one))},
		{frame.Nested(table("b", one, "a", one))},
	}
	for i, arguments := range rows {
		for j, headers := range rows {
			for _, argument := range arguments {
				for _, header := range headers {
					if got := headersMatch(table("k", argument), table("k", header)); got != (i == j) {
						t.Errorf("argument %q against header %q: %v", argument, header, got)
					}
				}
			}
		}
	}
}

func TestHeadersMatching(t *testing.T) {
	one, two, void := frame.Long(1), frame.Long(2), frame.Void()
	mode := func(name string, fields ...any) frame.Table {
		return table(fields...).With("x-match", frame.String(name))
	}
	for _, tc := range []struct {
		name          string
		args, headers frame.Table
		want          bool
	}{
		{"all of nothing", nil, nil, true},
		{"any of nothing", mode("any"), table("a", one), false},
		{"all is the default", table("a", one, "b", one), table("a", one), false},
		{"any needs one", mode("any", "a", one, "b", one), table("a", two, "b", one), true},
		{"all skips x-", mode("all", "x-a", one), nil, true},
		{"any skips x-", mode("any", "x-a", one), table("x-a", one), false},
		{"all-with-x", mode("all-with-x", "x-a", one), nil, false},
		{"any-with-x", mode("any-with-x", "x-a", one), table("x-a", one), true},
		{"x-match is no condition", mode("any-with-x"), mode("any-with-x"), false},
		{"void accepts any value", table("a", void), table("a", two), true},
		{"void needs the header", table("a", void), table("b", two), false},
		{"a void header equals nothing", table("a", frame.String("")), table("a", void), false},
		{"the last repeat wins", table("a", one), table("a", one, "a", two), false},
		{"a header's timestamp is scaled", table("a", frame.Long(1000)), table("a", frame.Timestamp(1)), true},
		{"an argument's timestamp is not", table("a", frame.Timestamp(1)), table("a", frame.Timestamp(1)), false},
		{"scaling does not wrap", table("a", frame.Long(0)), table("a", frame.Timestamp(1<<61)), false},
	} {
		if got := headersMatch(tc.args, tc.headers); got != tc.want {
			t.Errorf("%s: got %v", tc.name, got)
		}
	}
}
