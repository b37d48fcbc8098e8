package index

// The methods here do for a run of plain messages what Append, Take and Settle
// do for one, and update each count once for each chunk.

// Place is an Entry with no deadline.
type Place struct{ Offset, Size uint32 }

// flip inverts count slots, starting at from.
func (b *bitmap) flip(from, count int) {
	for count > 0 {
		n := min(count, 64-from&63)
		b[from>>6] ^= ^uint64(0) >> (64 - n) << (from & 63)
		from += n
		count -= n
	}
}

// runFrom returns how many slots in a row are set, starting at from.
func (b *bitmap) runFrom(from int) int {
	var rest bitmap
	for i := from >> 6; i < len(b); i++ {
		rest[i] = ^b[i]
		if rest[i] != 0 && i > from>>6 {
			break
		}
	}
	return rest.next(from) - from
}

// AppendAll is Append for each of places, whose offsets count from base.
func (q *Queue) AppendAll(id Lane, segment, base uint32, places []Place, now int64) {
	for len(places) > 0 {
		// The first message of each chunk goes through Append, which finds or makes the chunk.
		q.Append(id, segment, Entry{Offset: base + places[0].Offset, Size: places[0].Size}, now)
		_, ln := q.lane(id)
		c := ln.last()
		entries, after := c.entries, c.entries[len(c.entries)-1].After
		places = places[1:]
		count, bytes := 0, int64(0)
		for room, most := chunkBytes-c.appendedBytes, min(len(places), ChunkSize-c.Count); count < most && bytes <= room; count++ {
			entries = append(entries, Entry{})
			entry := &entries[len(entries)-1]
			entry.Offset, entry.Size, entry.After = base+places[count].Offset, places[count].Size, after
			bytes += int64(places[count].Size)
		}
		c.live.flip(c.Count, count)
		c.ready.flip(c.Count, count)
		c.entries, c.Count, c.appendedBytes = entries, c.Count+count, c.appendedBytes+bytes
		c.liveCount += count
		c.liveBytes += bytes
		c.readyCount += count
		c.readyBytes += bytes
		ln.next += Seq(count)
		ln.ready += count
		q.cached += count
		q.live.add(count, bytes)
		q.ready.add(count, bytes)
		places = places[count:]
	}
}

// TakeRun appends to items what the next calls of Take would give, until it has
// most of them or their sizes, each plus overhead, reach budget. It may stop
// sooner, even at none: it leaves the special cases to Take.
func (q *Queue) TakeRun(now int64, items []Item, most, budget, overhead int) (_ []Item, spent int) {
	if q.ready.Count == 0 {
		return items, 0
	}
	ln, c, slot := q.head()
	if lv := q.levels[q.heap[0]]; !c.resident() || c.soonest != 0 || c.returns != nil || c.First < ln.redeliveredBelow ||
		ln.ready != lv.lanes[0].ready+lv.lanes[1].ready {
		return items, 0
	}
	// The chunk's last ready message is left to Take too, which corrects its byte count.
	entries := c.entries[slot : slot+min(most, c.ready.runFrom(slot), c.readyCount-1)]
	first, segment, fresh := c.First+Seq(slot), c.Segment, c.fresh(now)
	count := 0
	for ; count < len(entries) && spent < budget; count++ {
		items = append(items, Item{})
		item, entry := &items[len(items)-1], &entries[count]
		item.Seq = first + Seq(count)
		item.Segment = segment
		item.Offset = entry.Offset
		item.Size = entry.Size
		item.Fresh = fresh
		spent += int(entry.Size) + overhead
	}
	bytes := int64(spent - count*overhead)
	c.ready.flip(slot, count)
	c.readyCount -= count
	c.readyBytes -= bytes
	c.touched = true
	ln.ready -= count
	q.ready.add(-count, -bytes)
	return items, spent
}

// SettleRun settles the leading items, which must be taken, for as long as
// they follow each other in one chunk. It returns how many that was: at least one.
func (q *Queue) SettleRun(items []Item) (count int) {
	first := items[0].Seq
	c, slot, ok := q.find(first)
	if !ok {
		return 1
	}
	if len(items) == 1 || items[1].Seq != first+1 {
		q.settle(c, slot, int64(items[0].Size))
		return 1
	}
	var bytes int64
	for most := min(len(items), c.live.runFrom(slot)); count+1 < most && items[count+1].Seq == first+Seq(count+1); count++ {
		bytes += int64(items[count].Size)
	}
	c.live.flip(slot, count)
	c.liveCount -= count
	c.liveBytes -= bytes
	q.live.add(-count, -bytes)
	q.settle(c, slot+count, int64(items[count].Size))
	return count + 1
}
