package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

// stored is a catalog of a snapshot and a log, whose process was killed. disk.Kill copies it.
type stored struct {
	disk    *simdisk.Disk
	want    []Definition
	offsets []int64 // where each queue's record starts, then the end
	lastID  uint64
}

func newStored(t *testing.T) stored {
	s := stored{disk: simdisk.New(simdisk.Options{BlockSize: 512})}
	c := open(t, s.disk.Dir(home))
	putAll(t, c, VHost{Name: "/"}, NewUser("u", "p"))
	c.slack = -1000
	must(t, c.Flush())
	c.slack = defaultSlack
	for i := range 30 {
		s.offsets, s.lastID = append(s.offsets, c.store.end), c.NextID()
		putAll(t, c, Queue{Name: fmt.Sprintf("%02d", i), ID: s.lastID, Arguments: bytes.Repeat([]byte{1}, 250)})
		must(t, c.Flush())
	}
	s.offsets, s.want = append(s.offsets, c.store.end), everything(c)
	return s
}

type corruption struct {
	name string
	do   func(disk *simdisk.Disk, file string) error
}

// corruptions covers the header and the last record's head byte by byte, and samples the rest.
func (s stored) corruptions() (all []corruption) {
	last, end := s.offsets[29], s.offsets[30]
	for at := range end {
		if at < headerSize || at >= last && at < last+recordHeadSize || at%499 == 0 || at == end-1 {
			all = append(all,
				corruption{fmt.Sprint("flip at ", at), func(d *simdisk.Disk, f string) error { return d.FlipBit(home, f, at, int(at%7)) }},
				corruption{fmt.Sprint("cut at ", at), func(d *simdisk.Disk, f string) error { return d.Truncate(home, f, at) }})
		}
		if at%simdisk.PageSize == 0 {
			all = append(all, corruption{fmt.Sprint("zeros at ", at), func(d *simdisk.Disk, f string) error { return d.ZeroPage(home, f, at) }})
		}
	}
	return append(all, corruption{"records swapped", func(d *simdisk.Disk, f string) error {
		data, o := d.Files(home)[f], s.offsets
		return segment.WriteFile(d.Dir(home), f, slices.Concat(data[:o[3]], data[o[4]:o[5]], data[o[3]:o[4]], data[o[5]:]))
	}})
}

func wantProblems(t *testing.T, disk *simdisk.Disk, files ...string) {
	t.Helper()
	before := disk.Files(home)
	problems, err := Check(disk.Dir(home))
	must(t, err)
	if len(problems) != len(files) {
		t.Fatalf("problems are %v, want one for each of %v", problems, files)
	}
	for i, problem := range problems {
		wantError(t, problem, segment.ErrDamaged)
		if !strings.HasPrefix(problem.Error(), files[i]+" is damaged at offset ") {
			t.Errorf("%q does not locate the damage in %s", problem, files[i])
		}
	}
	wantEqual(t, disk.Files(home), before)
}

func TestOneDamagedCopyLosesNothing(t *testing.T) {
	s := newStored(t)
	removal := corruption{"removed", func(d *simdisk.Disk, f string) error { return d.Remove(home, f) }}
	for _, file := range copyNames {
		for _, h := range append(s.corruptions(), removal) {
			t.Run(file+"/"+h.name, func(t *testing.T) {
				disk := s.disk.Kill()
				must(t, h.do(disk, file))
				wantProblems(t, disk, file)
				damaged := disk.Files(home)[file]
				var log bytes.Buffer
				c, err := Open(Options{Dir: disk.Dir(home), Logger: slog.New(slog.NewTextHandler(&log, nil))})
				must(t, err)
				wantEqual(t, everything(c), s.want)
				wantEqual(t, []any{strings.Contains(log.String(), "file="+file), c.NextID() > s.lastID}, []any{true, true})
				wantEqual(t, disk.Files(home)[file+".damaged-1"], damaged)
				wantProblems(t, disk)
			})
		}
	}
}

func TestTwoDamagedCopiesAreRefused(t *testing.T) {
	s := newStored(t)
	for _, h := range s.corruptions() {
		t.Run(h.name, func(t *testing.T) {
			disk := s.disk.Kill()
			must(t, errors.Join(h.do(disk, copyNames[0]), h.do(disk, copyNames[1])))
			before := disk.Files(home)
			_, err := Open(Options{Dir: disk.Dir(home)})
			wantError(t, err, segment.ErrDamaged)
			wantEqual(t, disk.Files(home), before)
			wantProblems(t, disk, copyNames[:]...)

			lost, err := Repair(disk.Dir(home))
			must(t, err)
			wantProblems(t, disk)
			c := open(t, disk.Dir(home))
			if kept := len(everything(c)); kept < len(s.want) && len(lost) == 0 || c.Fresh() || c.NextID() <= s.lastID {
				t.Errorf("kept %d definitions and lost %q; fresh %v, id %d", kept, lost, c.Fresh(), c.NextID())
			}
			for _, file := range copyNames {
				wantEqual(t, disk.Files(home)[file+".damaged-1"], before[file])
			}
		})
	}
}

