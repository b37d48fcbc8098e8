package message

import (
	"fmt"
	"math"
	"strconv"

	"github.com/leveretmq/leveret/frame"
)

func appendTexts(texts [][]byte, list frame.Value) [][]byte {
	for item := range list.Items() {
		if item.Kind == 'S' {
			texts = append(texts, item.Data)
		}
	}
	return texts
}

// Text returns a long string that borrows text.
func Text(text []byte) frame.Value { return frame.Value{Kind: 'S', Data: text} }

// TextArray returns an array of long strings.
func TextArray(texts [][]byte) frame.Value {
	items := make([]frame.Value, len(texts))
	for i, text := range texts {
		items[i] = Text(text)
	}
	return frame.Array(items...)
}

// ValueText writes a value as an error or a key shows it.
func ValueText(v frame.Value) string {
	if text, ok := v.Text(); ok {
		return string(text)
	}
	if n, ok := v.Int(); ok {
		return strconv.FormatInt(n, 10)
	}
	if b, ok := v.Bool(); ok {
		return strconv.FormatBool(b)
	}
	if f, ok := v.Float(); ok {
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	return fmt.Sprintf("%x", v.Data)
}

// LooseInt reads a number as the plugins do: from an integer, a float or digits in a string.
func LooseInt(v frame.Value) (int64, bool) {
	if n, ok := v.Int(); ok {
		return n, true
	}
	if f, ok := v.Float(); ok {
		return int64(f), math.Abs(f) < math.MaxInt64
	}
	text, _ := v.Text()
	if len(text) == 0 {
		return 0, false
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	return n, err == nil
}

// Field returns a field of a value that is a table.
func Field(table frame.Value, name string) frame.Value {
	fields, _ := table.Table()
	value, _ := fields.Get(name)
	return value
}
