package store

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

const backlog = 1200

// stored returns a disk with a backlog in orders, after a clean stop or a kill.
func stored(t *testing.T, packed, clean bool) *simdisk.Disk {
	disk := simdisk.New(simdisk.Options{})
	opts := simOptions(disk)
	opts.SegmentSize = 2 * testSegment
	r := startWith(t, opts)
	r.publish(span(0, backlog), 200, r.orders)
	if packed {
		must(t, r.packAll())
	}
	if clean {
		r.stop()
	} else {
		must(t, r.Sync()) // records the sync before
	}
	return disk.Kill()
}

type corruption struct {
	name string
	do   func(disk *simdisk.Disk, file string, offset int64) error
	// The most messages that may be lost in a plain and in a packed file.
	plain, packed int
}

const perBlock = segment.BlockSize/200 + 1

var corruptions = []corruption{
	{"bit flip", func(d *simdisk.Disk, f string, at int64) error { return d.FlipBit(dataDir, f, at, int(at%8)) }, 1, perBlock},
	// A page can hold both twins of a batch's enqueue record, or touch two blocks.
	{"zeroed page", func(d *simdisk.Disk, f string, at int64) error { return d.ZeroPage(dataDir, f, at) }, 200 + 20, 2 * perBlock},
	{"truncation", func(d *simdisk.Disk, f string, at int64) error { return d.Truncate(dataDir, f, at) }, 400, 400},
	{"missing file", func(d *simdisk.Disk, f string, _ int64) error { return d.Remove(dataDir, f) }, 400, 400},
}

// writtenBytes is how much of a file precedes its unused space.
func writtenBytes(disk *simdisk.Disk, file string) int64 {
	return int64(len(bytes.TrimRight(disk.Files(dataDir)[file], "\x00")))
}

func TestDamageIsReportedAndTheRestServed(t *testing.T) {
	for _, layout := range []struct {
		name          string
		packed, clean bool
	}{{"plain", false, true}, {"replayed", false, false}, {"packed", true, true}} {
		base := stored(t, layout.packed, layout.clean)
		for _, h := range corruptions {
			t.Run(layout.name+" "+h.name, func(t *testing.T) {
				eachSeed(t, 6, func(t *testing.T, rng *rand.Rand) {
					disk, limit, file := base.Kill(), h.plain, filesEnding(base, ".seg")[0]
					if layout.packed {
						limit, file = h.packed, filesEnding(base, ".pack")[0]
					}
					size := writtenBytes(disk, file)
					offset := []int64{rng.Int64N(size), rng.Int64N(size), rng.Int64N(30), size - 1 - rng.Int64N(3400)}[rng.IntN(4)]
					must(t, h.do(disk, file, offset))
					survivors := checkAndRepair(t, disk.Kill(), file)
					got := serve(t, disk.Kill(), file, layout.clean)
					if lost := backlog - len(got); lost > limit || !slices.Equal(got, survivors) {
						t.Errorf("offset %d: %d are lost, and %d after a repair; at most %d may be", offset, lost, backlog-len(survivors), limit)
					}
				})
			})
		}
	}
}

func names(t *testing.T, d Damage, file string) bool {
	return placeOf(t, d).File == file || placeOf(t, d).File == "segment "+file[:10]
}

// serve drains a damaged store, and checks that the reports account for every loss.
func serve(t *testing.T, disk *simdisk.Disk, file string, checkpointed bool) []int {
	before, exists := disk.Files(dataDir)[file]
	r := start(t, disk)
	got := r.drain(r.orders)
	r.stop()
	reported := 0
	for _, d := range r.damage {
		reported += int(d.Messages)
		if d.Messages > 0 && d.Queue != "orders" || checkpointed && !names(t, d, file) {
			t.Errorf("wrong report: %+v", d)
		}
	}
	if reported != backlog-len(got) || !slices.IsSorted(got) {
		t.Errorf("%d messages are lost, and %d reported", backlog-len(got), reported)
	}
	if lines := strings.Count(r.logged.String(), "\n"); lines > damageLines+2 {
		t.Errorf("%d lines were logged", lines)
	}
	if kept, ok := disk.Files(dataDir)[file+".damaged"]; exists && len(r.damage) > 0 && (!ok || !bytes.Equal(kept, before)) {
		t.Errorf("%s was not kept", file)
	}
	return got
}

