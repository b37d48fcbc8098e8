package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/leveretmq/leveret/internal/textfile"
)

const maxFileSize = 1 << 20

// readPath applies a file, or the *.conf files of a directory in the order of their names.
func (l *loader) readPath(path string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return l.readFile(path)
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".conf" {
			if err := l.readFile(filepath.Join(path, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// fileLine is a setting in a file.
type fileLine struct{ origin, key, value string }

// readFile adds to l.lines.
func (l *loader) readFile(path string) error {
	if filepath.Base(path) == envFileName { // which readEnvFile has seen to
		return nil
	}
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return fmt.Errorf("cannot read the configuration: %w", err)
	}
	l.Files = append(l.Files, path)
	if isErlang(text) {
		return erlangError(path, text)
	}
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		origin := fmt.Sprintf("%s:%d", path, i+1)
		key, value, err := l.splitLine(line)
		if err != nil { // the rest may be anything, so one complaint is enough
			return fmt.Errorf("%s: %w", origin, err)
		}
		l.lines = append(l.lines, fileLine{origin, key, value})
	}
	return nil
}

// applyLines applies only the last line for each key, so that a later file can take back a member of a list, or a refused value.
func (l *loader) applyLines() (problems error) {
	last := map[string]int{}
	for i, line := range l.lines {
		last[identity(line.key)] = i
	}
	for i, line := range l.lines {
		if last[identity(line.key)] == i {
			problems = errors.Join(problems, l.report(line.origin+": "+line.key, l.setKey(line.key, line.value)))
		}
	}
	return problems
}

// identity is the same for two spellings of one key. The names of users and tags differ by their letter case.
func identity(key string) string {
	first, name, _ := strings.Cut(key, ".")
	first = strings.ToLower(first)
	if first != "loopback_users" && first != "default_user_tags" {
		name = strings.ToLower(name)
	}
	return first + "." + name
}

// splitLine reads `key = value # comment`. Quotes protect a # in a value, and $(NAME) is a variable of the environment.
func (l *loader) splitLine(line string) (key, value string, err error) {
	key, value, found := strings.Cut(line, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	if !found || key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' }) {
		return "", "", errors.New("expected key = value")
	}
	if quoted, rest, closed := strings.Cut(strings.TrimPrefix(value, "'"), "'"); closed && value[0] == '\'' && uncomment(rest) == "" {
		return key, quoted, nil
	}
	value = uncomment(value)
	if value == "" {
		return "", "", fmt.Errorf("%s has no value", key)
	}
	value, err = l.expand(value)
	return key, value, err
}

func uncomment(text string) string {
	text, _, _ = strings.Cut(text, "#")
	return strings.TrimSpace(text)
}

func (l *loader) expand(value string) (string, error) {
	var expanded strings.Builder
	for {
		before, rest, _ := strings.Cut(value, "$(")
		name, after, closed := strings.Cut(rest, ")")
		if !closed {
			return expanded.String() + value, nil
		}
		variable := l.getenv(strings.TrimSpace(name))
		if variable == "" {
			return "", fmt.Errorf("the environment variable %s is not set", name)
		}
		expanded.WriteString(before + variable)
		value = after
	}
}

func isErlang(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "[") || strings.HasPrefix(text, "%")
}

// erlangKeys gives the equivalents of the settings that Erlang-term files most often hold.
var erlangKeys = [][2]string{
	{"tcp_listeners", "listeners.tcp.default = 5672"},
	{"ssl_listeners", "listeners.ssl.default = 5671"},
	{"ssl_options", "ssl_options.certfile, ssl_options.keyfile, ssl_options.cacertfile, ssl_options.verify"},
	{"loopback_users", "loopback_users = none, or loopback_users.NAME = true"},
	{"default_user", "default_user = NAME"},
	{"default_pass", "default_pass = PASSWORD"},
	{"default_vhost", "default_vhost = NAME"},
	{"heartbeat", "heartbeat = SECONDS"},
	{"channel_max", "channel_max = NUMBER"},
	{"frame_max", "frame_max = BYTES"},
	{"consumer_timeout", "consumer_timeout = MILLISECONDS (there is none by default)"},
	{"vm_memory_high_watermark", "vm_memory_high_watermark.relative = 0.6, or vm_memory_high_watermark.absolute = 2GB"},
	{"disk_free_limit", "disk_free_limit.absolute = 1GB, or disk_free_limit.relative = 1.0"},
	{"load_definitions", "load_definitions = FILE"},
	{"listener", "management.tcp.port = 15672"},
}

// erlangError refuses a file of Erlang terms, unless it sets nothing.
func erlangError(path, text string) error {
	text = regexp.MustCompile(`(?m)%.*$|\s`).ReplaceAllString(text, "")
	if text == "[]." {
		return nil
	}
	message := path + " is in the Erlang-term format, which Leveret does not read. Write `key = value` lines in a rabbitmq.conf; docs/configuration.md lists the keys."
	for _, pair := range erlangKeys {
		if strings.Contains(text, "{"+pair[0]+",") {
			message += fmt.Sprintf("\n  for %s, use %s", pair[0], pair[1])
		}
	}
	return errors.New(message)
}
