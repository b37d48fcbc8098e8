package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/load"
	"github.com/leveretmq/leveret/bench/internal/proc"
)

// targetList is the brokers, in the order of their first --url.
type targetList []load.Target

// find returns nil for an unknown name. A lone broker needs none.
func (list targetList) find(name string) *load.Target {
	i := slices.IndexFunc(list, func(t load.Target) bool { return t.Name == name || name == "" && len(list) == 1 })
	if i < 0 {
		return nil
	}
	return &list[i]
}

func (o *options) targets() ([]load.Target, error) {
	var list targetList
	for i, text := range o.urls {
		name, address, err := parseNamedURL(text)
		if err != nil {
			return nil, fmt.Errorf("--url number %d: %w", i+1, err)
		}
		name = cmp.Or(name, address.HostPort)
		if list.find(name) == nil {
			list = append(list, load.Target{Name: name, Timeout: o.timeout})
		}
		if !list.find(name).Add(address) || name == bareName || strings.ContainsFunc(name, unicode.IsControl) {
			return nil, fmt.Errorf("--url number %d needs a printable name of its own, as NAME=URL", i+1)
		}
	}
	for i, text := range o.otherNodes {
		name, address, err := parseNamedURL(text)
		if err != nil {
			return nil, fmt.Errorf("--other-node number %d: %w", i+1, err)
		}
		target := list.find(name)
		if target == nil || address.Protocol != client.AMQP && address.Protocol != client.AMQPS {
			return nil, fmt.Errorf("--other-node number %d: want NAME=amqp://…, with the name of a --url", i+1)
		}
		target.OtherNode = address
	}
	for _, text := range o.pids {
		if err := list.addPID(text); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func parseNamedURL(text string) (name string, address client.Address, err error) {
	name, url, _ := strings.Cut(text, "=")
	if url == "" || strings.ContainsAny(name, ":@") { // any = belongs to the URL
		name, url = "", text
	}
	address, err = client.ParseURL(url)
	return name, address, err
}

func (list targetList) addPID(text string) error {
	name, number, named := strings.Cut(text, "=")
	if !named {
		name, number = "", text
	}
	target := list.find(name)
	pid, err := strconv.Atoi(number)
	if target == nil || err != nil {
		return fmt.Errorf("--pid %q: want NAME=PID, with the name of a --url", text)
	}
	if _, err := proc.Read(pid); err != nil {
		return fmt.Errorf("--pid %q needs a running process and Linux's /proc: %w", text, err)
	}
	if slices.Contains(target.PIDs, pid) {
		return fmt.Errorf("--pid %q is given twice", text)
	}
	target.PIDs = append(target.PIDs, pid)
	return nil
}
