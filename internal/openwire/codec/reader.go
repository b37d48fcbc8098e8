package codec

// reader is the input that is left. Each method returns a field and what follows it.
// A reader that has failed is nil, and gives only zeros and nil.
type reader []byte

// complete reports whether the input has been read exactly.
func (r reader) complete() bool { return r != nil && len(r) == 0 }

func (r reader) take(n int) ([]byte, reader) {
	if uint(n) > uint(len(r)) {
		return nil, nil
	}
	return r[:n:n], r[n:]
}

func (r reader) skip(n int) reader {
	_, r = r.take(n)
	return r
}

func (r reader) uint8() (uint8, reader) {
	if len(r) < 1 {
		return 0, nil
	}
	return r[0], r[1:]
}

// bool also reads the byte that says whether a field is there.
func (r reader) bool() (bool, reader) {
	b, r := r.uint8()
	return b != 0, r
}

func (r reader) length16() (int, reader) {
	if len(r) < 2 {
		return 0, nil
	}
	return int(be.Uint16(r)), r[2:]
}

func (r reader) int32() (int32, reader) {
	if len(r) < 4 {
		return 0, nil
	}
	return int32(be.Uint32(r)), r[4:]
}

func (r reader) int64() (int64, reader) {
	if len(r) < 8 {
		return 0, nil
	}
	return int64(be.Uint64(r)), r[8:]
}

func (r reader) shortBytes() ([]byte, reader) {
	n, r := r.length16()
	return r.take(n)
}

func (r reader) longBytes() ([]byte, reader) {
	n, r := r.int32()
	return r.take(int(n))
}

// null reports whether the next field is absent. If so, the caller skips one byte.
func (r reader) null() bool { return len(r) > 0 && r[0] == 0 }

// text reads a string, which is in modified UTF-8.
func (r reader) text() ([]byte, reader) {
	if r.null() {
		return nil, r[1:]
	}
	return r.skip(1).shortBytes()
}

func (r reader) bytes() ([]byte, reader) {
	if r.null() {
		return nil, r[1:]
	}
	return r.skip(1).longBytes()
}

// object reads the start of an object that is not null.
func (r reader) object() (Type, reader) {
	if len(r) < 2 || r[0] == 0 {
		return 0, nil
	}
	return Type(r[1]), r[2:]
}

// objectOf reads the start of an object that must be of one type.
func (r reader) objectOf(want Type) reader {
	if got, rest := r.object(); got == want {
		return rest
	}
	return nil
}

// skipIDs passes an array of ids of one type, such as the path of brokers that a command has crossed.
func (r reader) skipIDs(of Type) reader {
	if r.null() {
		return r[1:]
	}
	n, r := r.skip(1).length16()
	for ; n > 0 && r != nil; n-- {
		r = new(ID).read(r, of)
	}
	return r
}
