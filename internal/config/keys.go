package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/frame"
)

// flagKeys are the keys of rabbitmq.conf that mean just what a flag does.
var flagKeys = map[string]string{
	"load_definitions":            "load-definitions",
	"management.load_definitions": "load-definitions",
	"definitions.local.path":      "load-definitions",
	"log.default.level":           "log-level",
	"log.console.level":           "log-level",
	"log.file.level":              "log-level",
	"log.console.formatter":       "log-format",
	"log.file.formatter":          "log-format",
}

const maxMilliseconds = int64(math.MaxInt64 / time.Millisecond)

// errNoEffect is the outcome of a key that is well formed and does not apply.
var errNoEffect = errors.New("has no effect")

// setKey applies one key of rabbitmq.conf.
func (l *loader) setKey(spelled, value string) error {
	key := strings.ToLower(spelled)
	if name, ok := strings.CutPrefix(key, "leveret."); ok {
		return l.setFlag(strings.ReplaceAll(name, "_", "-"), value)
	}
	if name, ok := flagKeys[key]; ok {
		return l.setFlag(name, value)
	}
	if field := l.textField(key); field != nil {
		*field = value
		return nil
	}
	// As in RabbitMQ, the tags that are named are the only ones: the user must not stay an administrator unasked.
	if strings.HasPrefix(key, "default_user_tags.") && !l.tagsNamed {
		l.Seed.Tags, l.tagsNamed = nil, true
	}
	// What follows these prefixes is a name, whose letter case matters.
	for prefix, list := range map[string]*[]string{"loopback_users.": &l.LoopbackUsers, "default_user_tags.": &l.Seed.Tags} {
		if strings.HasPrefix(key, prefix) {
			return setMember(list, spelled[len(prefix):], value)
		}
	}
	if known, err := l.Cluster.setKey(key, value); known {
		return err
	}
	if known, err := l.setListenerKey(key, value); known {
		return err
	}
	for prefix, t := range map[string]*TLS{"ssl_options.": &l.TLS, "management.ssl.": &l.ManagementTLS} {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			if known, err := t.setKey(rest, value); known {
				return err
			}
		}
	}
	if err := l.setNumberKey(key, value); !errors.Is(err, errNoEffect) {
		return err
	}
	return l.setWordKey(key, value)
}

func (c *Config) textField(key string) *string {
	return map[string]*string{
		"default_vhost": &c.Seed.VHost, "default_user": &c.Seed.User, "default_pass": &c.Seed.Password,
		"default_permissions.configure": &c.Seed.Configure, "default_permissions.write": &c.Seed.Write,
		"default_permissions.read": &c.Seed.Read, "cluster_name": &c.ClusterName, "log.dir": &c.Log.Dir,
		"anonymous_login_user": &c.AnonymousUser, "anonymous_login_pass": &c.AnonymousPassword,
	}[key]
}

func setMember(list *[]string, name, value string) error {
	member, err := parseBool(value)
	*list = slices.DeleteFunc(*list, func(other string) bool { return other == name })
	if member {
		*list = append(*list, name)
	}
	return err
}

func (c *Config) setNumberKey(key, value string) (err error) {
	var n int64
	switch key {
	case "heartbeat":
		n, err = parseInt(value, 0, math.MaxUint16)
		c.Heartbeat = time.Duration(n) * time.Second
	case "channel_max":
		if n, err = parseInt(value, 0, math.MaxUint16); n == 0 { // no limit
			n = math.MaxUint16
		}
		c.ChannelMax = uint16(n)
	case "frame_max":
		n, err = parseInt(value, frame.MinFrameMax, 128<<20)
		c.FrameMax = uint32(n)
	case "handshake_timeout":
		n, err = parseInt(value, 1, maxMilliseconds)
		c.HandshakeTimeout = time.Duration(n) * time.Millisecond
	case "consumer_timeout":
		n, err = parseInt(value, 0, maxMilliseconds)
		c.ConsumerTimeout = time.Duration(n) * time.Millisecond
	case "vm_memory_high_watermark.relative":
		c.MemoryLimit, err = ParseShare(value, 1)
	case "vm_memory_high_watermark.absolute":
		c.MemoryLimit, err = ParseSize(value)
	case "disk_free_limit.relative":
		c.DiskFreeLimit, err = ParseShare(value, math.MaxInt16)
	case "disk_free_limit.absolute":
		c.DiskFreeLimit, err = ParseSize(value)
	case "connection_max":
		if !strings.EqualFold(value, "infinity") {
			n, err = parseInt(value, 1, math.MaxInt32)
		}
		c.MaxConnections = int(n)
	case "max_message_size":
		n, err = parseInt(value, 1, 512<<20)
		c.MaxMessageSize = int(n)
	default:
		return errNoEffect
	}
	return err
}

func (c *Config) setWordKey(key, value string) (err error) {
	if strings.HasPrefix(key, "auth_mechanisms.") {
		mechanism, err := choose(value, map[string]string{"plain": "PLAIN", "amqplain": "AMQPLAIN", "anonymous": "ANONYMOUS", "external": "EXTERNAL"})
		c.Mechanisms = append(c.Mechanisms, mechanism)
		return err
	}
	if strings.HasPrefix(key, "auth_backends.") && !slices.Contains([]string{"internal", "rabbit_auth_backend_internal"}, strings.ToLower(value)) {
		return fmt.Errorf("%w: only the users in Leveret's own definitions can log in", errNoEffect)
	} else if strings.HasPrefix(key, "auth_backends.") {
		return nil
	}
	switch key {
	case "loopback_users":
		c.LoopbackUsers, err = choose(value, map[string][]string{"none": nil})
	case "ssl_cert_login_from":
		c.LoginFromCN, err = choose(value, map[string]bool{"common_name": true, "distinguished_name": false})
	case "default_queue_type":
		c.DefaultQueueType, err = choose(value, map[string]string{"classic": "classic", "quorum": "quorum"})
	case "management.listener.ssl": // a mere warning would leave passwords in the clear on a port meant for TLS
		if !isOff(value) {
			err = errors.New("use management.ssl.port and management.ssl.certfile")
		}
	case "log.console":
		c.Log.Console, err = parseBool(value)
	case "log.file":
		if c.Log.File = value; isOff(value) {
			c.Log.File = ""
		}
	case "definitions.import_backend":
		_, err = choose(value, map[string]bool{"local_filesystem": true, "local": true})
	default:
		return errNoEffect
	}
	return err
}
