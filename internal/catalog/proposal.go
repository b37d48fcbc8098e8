package catalog

import (
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"
)

// A proposal is commands that one node has worked out from its own copy of the
// definitions, with guards: what it saw of all that they touch or depend on.
// Every node decides it at the same place in one log, so all come to the same outcome.

// ErrConflict is the outcome of a proposal that another change has overtaken. It had no effect.
var ErrConflict = errors.New("the definitions changed meanwhile")

var errMalformed = errors.New("malformed definitions from another node")

// progress holds the index of the last proposal that took effect.
var progress = Fact{Name: "progress"}.address()

// guard is a fingerprint of a definition, or a count of the bindings that touch one.
type guard struct {
	at    address
	links bool
}

func (s *state) observe(g guard) uint64 {
	if g.links {
		return uint64(s.linksOf(g.at))
	}
	if value, ok := s.tables[g.at.scope][g.at.key]; ok {
		return xxhash.Sum64String(value) | 1
	}
	return 0
}

func (s *state) guardsOf(c Command) []guard {
	at := c.at
	guards := []guard{{at: at}}
	if at.vhost != "" {
		guards = append(guards, guard{at: VHost{Name: at.vhost}.address()})
	}
	switch at.kind {
	case kindPermission, kindTopicPermission:
		guards = append(guards, guard{at: User{Name: at.name()}.address()})
	case kindPlacement:
		guards = append(guards, guard{at: Queue{VHost: at.vhost, Name: at.name()}.address()})
	case kindQueue, kindExchange:
		guards = append(guards, guard{at, true})
	case kindBinding:
		source, destination := bindingEnds(at)
		guards = append(guards, guard{at: source}, guard{at: destination})
		// Whether this is its last binding decides whether it goes too.
		if value, ok := s.tables[source.scope][source.key]; ok && c.op == opDelete && (Exchange{}).decode(source, fieldReader(value)).(Exchange).AutoDelete {
			guards = append(guards, guard{source, true})
		}
	}
	return guards
}

// Propose returns the commands as a proposal. What the caller has read must not have changed before this call.
func (c *Catalog) Propose(cmds ...Command) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	var guards, commands fields
	seen := map[guard]bool{}
	for _, cmd := range cmds {
		if cmd.op == 0 {
			continue
		}
		commands = cmd.appendTo(commands)
		for _, g := range c.state.guardsOf(cmd) {
			if !seen[g] {
				seen[g] = true
				guards = guards.number(uint64(g.at.kind)).text(g.at.vhost).text(g.at.key).flag(g.links).number(c.state.observe(g))
			}
		}
	}
	return fields{}.bytes(guards).bytes(commands)
}

// Decide returns what to Apply for the proposal at an index of the cluster's log: nothing
// if that has been done already. An error is the outcome on every node. It changes nothing.
func (c *Catalog) Decide(index uint64, proposal []byte) ([]Command, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if index <= c.state.progress() {
		return nil, nil
	}
	guards, rest, _ := cutField(proposal)
	payload, _, ok := cutField(rest)
	if !ok || !wellFormed(payload) {
		return nil, errMalformed
	}
	for r := fieldReader(guards); r != ""; {
		if g := (guard{address{scope{kind(r.number()), r.text()}, r.text()}, r.flag()}); c.state.observe(g) != r.number() {
			return nil, ErrConflict
		}
	}
	var commands []Command
	for len(payload) > 0 {
		var e encodedCommand
		e, payload, _ = cutCommand(payload)
		commands = append(commands, Command{e.op, address{scope{e.kind, string(e.vhost)}, string(e.key)}, string(e.value)})
	}
	return append(commands, SetProgress(index)), nil
}

// SetProgress is for Decide, and for a catalog that goes on under a new log.
func SetProgress(index uint64) Command {
	return Put(Fact{progress.name(), binary.BigEndian.AppendUint64(nil, index)})
}

// Progress returns the index of the last proposal that took effect.
func (c *Catalog) Progress() uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.state.progress()
}

func (s *state) progress() uint64 {
	value := fieldReader(s.tables[progress.scope][progress.key])
	return value.number()
}

func bindingEnds(at address) (source, destination address) {
	b := Binding{}.decode(at, "").(Binding)
	source = Exchange{VHost: b.VHost, Name: b.Source}.address()
	if b.ToExchange {
		return source, Exchange{VHost: b.VHost, Name: b.Destination}.address()
	}
	return source, Queue{VHost: b.VHost, Name: b.Destination}.address()
}

// linksOf counts the bindings of a queue or an exchange. The counts are kept from the first call on, so a lone node has none.
func (s *state) linksOf(end address) int {
	if s.links == nil {
		s.links = map[address]int{}
		for in, table := range s.tables {
			for key := range table {
				s.countLinks(address{in, key}, 1)
			}
		}
	}
	return s.links[end]
}

func (s *state) countLinks(at address, change int) {
	if s.links == nil || at.kind != kindBinding {
		return
	}
	source, destination := bindingEnds(at)
	for _, end := range [...]address{source, destination} {
		s.links[end] += change
		if s.links[end] == 0 {
			delete(s.links, end)
		}
	}
}
