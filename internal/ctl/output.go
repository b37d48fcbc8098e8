package ctl

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// plain escapes what would end a line or a column, or command a terminal.
func plain(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// sprintf makes one line, whatever its arguments hold.
func sprintf(format string, args ...any) string { return plain(fmt.Sprintf(format, args...)) }

func toJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // we encode only our own types, and JSON that has been checked
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// println is for text that is safe already.
func (c *call) println(text string) {
	if c.writeErr == nil {
		_, c.writeErr = io.WriteString(c.Out, text+"\n")
	}
}

func (c *call) printf(format string, args ...any) { c.println(sprintf(format, args...)) }

func (c *call) printJSON(value any) {
	c.answered = true
	c.println(toJSON(value))
}

// announce says what is about to be done, except where the output is for a program.
func (c *call) announce(format string, args ...any) {
	if !c.quiet && !c.silent && c.formatter != formatJSON && c.formatter != formatCSV {
		c.printf(format, args...)
	}
}

// say prints a result of one line.
func (c *call) say(format string, args ...any) {
	if c.formatter == formatJSON {
		c.printJSON(map[string]string{"message": fmt.Sprintf(format, args...), "node": c.node.name, "status": "ok"})
	} else {
		c.printf(format, args...)
	}
}

// column is an info item.
type column struct {
	name string
	// field is where a row of the API has it, with dots between levels. The default is name.
	field string
	// shape, if set, turns the field into what rabbitmqctl shows.
	shape func(any) any
}

// columns parses "name name=field ...". Names in shapes get their shape.
func columns(spec string) (all []column) {
	for _, word := range strings.Fields(spec) {
		name, field, renamed := strings.Cut(word, "=")
		if !renamed {
			field = name
		}
		all = append(all, column{name, field, shapes[name]})
	}
	return all
}

func (col column) of(row object) any {
	var value any = row
	for level := range strings.SplitSeq(col.field, ".") {
		inner, _ := value.(object)
		value = inner[level]
	}
	if col.shape != nil {
		return col.shape(value)
	}
	if value == nil {
		return ""
	}
	return value
}

// chooseColumns returns the info items that args name, or else those that defaults does.
func chooseColumns(spec, defaults string, args []string) ([]column, error) {
	names := strings.FieldsFunc(strings.Join(args, " "), func(r rune) bool { return r == ' ' || r == ',' })
	if len(names) == 0 {
		names = strings.Fields(defaults)
	}
	var chosen []column
	var unknown []string
	all := columns(spec)
	for i, name := range names {
		if at := slices.IndexFunc(all, func(col column) bool { return col.name == name }); at < 0 {
			unknown = append(unknown, name)
		} else if !slices.Contains(names[:i], name) {
			chosen = append(chosen, all[at])
		}
	}
	if unknown != nil {
		var known []string
		for _, col := range all {
			known = append(known, col.name)
		}
		return nil, usageError("Info key(s) %s are not supported. There are: %s", strings.Join(unknown, ","), strings.Join(known, " "))
	}
	return chosen, nil
}

func (c *call) printTable(cols []column, rows []object) {
	c.answered = true
	if c.formatter == formatJSON {
		c.printJSONRows(cols, rows)
		return
	}
	var lines [][]string
	headed := len(rows) > 0 && c.headers && !c.noHeaders && !c.silent
	if headed {
		lines = append(lines, cells(cols, func(col column) string { return col.name }))
	}
	for _, row := range rows {
		lines = append(lines, cells(cols, func(col column) string { return cellText(col.of(row)) }))
	}
	if c.formatter == formatBoxed {
		c.printBoxed(lines, headed)
		return
	}
	separator, escape := "\t", plain
	if c.formatter == formatCSV {
		separator = ","
		escape = func(cell string) string { return `"` + strings.ReplaceAll(cell, `"`, `""`) + `"` }
	}
	for _, line := range lines {
		c.println(strings.Join(cells(line, escape), separator))
	}
}

func cells[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}

func cellText(value any) string {
	switch value.(type) {
	case object, []any:
		return toJSON(value)
	}
	return fmt.Sprint(value)
}

// printJSONRows keeps rabbitmqctl's layout, a row to a line, and the order of the columns.
func (c *call) printJSONRows(cols []column, rows []object) {
	c.println("[")
	comma := ""
	for _, row := range rows {
		fields := cells(cols, func(col column) string { return toJSON(col.name) + ":" + toJSON(col.of(row)) })
		c.println(comma + "{" + strings.Join(fields, ",") + "}")
		comma = ","
	}
	c.println("]")
}

func (c *call) printBoxed(lines [][]string, headed bool) {
	if len(lines) == 0 {
		return
	}
	widths := make([]int, len(lines[0]))
	for i := range lines {
		lines[i] = cells(lines[i], plain)
		for j, cell := range lines[i] {
			widths[j] = max(widths[j], displayWidth(cell))
		}
	}
	rules := cells(widths, func(n int) string { return strings.Repeat("─", n+2) })
	c.println("┌" + strings.Join(rules, "┬") + "┐")
	for i, line := range lines {
		for j, cell := range line {
			line[j] = cell + strings.Repeat(" ", widths[j]-displayWidth(cell))
		}
		c.println("│ " + strings.Join(line, " │ ") + " │")
		if i == 0 && headed {
			c.println("├" + strings.Join(rules, "┼") + "┤")
		}
	}
	c.println("└" + strings.Join(rules, "┴") + "┘")
}

func displayWidth(text string) (n int) {
	for _, r := range text {
		n++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}
