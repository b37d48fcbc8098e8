// Package control is the private channel between a node and `leveret ctl`: where
// its Unix socket is, and what passes over it besides the HTTP API.
//
// Invariants:
//   - A socket lies in a directory that only its owner can enter, and both ends check that.
//   - Whoever can open the socket may do anything, so nothing else guards it.
package control

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// DirVariable names the directory for sockets, in place of the usual ones.
const DirVariable = "LEVERET_RUNTIME_DIR"

const (
	// serviceDir is what systemd makes for RuntimeDirectory=leveret.
	serviceDir = "/run/leveret"
	// maxPath is the room in a socket's address on macOS; Linux has four bytes more.
	maxPath = 103
)

var (
	// ErrNameTaken means that another process answers to a node name.
	ErrNameTaken = errors.New("another broker is running under this name")
	// ErrNotRunning means that no process answers to a node name.
	ErrNotRunning = errors.New("no broker of that name is running")
)

// userDir ignores TMPDIR, which a service and its operator's shell seldom agree on.
func userDir(uid int) string { return "/tmp/leveret-" + strconv.Itoa(uid) }

// Dir returns the directory in which a node of this process puts its socket.
func Dir() string {
	if dir := os.Getenv(DirVariable); dir != "" {
		return dir
	}
	if checkDir(serviceDir, os.Geteuid()) == nil {
		return serviceDir
	}
	return userDir(os.Geteuid())
}

func socketPath(dir, node string) (string, error) {
	path := filepath.Join(dir, url.PathEscape(node)+".sock")
	if len(path) > maxPath {
		digest := sha256.Sum256([]byte(node))
		path = filepath.Join(dir, fmt.Sprintf("%x.sock", digest[:8]))
	}
	if len(path) > maxPath {
		return "", fmt.Errorf("the path %s is too long for a socket: set %s to a shorter one", dir, DirVariable)
	}
	return path, nil
}

// checkDir refuses a directory in which someone but its owner could plant or open a socket.
func checkDir(dir string, owner int) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != owner || info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("%s is not a private directory of user %d: give it mode 700, or set %s to another", dir, owner, DirVariable)
	}
	return nil
}

// Listen opens a node's socket in dir. Closing the listener removes it.
func Listen(dir, node string) (net.Listener, error) {
	path, err := socketPath(dir, node)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := checkDir(dir, os.Geteuid()); err != nil {
		return nil, err
	}
	// The lock keeps two starting nodes from each taking the other's socket for a dead one.
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, err
	}
	if conn, err := net.Dial("unix", path); err == nil {
		return nil, errors.Join(ErrNameTaken, conn.Close())
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // left by a crash; if it stays, Listen says so
	}
	return net.Listen("unix", path)
}

// Dial connects to a node on this machine.
func Dial(ctx context.Context, node string) (net.Conn, error) {
	problem := ErrNotRunning
	for _, place := range places() {
		path, err := socketPath(place.dir, node)
		if err == nil {
			err = checkDir(place.dir, place.owner)
		}
		if err == nil {
			var conn net.Conn
			if conn, err = new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
				return conn, nil
			}
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) {
			problem = err
		}
	}
	return nil, problem
}

type place struct {
	dir   string
	owner int
}

// places returns where to look for a socket. Root also looks among those of the
// service's accounts, and of no others, whose sockets could be traps for passwords.
func places() (all []place) {
	owners := []int{os.Geteuid()}
	if owners[0] == 0 {
		for _, name := range []string{"leveret", "rabbitmq"} {
			if account, err := user.Lookup(name); err == nil {
				uid, _ := strconv.Atoi(account.Uid) // numeric on Unix
				owners = append(owners, uid)
			}
		}
	}
	chosen := os.Getenv(DirVariable)
	for _, owner := range owners {
		switch {
		case chosen == "" && checkDir(serviceDir, owner) == nil:
			all = append(all, place{serviceDir, owner}, place{userDir(owner), owner})
		case chosen == "":
			all = append(all, place{userDir(owner), owner})
		default:
			all = append(all, place{chosen, owner})
		}
	}
	return all
}
