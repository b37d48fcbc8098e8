package simdisk

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/segment"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func write(t testing.TB, f segment.File, text string, offset int64) {
	t.Helper()
	_, err := f.WriteAt([]byte(text), offset)
	check(t, err)
}

// syncedFile makes a durable file in the directory "d".
func syncedFile(t testing.TB, d *Disk, name, text string) segment.File {
	t.Helper()
	f, err := d.Dir("d").Create(name)
	check(t, err)
	write(t, f, text, 0)
	check(t, errors.Join(f.Sync(), d.Dir("d").Sync()))
	return f
}

func mapped(t *testing.T, f segment.File, size int, writable bool) ([]byte, func() error) {
	t.Helper()
	data, unmap, err := f.Map(size, writable)
	check(t, err)
	return data, unmap
}

func describe(d *Disk) string {
	var parts []string
	for name, data := range d.Files("d") {
		parts = append(parts, name+"="+strings.ReplaceAll(string(data), "\x00", "."))
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

// wantOutcomes requires that power losses give exactly these disks.
func wantOutcomes(t *testing.T, d *Disk, want ...string) {
	t.Helper()
	seen, rng := map[string]bool{}, rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		seen[describe(d.Crash(rng))] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Fatalf("outcomes are %q, want %q", got, want)
	}
}

func TestCrashOutcomes(t *testing.T) {
	for name, tc := range map[string]struct {
		act  func(*testing.T, *Disk, segment.File)
		want []string
	}{
		"nothing unsynced": {func(*testing.T, *Disk, segment.File) {}, []string{"f=aabb"}},
		"overwrite": {
			func(t *testing.T, _ *Disk, f segment.File) { write(t, f, "XY", 1) },
			[]string{"f=aabb", "f=aXbb", "f=aaYb", "f=aXYb"},
		},
		"append": {
			func(t *testing.T, _ *Disk, f segment.File) { write(t, f, "c", 4); write(t, f, "d", 5) },
			[]string{"f=aabb", "f=aabb.", "f=aabbc", "f=aabb..", "f=aabbcd"},
		},
		"synced truncation, then growth": {
			func(t *testing.T, _ *Disk, f segment.File) {
				check(t, errors.Join(f.Truncate(1), f.Sync(), f.Allocate(4)))
			},
			[]string{"f=a", "f=a..."},
		},
		"file synced, directory not": {
			func(t *testing.T, d *Disk, _ segment.File) {
				g, err := d.Dir("d").Create("g")
				check(t, err)
				write(t, g, "new", 0)
				check(t, errors.Join(g.Sync(), d.Dir("other").Sync(), d.Dir("d").Rename("g", "f")))
			},
			[]string{"f=aabb", "f=aabb g=new", "f=new"},
		},
		"a name reused after a rename": {
			func(t *testing.T, d *Disk, _ segment.File) {
				check(t, d.Dir("d").Rename("f", "g"))
				_, err := d.Dir("d").Create("f")
				check(t, err)
			},
			[]string{"f=aabb", "g=aabb", "f= g=aabb"},
		},
		"removals in any order": {
			func(t *testing.T, d *Disk, _ segment.File) {
				syncedFile(t, d, "g", "x")
				check(t, errors.Join(d.Dir("d").Remove("f"), d.Dir("d").Remove("g")))
			},
			[]string{"", "f=aabb", "g=x", "f=aabb g=x"},
		},
		"store into a mapping": {
			func(t *testing.T, _ *Disk, f segment.File) {
				data, _ := mapped(t, f, 4, true)
				data[0] = 'X'
				check(t, f.Sync())
				data[3] = 'Y'
			},
			[]string{"f=Xabb", "f=XabY"},
		},
		"a failed sync loses what is not written again": {
			func(t *testing.T, d *Disk, f segment.File) {
				write(t, f, "XXYY", 0)
				d.SetHook(FailAt(1, syscall.EIO))
				wantError(t, f.Sync(), syscall.EIO)
				write(t, f, "YY", 2)
				check(t, f.Sync())
				if got := describe(d); got != "f=XXYY" {
					t.Errorf("reads see %q", got)
				}
			},
			[]string{"f=aaYY"},
		},
		"crash just before a sync": {
			func(t *testing.T, d *Disk, f segment.File) {
				write(t, f, "X", 0)
				d.SetHook(FailAt(1, ErrCrashed))
				wantError(t, f.Sync(), ErrCrashed)
			},
			[]string{"f=aabb", "f=Xabb"},
		},
		"flipped bit": {func(t *testing.T, d *Disk, _ segment.File) { check(t, d.FlipBit("d", "f", 2, 5)) }, []string{"f=aaBb"}},
		"zeroed page": {func(t *testing.T, d *Disk, _ segment.File) { check(t, d.ZeroPage("d", "f", 3)) }, []string{"f=...."}},
		"cut file":    {func(t *testing.T, d *Disk, _ segment.File) { check(t, d.Truncate("d", "f", 3)) }, []string{"f=aab"}},
		"lost file":   {func(t *testing.T, d *Disk, _ segment.File) { check(t, d.Remove("d", "f")) }, []string{""}},
	} {
		t.Run(name, func(t *testing.T) {
			d := New(Options{BlockSize: 2})
			tc.act(t, d, syncedFile(t, d, "f", "aabb"))
			before, killed := describe(d), d.Kill()
			if got := describe(killed); got != before {
				t.Errorf("Kill turned %q into %q", before, got)
			}
			wantOutcomes(t, d, tc.want...)
			wantOutcomes(t, killed, tc.want...)
		})
	}
}

func TestLyingSync(t *testing.T) {
	d := New(Options{LyingSync: true})
	syncedFile(t, d, "f", "a")
	wantOutcomes(t, d, "", "f=", "f=.", "f=a")
}

func TestSeedDecidesCrash(t *testing.T) {
	run := func(seed uint64) map[string][]byte {
		d := New(Options{BlockSize: 1})
		for i := range 20 {
			write(t, syncedFile(t, d, fmt.Sprint(i), "old bytes"), "NEW BYTES", 0)
		}
		return d.Crash(rand.New(rand.NewPCG(seed, 0))).Files("d")
	}
	if first := run(1); !reflect.DeepEqual(first, run(1)) || reflect.DeepEqual(first, run(2)) {
		t.Error("the outcome does not follow the seed")
	}
}

func TestDeadDisk(t *testing.T) {
	d := New(Options{})
	f, dir := syncedFile(t, d, "f", "old"), d.Dir("d")
	write(t, f, "dirty", 0)
	data, unmap := mapped(t, f, 5, true)
	next := d.Kill()
	second := func(_ any, err error) error { return err }
	_, _, mapErr := f.Map(1, false)
	for _, err := range []error{
		second(dir.Create("g")), second(dir.Open("f")), second(dir.List()), dir.Rename("f", "g"), dir.Remove("f"), dir.Sync(),
		second(f.WriteAt([]byte("x"), 0)), second(f.Size()), f.Allocate(9), f.Truncate(0), f.Sync(), mapErr, unmap(), f.Close(),
	} {
		wantError(t, err, ErrCrashed)
	}
	g, err := next.Dir("d").Open("f")
	check(t, err)
	write(t, g, "later", 0)
	if string(data) != "dirty" {
		t.Errorf("the old mapping holds %q", data)
	}
	data[0] = 'X'
	if got := describe(d.Kill()); got != "f=dirty" {
		t.Errorf("the dead disk changed to %q", got)
	}
	if u := d.Usage(); u.OpenFiles != 0 || u.Mappings != 0 {
		t.Errorf("still in use: %+v", u)
	}
}

func TestMappingsAcrossGrowth(t *testing.T) {
	d := New(Options{BlockSize: 2})
	f := syncedFile(t, d, "f", "aaaa")
	small, unmapSmall := mapped(t, f, 4, true)
	check(t, f.Allocate(8))
	large, unmapLarge := mapped(t, f, 8, true)
	write(t, f, "WW", 3)
	small[0], large[1] = 'S', 'L'
	check(t, errors.Join(f.Sync(), f.Close()))
	if string(small) != "SLaW" || string(large) != "SLaWW\x00\x00\x00" {
		t.Errorf("mappings hold %q and %q", small, large)
	}
	if u := d.Usage(); u.Mappings != 2 || u.OpenFiles != 0 {
		t.Errorf("usage is %+v", u)
	}
	check(t, errors.Join(unmapSmall(), unmapLarge()))
	wantError(t, unmapSmall(), syscall.EINVAL)
	if !bytes.Equal(large, bytes.Repeat([]byte{poison}, 8)) {
		t.Errorf("unmapped memory holds %q", large)
	}
	wantOutcomes(t, d, "f=SLaWW...")
}

func TestCapacity(t *testing.T) {
	d := New(Options{BlockSize: 2, Capacity: 6})
	f, g := syncedFile(t, d, "f", "a"), syncedFile(t, d, "g", "")
	wantError(t, g.Allocate(5), syscall.ENOSPC)
	if n, err := g.WriteAt([]byte("12345"), 0); n != 4 || !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("wrote %d bytes, with error %v", n, err)
	}
	write(t, f, "xy", 0)
	check(t, d.Dir("d").Remove("f"))
	wantError(t, g.Allocate(5), syscall.ENOSPC)
	check(t, f.Close())
	check(t, g.Allocate(6))
	if used := d.Kill().Usage().Bytes; used != 6 {
		t.Errorf("%d bytes in use after Kill", used)
	}
}