func sameFiles(a, b map[string][]byte) bool { return maps.EqualFunc(a, b, bytes.Equal) }

// checkAndRepair returns the messages that a repair saves.
func checkAndRepair(t *testing.T, disk *simdisk.Disk, file string) []int {
	dir, before := disk.Dir(dataDir), disk.Files(dataDir)
	found, err := Check(dir, queueNames, nil)
	must(t, err)
	if !slices.ContainsFunc(found.Damage, func(d Damage) bool { return names(t, d, file) }) {
		t.Fatalf("Check does not name %s: %+v", file, found)
	}
	if !sameFiles(before, disk.Files(dataDir)) {
		t.Fatal("Check changed a file")
	}
	repaired, err := Repair(dir, queueNames, nil)
	must(t, err)
	if original, ok := before[file]; ok && !bytes.Equal(disk.Files(dataDir)[file+".damaged"], original) {
		t.Errorf("Repair did not keep %s", file)
	}
	after, err := Check(dir, queueNames, nil)
	must(t, err)
	if len(after.Damage) > 0 || after.Messages != found.Messages || repaired.Lost+repaired.Messages != backlog {
		t.Fatalf("Repair gave %+v, and a Check after it %+v", repaired, after)
	}
	r := start(t, disk)
	defer r.stop()
	must(t, r.packAll())
	got := r.drain(r.orders)
	r.expectNoDamage()
	return got
}

func TestDamagedCheckpointLosesNothing(t *testing.T) {
	for _, packed := range []bool{false, true} {
		base := stored(t, packed, true)
		for _, h := range corruptions {
			disk := base.Kill()
			must(t, h.do(disk, checkpointName, 35))
			if got := checkAndRepair(t, disk.Kill(), checkpointName); len(got) != backlog {
				t.Errorf("%s: a repair saves %d messages", h.name, len(got))
			}
			if got := serve(t, disk.Kill(), checkpointName, true); len(got) != backlog {
				t.Errorf("%s: %d messages are served", h.name, len(got))
			}
		}
	}
}

func TestMalformedStateIsDamage(t *testing.T) {
	disk := stored(t, false, true)
	file := disk.Files(dataDir)[checkpointName]
	body := file[:len(file)-8]
	body[len(body)-1] = 0x80
	must(t, segment.WriteFile(disk.Dir(dataDir), checkpointName, le.AppendUint64(body, xxhash.Sum64(body))))
	r := start(t, disk)
	r.expect(r.orders, span(0, backlog))
	if len(r.damage) != 1 {
		t.Errorf("reports: %v", r.damage)
	}
}

func TestDamagedBlockLosesOnlyItsOwnMessagesInAFullReplay(t *testing.T) {
	disk := stored(t, true, true)
	file := filesEnding(disk, ".pack")[0]
	must(t, disk.FlipBit(dataDir, file, writtenBytes(disk, file)-100, 0)) // the block with the last enqueue record
	must(t, disk.Remove(dataDir, checkpointName))
	if lost := backlog - len(serve(t, disk, file, false)); lost == 0 || lost > perBlock {
		t.Errorf("%d messages are lost", lost)
	}
}

func TestMissingSegmentIsReportedOnceByQueue(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	r := start(t, disk)
	r.publish(span(0, 1000), 10, r.orders, r.audit)
	r.stop()
	for _, file := range filesEnding(disk, ".seg")[:2] {
		must(t, disk.Remove(dataDir, file))
	}
	r = start(t, disk)
	left := r.orders.Index.Live().Count
	if len(r.damage) != 2 || r.damage[0].Queue != "orders" || r.damage[1].Queue != "audit" || int(r.damage[0].Messages) != 1000-left {
		t.Fatalf("%d messages are left, and the reports are %v", left, r.damage)
	}
	r = start(t, disk.Kill())
	r.expect(r.orders, span(1000-left, 1000))
	r.expectNoDamage()
}

