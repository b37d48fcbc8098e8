package codec

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// Java's modified UTF-8 writes NUL as C0 80, and a character above U+FFFF as two surrogates of three bytes each.

// ToUTF8 converts from modified UTF-8. It returns text itself if nothing differs.
// A lone surrogate has no UTF-8 form and stays as it is, so that ToModified restores it.
func ToUTF8(text []byte) []byte {
	if bytes.IndexByte(text, 0xC0) < 0 && bytes.IndexByte(text, 0xED) < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for len(text) > 0 {
		if len(text) >= 2 && text[0] == 0xC0 && text[1] == 0x80 {
			out, text = append(out, 0), text[2:]
		} else if r := surrogatePair(text); r != utf8.RuneError {
			out, text = utf8.AppendRune(out, r), text[6:]
		} else {
			out, text = append(out, text[0]), text[1:]
		}
	}
	return out
}

func surrogatePair(text []byte) rune {
	if len(text) < 6 || !isSurrogate(text) || !isSurrogate(text[3:]) {
		return utf8.RuneError
	}
	half := func(b []byte) rune { return 0xD000 | rune(b[1]&0x3F)<<6 | rune(b[2]&0x3F) }
	return utf16.DecodeRune(half(text), half(text[3:]))
}

func isSurrogate(b []byte) bool {
	return len(b) >= 3 && b[0] == 0xED && b[1]&0xE0 == 0xA0 && b[2]&0xC0 == 0x80
}

// ToModified converts to modified UTF-8. It returns text itself if nothing differs.
// Bytes that are no character become U+FFFD, for the client drops a connection that sends it those.
func ToModified(text []byte) []byte {
	if IsPlain(text) {
		return text
	}
	out := make([]byte, 0, len(text)+len(text)/8+4)
	for len(text) > 0 {
		r, n := utf8.DecodeRune(text)
		switch {
		case r == 0:
			out = append(out, 0xC0, 0x80)
		case r > 0xFFFF:
			high, low := utf16.EncodeRune(r)
			for _, half := range [...]rune{high, low} {
				out = append(out, 0xED, 0x80|byte(half>>6)&0x3F, 0x80|byte(half)&0x3F)
			}
		case isSurrogate(text):
			out, n = append(out, text[:3]...), 3
		default:
			out = utf8.AppendRune(out, r)
		}
		text = text[n:]
	}
	return out
}

// IsPlain reports whether text is the same in both encodings.
func IsPlain(text []byte) bool {
	if isASCII(text) {
		return true
	}
	for _, lead := range [...]byte{0, 0xF0, 0xF1, 0xF2, 0xF3, 0xF4} {
		if bytes.IndexByte(text, lead) >= 0 {
			return false
		}
	}
	return utf8.Valid(text)
}

// isASCII does not count NUL. It tests eight bytes at once: one that is zero borrows, which sets its top bit.
func isASCII(text []byte) bool {
	const ones = 0x0101010101010101
	native := binary.NativeEndian
	var seen uint64
	for ; len(text) >= 32; text = text[32:] {
		a, b, c, d := native.Uint64(text), native.Uint64(text[8:]), native.Uint64(text[16:]), native.Uint64(text[24:])
		seen |= a | (a - ones) | b | (b - ones) | c | (c - ones) | d | (d - ones)
	}
	for ; len(text) >= 8; text = text[8:] {
		word := native.Uint64(text)
		seen |= word | (word - ones)
	}
	for _, b := range text {
		seen |= uint64(b | (b - 1))
	}
	return seen&(0x80*ones) == 0
}

// ValidText reports whether a Java client can read a string. One that cannot drops its connection.
func ValidText(text []byte) bool { return len(text) == 0 || validText(text) }

func validText(text []byte) bool {
	return IsPlain(text) || bytes.Equal(ToModified(ToUTF8(text)), text)
}
