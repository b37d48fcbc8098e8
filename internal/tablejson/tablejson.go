// Package tablejson converts between AMQP field tables and JSON, as RabbitMQ's HTTP API does.
//
// JSON has fewer types, so a round trip keeps values and not widths: every
// integer comes back as a long, and a timestamp as an integer.
package tablejson

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/leveretmq/leveret/frame"
)

// maxDepth bounds the recursion through tables that clients have sent and nothing has validated.
const maxDepth = 128

// AppendString appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString[S string | []byte](dst []byte, s S) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(string(s)) // a string always marshals
			return append(dst, quoted...)
		}
	}
	return append(append(append(dst, '"'), s...), '"')
}

// Append appends t as a JSON object.
func Append(dst []byte, t frame.Table) []byte { return appendTable(dst, t, 0) }

// AppendValue appends one value of a table.
func AppendValue(dst []byte, v frame.Value) []byte { return appendValue(dst, v, 0) }

func appendTable(dst []byte, t frame.Table, depth int) []byte {
	dst = append(dst, '{')
	start := len(dst)
	for name, value := range t.All() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = appendValue(append(AppendString(dst, name), ':'), value, depth+1)
	}
	return append(dst, '}')
}

func appendValue(dst []byte, v frame.Value, depth int) []byte {
	if text, ok := v.Text(); ok {
		if !utf8.Valid(text) {
			return AppendString(dst, "Not UTF-8, base64 is: "+base64.StdEncoding.EncodeToString(text))
		}
		return AppendString(dst, text)
	}
	if n, ok := v.Int(); ok {
		return strconv.AppendInt(dst, n, 10)
	}
	if seconds, ok := v.Timestamp(); ok {
		return strconv.AppendInt(dst, seconds, 10)
	}
	if b, ok := v.Bool(); ok {
		return strconv.AppendBool(dst, b)
	}
	if f, ok := v.Float(); ok && !math.IsNaN(f) && !math.IsInf(f, 0) {
		return AppendFloat(dst, f)
	}
	switch {
	case v.Kind == 'D':
		return AppendFloat(dst, float64(int32(binary.BigEndian.Uint32(v.Data[1:])))/math.Pow10(int(v.Data[0])))
	case v.Kind == 'F' && depth < maxDepth:
		return appendTable(dst, v.Data, depth)
	case v.Kind == 'A' && depth < maxDepth:
		dst = append(dst, '[')
		start := len(dst)
		for item := range v.Items() {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			dst = appendValue(dst, item, depth+1)
		}
		return append(dst, ']')
	}
	return append(dst, "null"...)
}

// AppendFloat appends a finite number so that it reads back as a float, even if it is whole.
func AppendFloat(dst []byte, f float64) []byte {
	if f == 0 {
		return append(dst, "0.0"...)
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, f, 'f', -1, 64)
	if bytes.IndexByte(dst[start:], '.') < 0 {
		dst = append(dst, ".0"...)
	}
	return dst
}

// Table is a field table that encoding/json reads and writes.
type Table frame.Table

// MarshalJSON writes an object.
func (t Table) MarshalJSON() ([]byte, error) { return Append(nil, frame.Table(t)), nil }

// UnmarshalJSON reads an object, or null, or the empty array that Erlang writes for an empty one.
func (t *Table) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var decoded any
	if err := decoder.Decode(&decoded); err != nil {
		return err
	}
	if list, ok := decoded.([]any); decoded == nil || ok && len(list) == 0 {
		*t = nil
		return nil
	}
	fields, ok := decoded.(map[string]any)
	if !ok {
		return errors.New("arguments and headers must be a JSON object")
	}
	table, err := toTable(fields, 0)
	if err != nil {
		return err
	}
	*t = Table(table)
	return table.Validate()
}

func toTable(fields map[string]any, depth int) (table frame.Table, err error) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if len(name) > math.MaxUint8 {
			return nil, fmt.Errorf("the field name %.20q... is longer than 255 bytes", name)
		}
		value, err := toValue(fields[name], depth+1)
		if err != nil {
			return nil, err
		}
		table = frame.AppendField(table, name, value)
	}
	return table, nil
}

func toValue(decoded any, depth int) (frame.Value, error) {
	if depth > maxDepth {
		return frame.Value{}, frame.ErrTooDeep
	}
	switch v := decoded.(type) {
	case string:
		return frame.String(v), nil
	case bool:
		return frame.Bool(v), nil
	case json.Number:
		return toNumber(v)
	case map[string]any:
		table, err := toTable(v, depth)
		return frame.Nested(table), err
	case []any:
		items := make([]frame.Value, len(v))
		for i, item := range v {
			var err error
			items[i], err = toValue(item, depth+1)
			if err != nil {
				return frame.Value{}, err
			}
		}
		return frame.Array(items...), nil
	}
	return frame.Void(), nil
}

func toNumber(n json.Number) (frame.Value, error) {
	if !strings.ContainsAny(n.String(), ".eE") {
		if whole, err := n.Int64(); err == nil {
			return frame.Long(whole), nil
		}
	} else if f, err := n.Float64(); err == nil {
		return frame.Double(f), nil
	}
	return frame.Value{}, fmt.Errorf("the number %.30s does not fit in 64 bits", n)
}
