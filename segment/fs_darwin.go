package segment

import "golang.org/x/sys/unix"

func (f osFile) Allocate(size int64) error {
	have, err := f.Size()
	if err != nil || have >= size {
		return err
	}
	more := unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: size - have}
	err = f.control("preallocate", func(fd int) error {
		return unix.FcntlFstore(uintptr(fd), unix.F_PREALLOCATE, &more)
	})
	if err != nil {
		return err
	}
	return f.Truncate(size)
}
