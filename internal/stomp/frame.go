package stomp

import (
	"bytes"
	"fmt"
	"strconv"
)

// Limits on a client's frame.
const (
	// MaxHead bounds the command and the headers together.
	MaxHead    = 64 << 10
	MaxHeaders = 256
)

// Version is a version of the protocol: 10 for 1.0.
type Version uint8

// The versions that we speak.
const (
	V10 Version = 10
	V11 Version = 11
	V12 Version = 12
)

func (v Version) String() string { return fmt.Sprintf("%d.%d", v/10, v%10) }

// Header is one header, unescaped.
type Header struct{ Name, Value []byte }

// Frame is a decoded frame. It borrows the bytes that it came from.
type Frame struct {
	Command []byte
	Headers []Header // each name once, with its first value
	Body    []byte
}

// Get returns a header's value.
func (f *Frame) Get(name string) (value []byte, ok bool) {
	for i := range f.Headers {
		if string(f.Headers[i].Name) == name {
			return f.Headers[i].Value, true
		}
	}
	return nil, false
}

// flag returns a header that is true or false, or else fallback.
func (f *Frame) flag(name string, fallback bool) bool {
	value, _ := f.Get(name)
	return string(value) == "true" || fallback && string(value) != "false"
}

// Splitter finds where frames end. It remembers how far it has looked, so a
// frame that arrives in pieces is searched once.
type Splitter struct {
	MaxHead, MaxBody int

	searched int
	lineAt   int // where the line that is being searched starts
	lengthAt int // where the value of content-length does, or zero
	head     int // its size, once it is whole
	length   int // from content-length, or -1
}

// Next looks at the frame that starts data, which must not start with a line break.
// It returns the sizes of the head and of the whole, or zeros and how many bytes it needs.
func (s *Splitter) Next(data []byte) (head, size, need int, err error) {
	if s.head == 0 {
		if err := s.findHead(data); err != nil || s.head == 0 {
			return 0, 0, len(data) + 1, err
		}
	}
	end := s.head + s.length
	if s.length < 0 {
		searchable := data[:min(len(data), s.head+s.MaxBody+1)]
		i := bytes.IndexByte(searchable[s.searched:], 0)
		if i < 0 && len(searchable) > s.head+s.MaxBody {
			return 0, 0, 0, s.tooLarge()
		} else if i < 0 {
			s.searched = len(data)
			return 0, 0, len(data) + 1, nil
		}
		end = s.searched + i
	} else if end >= len(data) {
		return 0, 0, end + 1, nil
	} else if data[end] != 0 {
		return 0, 0, 0, malformed("The body does not end where its content-length says")
	}
	head, s.head, s.searched = s.head, 0, 0
	return head, end + 1, 0, nil
}

func (s *Splitter) tooLarge() error {
	return malformed("The body is larger than the limit of %d bytes", s.MaxBody)
}

func (s *Splitter) findHead(data []byte) error {
	data = data[:min(len(data), s.MaxHead)]
	from, end := s.searched, len(data)
	if from == 0 {
		s.lineAt, s.lengthAt = 0, 0
	}
	for at := from; s.head == 0; {
		i := bytes.IndexByte(data[at:], '\n')
		if i < 0 {
			break
		}
		line := data[s.lineAt : at+i]
		if s.lineAt > 0 && s.lengthAt == 0 && bytes.HasPrefix(line, []byte(lengthHeader)) {
			s.lengthAt = s.lineAt + len(lengthHeader)
		}
		at += i + 1
		s.lineAt = at
		if len(line) == 0 || string(line) == "\r" {
			s.head, end = at, at
		}
	}
	s.searched = end
	switch {
	case bytes.IndexByte(data[from:end], 0) >= 0:
		return malformed("The frame ends before the blank line after its headers")
	case s.head > 0:
		return s.readLength(data[:end])
	case len(data) == s.MaxHead:
		return malformed("The headers are larger than the limit of %d bytes", s.MaxHead)
	}
	return nil
}

const lengthHeader = "content-length:"

func (s *Splitter) readLength(head []byte) error {
	s.length = -1
	if s.lengthAt == 0 {
		return nil
	}
	value, _ := nextLine(head[s.lengthAt:])
	length, err := strconv.ParseUint(string(bytes.TrimSpace(value)), 10, 63)
	if err != nil {
		return malformed("The content-length is not a number")
	}
	if length > uint64(s.MaxBody) {
		return s.tooLarge()
	}
	s.length = int(length)
	return nil
}