func TestLossOfTheLastSegmentIsNoTornTail(t *testing.T) {
	for _, h := range corruptions[2:] {
		disk := simdisk.New(simdisk.Options{})
		start(t, disk).stop()
		r := start(t, disk)
		r.publish(span(0, 10), 1, r.orders)
		disk = disk.Kill()
		files := filesEnding(disk, ".seg")
		last := files[len(files)-1]
		must(t, h.do(disk, last, 1000))
		r = start(t, disk)
		if len(r.damage) != 1 || !names(t, r.damage[0], last) {
			t.Errorf("%s: reports are %v", h.name, r.damage)
		}
		files = filesEnding(disk, ".seg")
		if files[len(files)-1][:10] <= last[:10] {
			t.Errorf("%s: the id of %s is used again", h.name, last)
		}
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	base := stored(t, true, true)
	for _, file := range []string{checkpointName, filesEnding(base, ".pack")[0], filesEnding(base, ".seg")[0]} {
		disk := base.Kill()
		b := disk.Files(dataDir)[file]
		b[8]++
		if file == checkpointName {
			le.PutUint64(b[len(b)-8:], xxhash.Sum64(b[:len(b)-8]))
		} else {
			le.PutUint32(b[12:], uint32(xxhash.Sum64(b[:12])))
		}
		must(t, segment.WriteFile(disk.Dir(dataDir), file, b))
		must(t, segment.WriteFile(disk.Dir("scratch"), filesEnding(base, ".seg")[0], b))
		before := disk.Files(dataDir)
		_, startErr := tryStart(t, simOptions(disk))
		_, repairErr := Repair(disk.Dir(dataDir), queueNames, nil)
		for _, err := range []error{startErr, repairErr} {
			if !errors.Is(err, segment.ErrNewerFormat) || !strings.Contains(err.Error(), file) {
				t.Errorf("%s: %v", file, err)
			}
		}
		if !sameFiles(before, disk.Files(dataDir)) || len(disk.Files("scratch")) != 1 {
			t.Errorf("%s: files were touched", file)
		}
	}
}

func TestCheckCountsAndShowsProgress(t *testing.T) {
	var shares []float64
	report, err := Check(stored(t, true, false).Dir(dataDir), queueNames, func(done, total int64) {
		shares = append(shares, float64(done)/float64(total))
	})
	must(t, err)
	if report.Messages != backlog || len(report.Damage) > 0 || report.Segments < 3 {
		t.Errorf("report: %+v", report)
	}
	if len(shares) < 4 || !slices.IsSorted(shares) || shares[len(shares)-1] != 1 {
		t.Errorf("progress: %v", shares)
	}
}

func TestRepairCanBeCutShortAndRunAgain(t *testing.T) {
	base := stored(t, false, false)
	must(t, base.FlipBit(dataDir, checkpointName, 9, 0))
	must(t, base.FlipBit(dataDir, filesEnding(base, ".seg")[0], 5000, 0))
	for n, err := 1, simdisk.ErrCrashed; err != nil; n += 5 {
		disk := base.Kill()
		disk.SetHook(simdisk.FailAt(n, simdisk.ErrCrashed))
		_, err = Repair(disk.Dir(dataDir), queueNames, nil)
		dir := disk.Crash(rand.New(rand.NewPCG(uint64(n), 0))).Dir(dataDir)
		_, again := Repair(dir, queueNames, nil)
		report, checked := Check(dir, queueNames, nil)
		must(t, errors.Join(again, checked))
		if report.Messages != backlog-1 || len(report.Damage) > 0 {
			t.Fatalf("call %d: %+v", n, report)
		}
	}
}