func TestRepairSalvagesEveryReadableRecord(t *testing.T) {
	s := newStored(t)
	o := s.offsets
	gap := fmt.Sprintf("the changes in bytes %d to %d of catalog.a and catalog.b", o[5], o[6])
	without5 := slices.Delete(slices.Clone(s.want), 2+5, 2+6)
	for name, tc := range map[string]struct {
		flips [2]int64
		want  []Definition
		lost  []string
	}{
		"different records":   {[2]int64{o[5], o[9] + 100}, s.want, nil},
		"a header, a record":  {[2]int64{0, o[9]}, s.want, nil},
		"one record's head":   {[2]int64{o[5], o[5] + 1}, without5, []string{gap}},
		"one record's fields": {[2]int64{o[5] + 100, o[5] + 200}, without5, []string{gap}},
	} {
		t.Run(name, func(t *testing.T) {
			damaged := s.disk.Kill()
			for i, file := range copyNames {
				must(t, damaged.FlipBit(home, file, tc.flips[i], 0))
			}
			// A repair that loses power at any call can be run again.
			for n := 1; ; n++ {
				disk := damaged.Kill()
				disk.SetHook(simdisk.FailAt(n, simdisk.ErrCrashed))
				lost, firstErr := Repair(disk.Dir(home))
				dir := disk.Crash(rand.New(rand.NewPCG(1, uint64(n)))).Dir(home)
				_, err := Repair(dir)
				must(t, err)
				wantEqual(t, everything(open(t, dir)), tc.want)
				if firstErr == nil {
					wantEqual(t, lost, tc.lost)
					return
				}
			}
		})
	}
}

func TestPowerLossWhileMending(t *testing.T) {
	s := newStored(t)
	for _, file := range copyNames {
		for n, err := 1, simdisk.ErrCrashed; err != nil; n++ {
			disk := s.disk.Kill()
			must(t, disk.ZeroPage(home, file, 0))
			disk.SetHook(simdisk.FailAt(n, simdisk.ErrCrashed))
			_, err = Open(Options{Dir: disk.Dir(home)})
			wantEqual(t, everything(open(t, disk.Crash(rand.New(rand.NewPCG(1, uint64(n)))).Dir(home))), s.want)
		}
	}
}

// Power loss can take the headers' last note of what is synced.
func TestLastFlushedRecordIsNoTornTail(t *testing.T) {
	s := newStored(t)
	for seed := range uint64(50) {
		disk := s.disk.Crash(rand.New(rand.NewPCG(seed, 0)))
		for _, file := range copyNames {
			must(t, disk.FlipBit(home, file, s.offsets[30]-1, 0))
		}
		_, err := Open(Options{Dir: disk.Dir(home)})
		wantError(t, err, segment.ErrDamaged)
	}
}

func TestStaleCopyIsDamage(t *testing.T) {
	disk := newStored(t).disk.Kill()
	dir, stale := disk.Dir(home), disk.Files(home)[copyNames[0]]
	c := open(t, dir)
	putAll(t, c, VHost{Name: "later"})
	must(t, errors.Join(c.Close(), segment.WriteFile(dir, copyNames[0], stale)))
	wantProblems(t, disk, copyNames[0])
	wantEqual(t, everything(open(t, dir)), everything(c))
}

func TestUnreadableFilesAreNeverDiscarded(t *testing.T) {
	s := newStored(t)
	disk := s.disk.Kill()
	before := disk.Files(home)
	failReads := func(fault error, files ...string) {
		disk.SetHook(func(call simdisk.Call) error {
			if call.Op == simdisk.OpMap && slices.Contains(files, call.Name) {
				return fault
			}
			return nil
		})
	}
	failReads(syscall.ENOMEM, copyNames[0])
	_, err := Open(Options{Dir: disk.Dir(home)})
	wantError(t, err, syscall.ENOMEM)
	failReads(syscall.EIO, copyNames[:]...)
	_, err = Repair(disk.Dir(home))
	wantError(t, err, segment.ErrDamaged)
	wantEqual(t, disk.Files(home), before)
	failReads(syscall.EIO, copyNames[0])
	wantEqual(t, everything(open(t, disk.Dir(home))), s.want)
	wantEqual(t, disk.Files(home)[copyNames[0]+".damaged-1"], before[copyNames[0]])
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	s := newStored(t)
	newer := le.AppendUint32([]byte(magic), formatVersion+1)
	newer = le.AppendUint32(newer, checksum32(newer))
	for _, file := range copyNames {
		disk := s.disk.Kill()
		dir := disk.Dir(home)
		must(t, errors.Join(segment.WriteFile(dir, file, newer), segment.WriteFile(dir, file+segment.TempSuffix, newer)))
		before := disk.Files(home)
		_, openErr := Open(Options{Dir: dir})
		_, checkErr := Check(dir)
		_, repairErr := Repair(dir)
		for _, err := range []error{openErr, checkErr, repairErr} {
			wantError(t, err, segment.ErrNewerFormat)
		}
		wantEqual(t, disk.Files(home), before)
	}
}

// Every later release must open testdata/format1, so it is never written again.
func TestOpensFormat1(t *testing.T) {
	path := t.TempDir()
	must(t, os.CopyFS(path, os.DirFS("testdata/format1")))
	problems, err := Check(segment.Dir(path))
	must(t, errors.Join(append(problems, err)...))
	c := open(t, segment.Dir(path))
	wantEqual(t, everything(c), sample())
	must(t, c.Close())
}

func TestRecordBehindTornOneStaysGone(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	c, err := Open(Options{Dir: disk.Dir(home), NoSync: true})
	must(t, err)
	putAll(t, c, Queue{Name: "a"}, Queue{Name: "b"})
	must(t, c.Flush())
	disk = disk.Kill()
	for _, file := range copyNames {
		must(t, disk.FlipBit(home, file, headerSize, 0))
	}
	wantProblems(t, disk)
	c = open(t, disk.Dir(home))
	putAll(t, c, Queue{Name: "c"}) // ends just where b's record began
	must(t, c.Close())
	wantEqual(t, All[Queue](open(t, disk.Dir(home))), []Queue{{Name: "c"}})
}