func TestHook(t *testing.T) {
	d := New(Options{})
	f := syncedFile(t, d, "old", "aaaa")
	check(t, d.Dir("d").Rename("old", "f"))
	calls, proceed, done := make(chan Call), make(chan error), make(chan string)
	d.SetHook(func(c Call) error { calls <- c; return <-proceed })
	go func() { done <- fmt.Sprint(f.WriteAt([]byte("XYZ"), 1)) }()
	if got, want := <-calls, (Call{N: 1, Op: OpWrite, Dir: "d", Name: "f", Offset: 1, Size: 3}); got != want {
		t.Errorf("hook saw %+v, want %+v", got, want)
	}
	d.SetHook(nil)
	check(t, f.Sync()) // a blocked call holds up no other
	proceed <- ShortWrite{2, syscall.ENOSPC}
	if got := <-done + " " + describe(d); got != "2 write d/f: short write: no space left on device f=aXYa" {
		t.Errorf("got %q", got)
	}
	var next *Disk
	d.SetHook(func(Call) error { next = d.Kill(); return nil })
	wantError(t, f.Truncate(0), ErrCrashed)
	if got := describe(next); got != "f=aXYa" {
		t.Errorf("after a Kill in the hook: %q", got)
	}
}

// TestAgreesWithRealDirectory runs the same random calls on both.
func TestAgreesWithRealDirectory(t *testing.T) {
	run := func(dir segment.FS) (trace []string) {
		rng := rand.New(rand.NewPCG(3, 4))
		for range 2000 {
			name, other, size := fmt.Sprint(rng.IntN(3)), fmt.Sprint(rng.IntN(3)), 1+rng.Int64N(40)
			var f segment.File
			var err error
			switch op := rng.IntN(10); op {
			case 0:
				f, err = dir.Create(name)
			case 1:
				err = dir.Rename(name, other)
			case 2:
				err = dir.Remove(name)
			default:
				if f, err = dir.Open(name); err != nil {
					break
				}
				switch op {
				case 3:
					err = f.Allocate(size)
				case 4:
					err = f.Truncate(size)
				default:
					write(t, f, fmt.Sprint(rng.Uint32()), size)
				}
			}
			if f != nil {
				check(t, f.Close())
				wantError(t, f.Close(), fs.ErrClosed)
			}
			names, _ := dir.List()
			content, _ := segment.ReadFile(dir, name)
			trace = append(trace, fmt.Sprintf("%v %v %v %q", err == nil, errors.Is(err, fs.ErrNotExist), names, content))
		}
		return trace
	}
	got, want := run(New(Options{BlockSize: 8}).Dir("d")), run(segment.Dir(t.TempDir()))
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("step %d: got %s, want %s", i, got[i], want[i])
		}
	}
}

