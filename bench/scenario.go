package bench

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/leveretmq/leveret/bench/internal/load"
	"github.com/leveretmq/leveret/internal/textfile"
)

const (
	maxScenarioSize  = 1 << 20
	maxScenarioLoads = 1000
	maxLoadName      = 64
)

// scenario is a file that says what to run. Where to run it is left to the flags, so that it holds no passwords.
type scenario struct {
	rounds int // zero if it does not say
	loads  []load.Load
}

func readScenario(path string) (*scenario, error) {
	text, err := textfile.Read(path, maxScenarioSize)
	if err != nil {
		return nil, fmt.Errorf("--scenario: %w", err)
	}
	s, err := parseScenario(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func parseScenario(text string) (*scenario, error) {
	// The tree is walked by hand, and never expanded, so aliases cannot multiply it.
	var document, next yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "\u00a0", " "))) // as pasted from a web page
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty")
	} else if err != nil {
		return nil, fmt.Errorf("not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	if err := decoder.Decode(&next); err == nil && next.Content[0].Tag != "!!null" {
		return nil, at(&next, "a scenario is one document")
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	own, shared, err := readKeys(document.Content[0], "loads", "rounds")
	if err != nil {
		return nil, err
	}
	var s scenario
	if n := own["rounds"]; n != nil {
		s.rounds, err = strconv.Atoi(n.Value)
		if err != nil || s.rounds < 1 {
			return nil, at(n, "rounds must be a whole number, at least 1")
		}
	}
	list := own["loads"]
	if list == nil || list.Kind != yaml.SequenceNode || len(list.Content) == 0 {
		return nil, at(cmp.Or(list, &document), `a scenario needs a list under "loads:"`)
	}
	return &s, s.readLoads(list, shared)
}

func (s *scenario) readLoads(list *yaml.Node, shared *settings) error {
	var overrides []*settings // for each load
	for _, item := range list.Content {
		loads, own, err := readItem(item)
		if err != nil {
			return err
		}
		for _, l := range loads {
			if slices.ContainsFunc(s.loads, func(other load.Load) bool { return other.Name == l.Name }) {
				return at(item, `there is already a load %q: give this one a "name:"`, l.Name)
			}
			s.loads = append(s.loads, l)
			overrides = append(overrides, own)
			if len(s.loads) > maxScenarioLoads {
				return at(item, "a scenario has at most %d loads", maxScenarioLoads)
			}
		}
	}
	if unused := shared.apply(s.loads); unused != "" {
		return fmt.Errorf("%s has no effect on any of the loads", unused)
	}
	for i, own := range overrides {
		own.apply(s.loads[i : i+1]) // again, since they outrank the shared ones
	}
	return nil
}

// readItem reads a load's or a group's name, alone or with settings.
func readItem(item *yaml.Node) ([]load.Load, *settings, error) {
	item = resolve(item)
	if item.Kind == yaml.ScalarNode {
		item = &yaml.Node{Kind: yaml.MappingNode, Line: item.Line, Content: []*yaml.Node{{Value: "load"}, item}}
	}
	own, overrides, err := readKeys(item, "load", "name")
	if err != nil {
		return nil, nil, err
	}
	kind := cmp.Or(own["load"], &yaml.Node{Value: defaultLoad})
	loads, err := load.Select([]string{strings.ToLower(kind.Value)})
	if err != nil {
		return nil, nil, at(kind, "%v", err)
	}
	if n := own["name"]; n != nil {
		if len(loads) > 1 {
			return nil, nil, at(n, "a group cannot have a name")
		} else if n.Value == "" || len(n.Value) > maxLoadName || strings.ContainsFunc(n.Value, unicode.IsControl) {
			return nil, nil, at(n, "a name is one line of 1 to %d bytes", maxLoadName)
		}
		loads[0].Rename(n.Value)
	}
	if unused := overrides.apply(loads); unused != "" {
		return nil, nil, at(item, "%s has no effect on the load %s", unused, kind.Value)
	}
	return loads, overrides, nil
}

// readKeys returns the values of the keys that are named, and takes all others as settings.
func readKeys(mapping *yaml.Node, named ...string) (map[string]*yaml.Node, *settings, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, nil, at(mapping, `expected lines of "key: value"`)
	}
	values, overrides := map[string]*yaml.Node{}, newSettings(pflag.NewFlagSet("", pflag.ContinueOnError))
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := strings.ReplaceAll(strings.ToLower(pair[0].Value), "_", "-"), resolve(pair[1])
		if values[key] != nil {
			return nil, nil, at(pair[0], "%s is given twice", key)
		}
		values[key] = value
		if slices.Contains(named, key) {
			continue
		}
		if overrides.flags.Lookup(key) == nil {
			return nil, nil, at(pair[0], "unknown key %.40q: use %s or a flag that shapes a load", pair[0].Value, strings.Join(named, ", "))
		}
		if err := overrides.set(key, value); err != nil {
			return nil, nil, at(value, "%s must be %v", key, err)
		}
	}
	return values, overrides, nil
}

// set fails with what the value should have been.
func (o *settings) set(key string, value *yaml.Node) error {
	flag := o.flags.Lookup(key)
	text, valid, want := value.Value, value.Kind == yaml.ScalarNode && value.Tag != "!!null", "a name"
	switch flag.Value.Type() {
	case "bool":
		var on bool
		valid = valid && value.Decode(&on) == nil // which also takes yes and no
		text, want = strconv.FormatBool(on), "true or false"
	case "int":
		n, err := strconv.Atoi(strings.ReplaceAll(text, "_", "")) // pflag would read 010 as eight
		text = strconv.Itoa(n)
		valid = valid && err == nil
		want = "a whole number"
	case "duration":
		want = "a time such as 30s or 500ms"
	case "stringToString":
		flag.Changed = true
		return readPairs(value, o.queueArgs)
	}
	if !valid || o.flags.Set(key, text) != nil {
		return errors.New(want)
	}
	return nil
}

func readPairs(mapping *yaml.Node, into *map[string]string) error {
	errShape := errors.New(`lines of "name: value", each name once`)
	if mapping.Kind != yaml.MappingNode {
		return errShape
	}
	*into = map[string]string{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		name, value := pair[0].Value, resolve(pair[1])
		if _, twice := (*into)[name]; twice || name == "" || value.Kind != yaml.ScalarNode {
			return errShape
		}
		(*into)[name] = value.Value
	}
	return nil
}

func resolve(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

func at(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...))
}
