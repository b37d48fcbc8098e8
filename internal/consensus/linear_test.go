package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/leveretmq/leveret/internal/catalog"
)

// definitions records a history of changes and reads of real catalogs.
type definitions struct {
	sim       *sim
	history   []porcupine.Operation
	clock     int64
	noBarrier bool
}

// access reads a fact, or changes it from what its node saw.
type access struct {
	name     string
	change   bool
	from, to string
}

type result struct {
	value string
	err   error
}

var factModel = porcupine.NondeterministicModel{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		var parts [2][]porcupine.Operation
		for _, op := range history {
			part := &parts[op.Input.(access).name[0]-'a']
			*part = append(*part, op)
		}
		return parts[:]
	},
	Init: func() []any { return []any{""} },
	Step: func(state, input, output any) []any {
		in, out := input.(access), output.(result)
		switch current := state == in.from; {
		case !in.change && state == out.value, errors.Is(out.err, catalog.ErrConflict) && !current, errors.Is(out.err, ErrUnknown) && !current:
			return []any{state}
		case in.change && out.err == nil && current:
			return []any{in.to}
		case errors.Is(out.err, ErrUnknown):
			return []any{state, in.to}
		}
		return nil
	},
}

type catalogMachine struct {
	*member
	catalog *catalog.Catalog
	synced  []byte
}

func (d *definitions) machine(m *member) Machine {
	c, err := catalog.Open(catalog.Options{})
	next := &catalogMachine{member: m, catalog: c}
	if old, ok := m.state.(*catalogMachine); ok && err == nil {
		next.synced = old.synced
		if d.sim.chance(0.5) {
			next.synced = old.catalog.Image()
		}
		err = next.load(next.synced)
	}
	m.state = next
	if err != nil {
		d.sim.failf("catalog: %v", err)
	}
	return next
}

func (m *catalogMachine) load(image []byte) error {
	commands, err := m.catalog.Difference(image)
	return errors.Join(err, m.catalog.Apply(commands...))
}

func (m *catalogMachine) Apply(index uint64, data []byte, _ bool) (result, failure error) {
	commands, result := m.catalog.Decide(index, data)
	return result, m.catalog.Apply(commands...)
}

func (m *catalogMachine) Have() []byte { return nil }

func (m *catalogMachine) Snapshot(_ []byte, w io.Writer) error {
	_, err := w.Write(m.catalog.Image())
	return err
}

func (m *catalogMachine) Restore(r io.Reader) error {
	image, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	m.group.sim.note("snapshot")
	return m.load(image)
}

func (m *catalogMachine) Sync() error {
	m.synced = m.catalog.Image()
	return nil
}

func (m *catalogMachine) read(name string) string {
	fact, _ := catalog.Get(m.catalog, catalog.Fact{Name: name})
	value, _, _ := strings.Cut(string(fact.Value), " ")
	return value
}

func (d *definitions) tick() int64 {
	d.clock++
	return d.clock
}

func (d *definitions) act(m *member) {
	s, machine := d.sim, m.state.(*catalogMachine)
	in, call := access{name: pick(s, []string{"a", "b"})}, d.tick()
	if s.chance(0.5) {
		read := func(err error) {
			if err == nil {
				d.history = append(d.history, porcupine.Operation{Input: in, Call: call, Output: result{value: machine.read(in.name)}, Return: d.tick()})
			}
		}
		if d.noBarrier {
			read(nil)
		} else {
			m.running.barrier(context.Background(), read)
		}
		return
	}
	// The outcome is unknown until it is told, which it never is if the node dies.
	in.change, in.from, in.to = true, machine.read(in.name), fmt.Sprint(call)
	at := len(d.history)
	d.history = append(d.history, porcupine.Operation{Input: in, Call: call, Output: result{err: ErrUnknown}, Return: math.MaxInt64})
	padded := fmt.Appendf(nil, "%-700s", in.to) // so that logs are trimmed
	m.running.submit(context.Background(), machine.catalog.Propose(catalog.Put(catalog.Fact{Name: in.name, Value: padded})), func(err error) {
		s.tally[fmt.Sprint("result ", err)]++
		if !errors.Is(err, ErrUnknown) {
			d.history[at].Output, d.history[at].Return = result{err: err}, d.tick()
		}
	})
}

func (d *definitions) check(members []*member) {
	for _, m := range members {
		commands, err := m.state.(*catalogMachine).catalog.Difference(members[0].state.(*catalogMachine).catalog.Image())
		if progress := m.state.(*catalogMachine).catalog.Progress(); err != nil || len(commands) > 0 || progress != members[0].state.(*catalogMachine).catalog.Progress() {
			d.sim.failf("the catalogs of %v and %v differ", m.self, members[0].self)
		}
	}
	history := slices.DeleteFunc(slices.Clone(d.history), func(op porcupine.Operation) bool { return errors.Is(op.Output.(result).err, ErrNoMajority) })
	if !porcupine.CheckOperations(factModel.ToModel(), history) {
		d.sim.failf("not linearizable: %v", history)
	}
}

func TestCatalogHistoriesAreLinearizable(t *testing.T) {
	tally := explore(t, 100, schedules(func(s *sim) workload { return &definitions{sim: s} }))
	for _, result := range []error{nil, catalog.ErrConflict, ErrUnknown, ErrNoMajority} {
		if tally[fmt.Sprint("result ", result)] == 0 {
			t.Errorf("no change came to the result %v", result)
		}
	}
}

func TestReadsWithoutBarrierAreNotLinearizable(t *testing.T) {
	for seed := range uint64(100) {
		s := schedule(seed, func(s *sim) workload { return &definitions{sim: s, noBarrier: true} })
		if s.failure != nil && strings.Contains(s.failure.Error(), "not linearizable") {
			return
		}
	}
	t.Error("no stale read was found")
}
