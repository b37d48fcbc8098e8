package catalog

import "fmt"

// operation is what a command does. The numbers are on disk.
type operation byte

const (
	opPut operation = iota + 1
	opDelete
)

// Command is one change, made by Put or Delete. It shares no memory with its
// definition. The zero Command does nothing.
//
// What a command writes never depends on what was there before. Snapshots rely on that.
type Command struct {
	op    operation
	at    address
	value string
}

// Put adds a definition, in place of any with the same key.
func Put(d Definition) Command { return Command{opPut, d.address(), string(d.value())} }

// Delete removes the definition with d's key. A vhost takes all that is in it
// along, and a user its permissions and topic permissions.
func Delete(d Definition) Command { return Command{op: opDelete, at: d.address()} }

// Definition returns what the command puts or, with only its key, deletes.
func (c Command) Definition() (def Definition, deleted bool) {
	return zeroOfKind[c.at.kind].decode(c.at, fieldReader(c.value)), c.op == opDelete
}

// Format leaves out the value, which may hold a secret.
func (c Command) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "command %d on kind %d, %q in vhost %q", c.op, c.at.kind, c.at.name(), c.at.vhost) // a Formatter cannot report an error
}

func (c Command) appendTo(payload []byte) []byte {
	return fields(append(payload, byte(c.op), byte(c.at.kind))).text(c.at.vhost).text(c.at.key).text(c.value)
}

// encodedCommand is a Command that borrows a record's payload.
type encodedCommand struct {
	op                operation
	kind              kind
	vhost, key, value []byte
}

// cutCommand splits the first command off a payload.
func cutCommand(payload []byte) (c encodedCommand, rest []byte, ok bool) {
	if len(payload) < 2 {
		return c, nil, false
	}
	c.op, c.kind = operation(payload[0]), kind(payload[1])
	c.vhost, rest, _ = cutField(payload[2:])
	c.key, rest, _ = cutField(rest)
	c.value, rest, ok = cutField(rest) // fails too if an earlier field did
	return c, rest, ok && (c.op == opPut || c.op == opDelete) && c.kind >= kindVHost && c.kind < kindEnd
}

// wellFormed reports whether a payload is whole commands and nothing else.
func wellFormed(payload []byte) bool {
	ok := true
	for ok && len(payload) > 0 {
		_, payload, ok = cutCommand(payload)
	}
	return ok
}
