package policy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// erlangTerm writes a JSON value as RabbitMQ's messages show it.
func erlangTerm(value any) string { return erlangTermWithin(value, maxShownDepth) }

// maxShownDepth keeps the work linear, for each level copies the text of those below it.
const maxShownDepth = 8

func erlangTermWithin(value any, depth int) string {
	if depth == 0 {
		return "..."
	}
	var parts []string
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return "<<" + strconv.Quote(value) + ">>"
	case []any:
		for _, item := range value {
			parts = append(parts, erlangTermWithin(item, depth-1))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, erlangTerm(key)+" => "+erlangTermWithin(value[key], depth-1))
		}
		return "#{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprint(value)
}

func erlangPairs(fields map[string]any) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		parts = append(parts, "{"+erlangTerm(key)+","+erlangTerm(fields[key])+"}")
	}
	return "[" + strings.Join(parts, ",") + "]"
}
