package main

import (
	"fmt"
	"slices"
	"strings"
)

// A field is one field of a method.
type field struct {
	name, kind string
	bit        int // a bit's place in its octet
}

func (f field) reserved() bool { return f.name == "_" }

// expand puts the field into one of its type's templates.
func (f field) expand(template string) string {
	return strings.ReplaceAll(template, "$", "m."+f.name)
}

func parseFields(list string) []field {
	var fields []field
	for i, item := range strings.Fields(list) {
		var f field
		f.name, f.kind, _ = strings.Cut(item, ":")
		if f.kind == "bit" && i > 0 && fields[i-1].kind == "bit" {
			f.bit = fields[i-1].bit + 1
		}
		fields = append(fields, f)
	}
	return fields
}

// source collects unformatted Go.
type source struct{ strings.Builder }

func (s *source) line(format string, args ...any) {
	s.WriteString(fmt.Sprintf(format, args...) + "\n")
}

func (s *source) declare(name string, fields []field) {
	fields = slices.DeleteFunc(slices.Clone(fields), field.reserved)
	if len(fields) == 0 {
		s.line("type %s struct{}", name)
		return
	}
	s.line("type %s struct {", name)
	for _, f := range fields {
		note := ""
		if f.kind == "borrowed" || f.kind == "table" {
			note = " // borrows the args of Decode"
		}
		s.line("%s %s%s", f.name, fieldTypes[f.kind].goType, note)
	}
	s.line("}")
}

func (s *source) decode(name string, fields []field) {
	s.line("\n// Decode reads the method's arguments, which must fill args exactly.")
	s.line("func (m *%s) Decode(args []byte) error {", name)
	s.line("r := reader{buf: args}")
	for _, f := range fields {
		switch {
		case f.reserved() && f.kind == "bit":
			s.line("r.octet() // reserved")
		case f.reserved():
			s.line("r.%s() // reserved", f.kind)
		case f.kind == "bit":
			if f.bit == 0 {
				s.line("bits := r.octet()")
			}
			s.line("m.%s = bits&%d != 0", f.name, 1<<f.bit)
		default:
			s.line("m.%s = %s", f.name, f.expand(fieldTypes[f.kind].read))
		}
	}
	s.line("return r.finish()\n}")
}

func (s *source) encode(name string, fields []field) {
	// The methods that carry a message are large and hot, so they are not copied.
	receiver := name
	if slices.ContainsFunc(fields, func(f field) bool { return f.kind == "borrowed" }) {
		receiver = "*" + name
	}
	s.line("\n// Append appends the method as a whole frame, cutting short strings to 255 bytes.")
	s.line("func (m %s) Append(dst []byte, channel uint16) []byte {", receiver)
	s.line("start := len(dst)\ndst = beginMethod(dst, channel, ID%s)", name)
	var bits []string
	for i, f := range fields {
		switch {
		case f.reserved() && f.kind == "bit":
			s.line("dst = append(dst, 0) // reserved")
		case f.reserved():
			s.line("dst = append(dst, %s) // reserved", fieldTypes[f.kind].zero)
		case f.kind == "bit":
			bits = append(bits, fmt.Sprintf("bit(m.%s, %d)", f.name, f.bit))
			if i+1 == len(fields) || fields[i+1].kind != "bit" {
				s.line("dst = append(dst, %s)", strings.Join(bits, "|"))
				bits = nil
			}
		default:
			s.line("dst = %s", f.expand(fieldTypes[f.kind].write))
		}
	}
	s.line("return endMethod(dst, start)\n}")
}
