package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/leveretmq/leveret/internal/amqperr"
)

// DecodeJSON reads a JSON object into a struct. Its error says what is wrong and where.
func DecodeJSON(data []byte, into any) error {
	if !utf8.Valid(data) {
		return Invalidf("not_json: the text is not UTF-8")
	}
	err := json.Unmarshal(data, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return Invalidf("not_json: %v on line %d", syntax, 1+bytes.Count(data[:syntax.Offset], []byte("\n")))
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return Invalidf("not_json: expected an object, got %s", mismatch.Value)
		}
		return Invalidf("%s must be %s, not %s", fieldPath(mismatch.Field), describeType(mismatch.Type), mismatch.Value)
	}
	if _, worded := errors.AsType[*amqperr.Error](err); err != nil && !worded {
		return Invalidf("%v", err)
	}
	return err
}

// fieldPath drops the names of embedded structs, which encoding/json includes and which start with a capital.
func fieldPath(field string) string {
	var path []string
	for name := range strings.SplitSeq(field, ".") {
		if name == strings.ToLower(name) {
			path = append(path, name)
		}
	}
	return strings.Join(path, ".")
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	}
	return fmt.Sprintf("a whole number that fits in %d bits", t.Bits())
}

// Flag is a boolean that may come in quotes, as RabbitMQ's own console sends it.
type Flag bool

// UnmarshalJSON reads true, false, "true" or "false".
func (f *Flag) UnmarshalJSON(data []byte) error {
	if text := string(data); text == `"true"` || text == `"false"` {
		data = data[1 : len(data)-1]
	}
	return json.Unmarshal(data, (*bool)(f))
}

// Number is an integer that may come in quotes.
type Number int64

// UnmarshalJSON reads 5 or "5".
func (n *Number) UnmarshalJSON(data []byte) error {
	if whole, err := strconv.ParseInt(strings.Trim(string(data), `"`), 10, 64); err == nil {
		*n = Number(whole)
		return nil
	}
	return json.Unmarshal(data, (*int64)(n))
}

// Tags is a list of words. RabbitMQ before 3.9 writes it as one string, with commas.
type Tags []string

// UnmarshalJSON reads an array or a string.
func (t *Tags) UnmarshalJSON(data []byte) error {
	var joined string
	if json.Unmarshal(data, &joined) != nil {
		return json.Unmarshal(data, (*[]string)(t))
	}
	*t = Tags{}
	for tag := range strings.SplitSeq(joined, ",") {
		tag = strings.TrimSpace(tag)
		if tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}

// MarshalJSON writes an array, never null.
func (t Tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

// Limits are the limits of a user or a vhost, by name.
type Limits map[string]int64

// UnmarshalJSON reads an object, or a list of pairs.
func (l *Limits) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(pairsAsObject(data), (*map[string]int64)(l))
}

// MarshalJSON writes an object, never null.
func (l Limits) MarshalJSON() ([]byte, error) {
	if l == nil {
		return []byte("{}"), nil
	}
	return json.Marshal(map[string]int64(l))
}

// pairsAsObject rewrites [["key", value]] and [], which is how rabbitmqctl exports some objects. It leaves all else alone.
func pairsAsObject(raw []byte) []byte {
	var pairs [][]json.RawMessage
	if json.Unmarshal(raw, &pairs) != nil || pairs == nil {
		return raw
	}
	fields := make([]string, len(pairs))
	for i, pair := range pairs {
		if len(pair) != 2 || pair[0][0] != '"' {
			return raw
		}
		fields[i] = string(pair[0]) + ":" + string(pair[1])
	}
	return []byte("{" + strings.Join(fields, ",") + "}")
}