func TestCrashUnderConcurrentWriters(t *testing.T) {
	d := New(Options{BlockSize: 1})
	var started, stopped sync.WaitGroup
	var synced [4]byte
	for i := range synced {
		f := syncedFile(t, d, fmt.Sprint(i), "\x00\x00")
		data, _ := mapped(t, f, 2, true)
		started.Add(1)
		stopped.Go(func() {
			for n := byte(1); n < 255; n++ {
				data[1] = n
				if _, err := f.WriteAt([]byte{n}, 0); err != nil || f.Sync() != nil {
					return
				}
				synced[i] = n
				if n == 10 {
					started.Done()
				}
			}
		})
	}
	started.Wait()
	files := d.Crash(rand.New(rand.NewPCG(5, 6))).Files("d")
	stopped.Wait()
	for i, n := range synced {
		if got := files[fmt.Sprint(i)]; got[0] < n || got[1] < n {
			t.Errorf("file %d holds %v, though %d was synced", i, got, n)
		}
	}
}

// BenchmarkCrashRun fills eight 64 KiB segments, crashes and reads them back.
func BenchmarkCrashRun(b *testing.B) {
	rng, record := rand.New(rand.NewPCG(1, 1)), strings.Repeat("x", 256)
	for b.Loop() {
		d := New(Options{BlockSize: 512})
		for i := range 8 {
			f := syncedFile(b, d, fmt.Sprint(i), "")
			check(b, f.Allocate(64<<10))
			_, _, err := f.Map(64<<10, false)
			check(b, err)
			for n := range int64(256) {
				write(b, f, record, n*256)
				if n%8 == 0 {
					check(b, f.Sync())
				}
			}
		}
		dir := d.Crash(rng).Dir("d")
		for i := range 8 {
			_, err := segment.ReadFile(dir, fmt.Sprint(i))
			check(b, err)
		}
	}
}