// LineBreaks counts the bytes before a frame, which are heart-beats.
func LineBreaks(data []byte) (count int) {
	for count < len(data) && (data[count] == '\n' || data[count] == '\r') {
		count++
	}
	return count
}

// cut is bytes.Cut at one byte, which takes half the time on a short text.
func cut(text []byte, separator byte) (before, after []byte, found bool) {
	if i := bytes.IndexByte(text, separator); i >= 0 {
		return text[:i], text[i+1:], true
	}
	return text, nil, false
}

func nextLine(text []byte) (line, rest []byte) {
	line, rest, _ = cut(text, '\n')
	if last := len(line) - 1; last >= 0 && line[last] == '\r' {
		line = line[:last]
	}
	return line, rest
}

// Decode fills f from what a Splitter has found.
func (f *Frame) Decode(whole []byte, head int, version Version) (err error) {
	f.Headers, f.Body = f.Headers[:0], whole[head:len(whole)-1]
	var line, rest []byte
	f.Command, rest = nextLine(whole[:head])
	escaped := bytes.IndexByte(rest, '\\') >= 0
	for count := 1; ; count++ {
		line, rest = nextLine(rest)
		if len(line) == 0 {
			return nil
		}
		name, value, found := cut(line, ':')
		switch {
		case !found || len(name) == 0:
			return malformed("A header is not of the form name:value")
		case count > MaxHeaders:
			return malformed("There are more than the limit of %d headers", MaxHeaders)
		case string(f.Command) == "CONNECT": // never escaped, so that any version can read it
		case version == V10:
			value = bytes.TrimLeft(value, " ")
		case escaped && bytes.IndexByte(line, '\\') >= 0:
			if name, err = unescape(name); err != nil {
				return err
			}
			if value, err = unescape(value); err != nil {
				return err
			}
		}
		f.add(name, value)
	}
}

// add keeps the first value of a name.
func (f *Frame) add(name, value []byte) {
	for i := range f.Headers {
		if bytes.Equal(f.Headers[i].Name, name) {
			return
		}
	}
	f.Headers = append(f.Headers, Header{})
	h := &f.Headers[len(f.Headers)-1] // filled in place, for a copy of it would stall on the stores just made
	h.Name, h.Value = name, value
}

var (
	escapes   = [256]byte{'\n': 'n', '\r': 'r', ':': 'c', '\\': '\\'}
	unescapes = [256]byte{'n': '\n', 'r': '\r', 'c': ':', '\\': '\\'}
)

func unescape(text []byte) ([]byte, error) {
	plain := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b == '\\' {
			i++
			if i == len(text) || unescapes[text[i]] == 0 {
				return nil, malformed(`A header has a backslash that does not begin \n, \r, \c or \\`)
			}
			b = unescapes[text[i]]
		}
		plain = append(plain, b)
	}
	return plain, nil
}

// AppendHeader appends one header, or nothing if it holds a NUL, which STOMP has no way to write.
// Version 1.0 has no escapes, but gets them for what would otherwise break the frame.
func AppendHeader[N, V string | []byte](out []byte, version Version, name N, value V) []byte {
	start := len(out)
	out = append(appendEscaped(out, name, true), ':')
	out = append(appendEscaped(out, value, version > V10), '\n')
	if len(name) == 0 || bytes.IndexByte(out[start:], 0) >= 0 {
		return out[:start]
	}
	return out
}

func appendEscaped[T string | []byte](out []byte, text T, fully bool) []byte {
	plainFrom := 0
	for i := range len(text) {
		if b := text[i]; escapes[b] != 0 && (fully || b < ' ') {
			out = append(append(out, text[plainFrom:i]...), '\\', escapes[b])
			plainFrom = i + 1
		}
	}
	return append(out, text[plainFrom:]...)
}

// frameEnd has the line break that RabbitMQ adds, on which clients that read by lines depend.
const frameEnd = "\x00\n"

// endHead ends the headers of a frame with a body of some size.
func endHead(out []byte, bodySize int) []byte {
	if bodySize > 0 {
		out = append(strconv.AppendInt(append(out, lengthHeader...), int64(bodySize), 10), '\n')
	}
	return append(out, '\n')
}
