package router

import (
	"strconv"
	"unicode/utf8"

	"github.com/leveretmq/leveret/frame"
)

// A refusal is a reply text for a client, worded as RabbitMQ words it.
type refusal string

func (r refusal) Error() string { return string(r) }

// formatValue writes a scalar as RabbitMQ does, and elides any other value.
func formatValue(v frame.Value) string {
	if text, ok := v.Text(); ok {
		return formatText(string(text))
	}
	if n, ok := v.Int(); ok {
		return strconv.FormatInt(n, 10)
	}
	if seconds, ok := v.Timestamp(); ok {
		return strconv.FormatUint(uint64(seconds), 10)
	}
	if f, ok := v.Float(); ok {
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	if b, ok := v.Bool(); ok {
		return strconv.FormatBool(b)
	}
	if v.TypeName() == "void" {
		return "undefined"
	}
	return "..."
}

// formatText writes s as an Erlang binary.
func formatText(s string) string {
	switch {
	case s == "":
		return "<<>>"
	case utf8.RuneCountInString(s) < len(s):
		return "<<" + strconv.Quote(s) + "/utf8>>"
	}
	return "<<" + strconv.Quote(s) + ">>"
}
