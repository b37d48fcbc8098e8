package segment

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/debug"
)

// TempSuffix ends the name of a file that WriteFile has not finished.
const TempSuffix = ".tmp"

// ReadFile returns a copy of a whole file.
func ReadFile(dir FS, name string) (content []byte, err error) {
	data, unmap, err := mapFile(dir, name)
	if err != nil {
		return nil, err
	}
	err = catchFault(func() { content = bytes.Clone(data) })
	return content, errors.Join(err, unmap())
}

// WriteFile replaces a file. After a power loss it holds the old bytes or the new, whole.
func WriteFile(dir FS, name string, content []byte) error {
	return replaceFile(dir, name, true, func(f File) error {
		_, err := f.WriteAt(content, 0)
		return err
	})
}

func replaceFile(dir FS, name string, sync bool, fill func(File) error) error {
	temp := name + TempSuffix
	f, err := dir.Create(temp)
	if err != nil {
		return err
	}
	err = fill(f)
	if err == nil && sync {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = dir.Rename(temp, name)
	}
	if err != nil {
		_ = dir.Remove(temp) // only to free the space: the next attempt replaces it
		return err
	}
	if sync {
		return dir.Sync()
	}
	return nil
}

func mapFile(dir FS, name string) (data []byte, unmap func() error, err error) {
	f, err := dir.Open(name)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = f.Close() }() // nothing was written
	size, err := f.Size()
	if err != nil || size == 0 {
		return nil, func() error { return nil }, err
	}
	return f.Map(int(size), false)
}

// catchFault runs a read of mapped bytes, and turns the fault of an unreadable page into an error.
func catchFault(read func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("%w: a page cannot be read", ErrDamaged)
		default:
			panic(cause)
		}
	}()
	read()
	return nil
}
