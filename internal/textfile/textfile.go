// Package textfile reads small files as people's editors and shells save them.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file of at most limit bytes as UTF-8, with no byte-order mark and with a line feed for each line end.
func Read(path string, limit int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	if len(text) > limit {
		err = fmt.Errorf("%s is larger than %d bytes", path, limit)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), err
}
