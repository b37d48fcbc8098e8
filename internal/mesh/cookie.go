package mesh

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/leveretmq/leveret/internal/textfile"
)

const maxCookieFile = 4 << 10

// ReadCookie returns the text of a file, without a byte-order mark or the space around it.
func ReadCookie(path string) ([]byte, error) {
	text, err := textfile.Read(path, maxCookieFile)
	cookie := bytes.TrimSpace([]byte(text))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the cookie: %w", err)
	case len(cookie) == 0:
		return nil, fmt.Errorf("the cookie file %s is empty", path)
	case bytes.ContainsAny(cookie, "\r\n"):
		return nil, fmt.Errorf("the cookie file %s has more than one line", path)
	}
	return cookie, nil
}

// EnsureCookie makes a random cookie that only its owner can read, unless the file has one.
// It does not sync, which would slow a lone node's first start, so it also replaces a file that a power loss has left empty.
func EnsureCookie(path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		_ = os.Remove(path) // if it stays, reading it will say that it is empty
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".cookie-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.WriteString(rand.Text())
	if err = errors.Join(err, draft.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link leaves alone the cookie of a node that shares the file and was quicker.
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
