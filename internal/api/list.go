package api

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/pcre"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	// filterTimeout bounds the matching of a pattern against a whole list.
	filterTimeout = 2 * time.Second
	maxPattern    = 4096
)

// view says how to show one kind of thing.
type view[T any] struct {
	// name is what a list is filtered by, and what sort=name means.
	name  func(*T) string
	write func(*encoder, *T)
	// counts has the fields that a list can be sorted by without writing each row.
	counts map[string]func(*T) int
}

// one answers with a thing, unless finding it failed.
func (v view[T]) one(c *call, item T, err error) error {
	if err != nil {
		return err
	}
	return c.reply(func(e *encoder) { v.write(e, &item) })
}

// list answers with items, unless finding them failed. It filters, sorts and pages them as the query says, and leaves the slice unchanged.
func (v view[T]) list(c *call, items []T, err error) error {
	if err != nil {
		return err
	}
	total, paged := len(items), c.query.Has("page")
	page, badPage := c.number("page", 1, 1, math.MaxInt32)
	size, badSize := c.number("page_size", defaultPageSize, 1, maxPageSize)
	if paged {
		if err := cmp.Or(badPage, badSize); err != nil {
			return &failure{http.StatusBadRequest, "invalid_pagination_parameters", classify(err).reason}
		}
		if items, err = v.filter(items, c.query.Get("name"), c.flag("use_regex")); err != nil {
			return err
		}
	}
	first, end := 0, len(items)
	if paged {
		first = (page - 1) * size
		if first > end {
			return &failure{http.StatusBadRequest, "page_out_of_range", fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", page, size, end)}
		}
		end = min(first+size, end)
	}
	at := v.order(items, c.query.Get("sort"), c.flag("sort_reverse"))
	e := newEncoder(c.w, http.StatusOK, nil)
	rows := func() {
		e.only = c.columns()
		e.array(end-first, func(i int) { v.write(e, &items[at(first+i)]) })
	}
	if paged {
		e.object(func() {
			e.int("page", page)
			e.int("page_size", size)
			e.int("page_count", (len(items)+size-1)/size)
			e.int("item_count", end-first)
			e.int("filtered_count", len(items))
			e.int("total_count", total)
			e.key("items")
			rows()
		})
	} else {
		rows()
	}
	e.finish()
	return nil
}

// filter keeps the items whose name has a text or matches a pattern, in either case.
func (v view[T]) filter(items []T, text string, isPattern bool) (kept []T, err error) {
	if text == "" {
		return items, nil
	}
	lower := strings.ToLower(text)
	matches := func(name string) (bool, error) { return strings.Contains(strings.ToLower(name), lower), nil }
	if isPattern {
		if matches, err = compileFilter(text); err != nil {
			return nil, err
		}
	}
	// In a loop of their own, the cache misses of a long list overlap.
	names := make([]string, len(items))
	for i := range items {
		names[i] = v.name(&items[i])
	}
	for i, name := range names {
		ok, err := matches(name)
		if err != nil {
			return nil, err
		}
		if ok {
			kept = append(kept, items[i])
		}
	}
	return kept, nil
}

func compileFilter(text string) (func(string) (bool, error), error) {
	if len(text) > maxPattern {
		return nil, admin.Invalidf("the name pattern is longer than %d bytes", maxPattern)
	}
	pattern, err := pcre.CompileCaseless(text)
	if err != nil {
		return nil, admin.Invalidf("name is not a regular expression: %v", err)
	}
	started := time.Now()
	return func(name string) (bool, error) {
		ok, err := pattern.Match(name)
		if err != nil || time.Since(started) > filterTimeout {
			return false, admin.Invalidf("the name pattern takes too long to match")
		}
		return ok, nil
	}, nil
}

// sortKey is a field's value. A missing one sorts first, then numbers, then the rest as JSON text.
type sortKey struct {
	number float64
	text   string
	index  int
}

// order returns the index of the item at each place. Ties stay in the order that they came in.
func (v view[T]) order(items []T, field string, reverse bool) func(place int) int {
	at := func(place int) int { return place }
	field, _, _ = strings.Cut(field, ",")
	if field != "" {
		keys := v.sortKeys(items, field)
		slices.SortFunc(keys, func(a, b sortKey) int {
			if a.number != b.number {
				return cmp.Compare(a.number, b.number)
			}
			return cmp.Or(strings.Compare(a.text, b.text), a.index-b.index)
		})
		at = func(place int) int { return keys[place].index }
	}
	if reverse {
		return func(place int) int { return at(len(items) - 1 - place) }
	}
	return at
}

// sortKeys encodes only the one field of each item, and reads its value back.
func (v view[T]) sortKeys(items []T, field string) []sortKey {
	const maxDepth = 8
	path := strings.SplitN(field, ".", maxDepth+1)
	path = path[:min(len(path), maxDepth)]
	e := &encoder{only: addColumn(nil, strings.Join(path, "."))}
	keys, count := make([]sortKey, len(items)), v.counts[field]
	for i := range items {
		if field == "name" { // needs no snapshot of the item
			keys[i] = sortKey{text: v.name(&items[i]), index: i}
			continue
		}
		if count != nil {
			keys[i] = sortKey{number: float64(count(&items[i])), index: i}
			continue
		}
		e.buf = append(e.buf[:0], '{')
		e.leaf = 0
		v.write(e, &items[i])
		keys[i] = sortKey{number: math.Inf(-1), index: i}
		if e.leaf == 0 {
			continue
		}
		switch value := bytes.TrimRight(e.buf[e.leaf:], "}"); value[0] {
		case 'n':
		case '"', 't', 'f', '{', '[':
			keys[i].number, keys[i].text = math.Inf(1), string(bytes.Trim(value, `"`))
		default:
			keys[i].number, _ = strconv.ParseFloat(string(value), 64) // the encoder wrote it
		}
	}
	return keys
}
