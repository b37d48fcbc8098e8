package config

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/resources"
)

const maxMilliseconds = int64(math.MaxInt64 / time.Millisecond)

func queueTypes() map[string]string {
	words := map[string]string{}
	for _, name := range policy.QueueTypeNames() {
		words[name] = name
	}
	return words
}

// parsed returns the action that stores a value in a field.
func parsed[T any](field func(*Config) *T, parse func(string) (T, error)) action {
	return func(l *loader, s setting) (err error) {
		*field(l.Config), err = parse(s.value)
		return err
	}
}

func text(field func(*Config) *string) action {
	return parsed(field, func(value string) (string, error) { return value, nil })
}

// secret refuses RabbitMQ's encrypted values, whose ciphertext would otherwise become the password.
func secret(field func(*Config) *string) action {
	return parsed(field, func(value string) (string, error) {
		if strings.HasPrefix(value, "encrypted:") {
			return "", unsupported("Leveret cannot decrypt values; give the password itself, or a variable as $(NAME)")
		}
		return value, nil
	})
}

func boolean(field func(*Config) *bool) action { return parsed(field, parseBool) }

func word[T any](field func(*Config) *T, choices map[string]T) action {
	return parsed(field, func(value string) (T, error) { return choose(value, choices) })
}

func size(field func(*Config) *resources.Limit) action { return parsed(field, ParseSize) }

func share(most float64, field func(*Config) *resources.Limit) action {
	return parsed(field, func(value string) (resources.Limit, error) { return ParseShare(value, most) })
}

func memoryLimit(c *Config) *resources.Limit   { return &c.MemoryLimit }
func diskFreeLimit(c *Config) *resources.Limit { return &c.DiskFreeLimit }
func totalMemory(c *Config) *resources.Limit   { return &c.totalMemory }

func number(least, most int64, set func(*Config, int64)) action {
	return func(l *loader, s setting) error {
		n, err := parseInt(s.value, least, most)
		set(l.Config, n)
		return err
	}
}

func flagNamed(name string) action {
	return func(l *loader, s setting) error { return l.setFlag(name, s.value) }
}

func setOwnFlag(l *loader, s setting) error {
	name := strings.ReplaceAll(strings.ToLower(s.name), "_", "-")
	if l.flags.Lookup(name) == nil {
		return unknownAccessKey(l, s)
	}
	return l.setFlag(name, s.value)
}

func (c *Config) setChannelMax(n int64) {
	if n == 0 { // no limit
		n = math.MaxUint16
	}
	c.ChannelMax = uint16(n)
}

func setConnectionMax(l *loader, s setting) (err error) {
	var n int64
	if !strings.EqualFold(s.value, "infinity") {
		n, err = parseInt(s.value, 1, math.MaxInt32)
	}
	l.MaxConnections = int(n)
	return err
}

// setHandshakeTimeout takes infinity for a day, so that no socket is held for ever by a client that has not logged in.
func setHandshakeTimeout(l *loader, s setting) error {
	if strings.EqualFold(s.value, "infinity") {
		l.HandshakeTimeout = 24 * time.Hour
		return nil
	}
	n, err := parseInt(s.value, 1, maxMilliseconds)
	l.HandshakeTimeout = time.Duration(n) * time.Millisecond
	return err
}

func addMechanism(l *loader, s setting) error {
	mechanism, err := choose(s.value, map[string]string{"plain": "PLAIN", "amqplain": "AMQPLAIN", "anonymous": "ANONYMOUS", "external": "EXTERNAL"})
	l.Mechanisms = append(l.Mechanisms, mechanism)
	return err
}

func setLoopbackUser(l *loader, s setting) error { return setMember(&l.LoopbackUsers, s) }

// setDefaultUserTag keeps only the tags that are named, as RabbitMQ does: the user must not stay an administrator unasked.
func setDefaultUserTag(l *loader, s setting) error {
	if !l.tagsNamed {
		l.Seed.Tags = nil
		l.tagsNamed = true
	}
	return setMember(&l.Seed.Tags, s)
}

func setMember(list *[]string, s setting) error {
	member, err := parseBool(s.value)
	*list = slices.DeleteFunc(*list, func(other string) bool { return other == s.name })
	if member {
		*list = append(*list, s.name)
	}
	return err
}

// setDefinitions refuses a second source, which RabbitMQ would import as well.
func setDefinitions(l *loader, s setting) error {
	if l.definitionsKey != "" && l.definitionsKey != s.key && l.Definitions != s.value {
		return errors.New(l.definitionsKey + " names other definitions: put the files in one directory, and name that")
	}
	l.Definitions = s.value
	l.definitionsKey = s.key
	return nil
}

func setLogFile(l *loader, s setting) error {
	l.Log.File = s.value
	if isOff(s.value) {
		l.Log.File = ""
	}
	return nil
}
