package codec

import (
	"bytes"
	"math"
)

const (
	// CacheSize is how many slots we offer. A Java client keeps 100 of them free.
	CacheSize = 256
	// unstatedCacheSize is what a Java client uses if it has offered no size, whatever we have.
	unstatedCacheSize = math.MaxInt16 / 2
	// slotBytes is about what a slot takes without its name. Only a cache of no stated size can reach maxReceivedBytes.
	slotBytes, maxReceivedBytes = 64, CacheSize * (slotBytes + math.MaxUint16)
	// noSlot comes with an object that is not to be kept.
	noSlot = 0xFFFF
	// sentSlots are searched one by one, and so are few. Only objects with names of up to maxSentName get one.
	sentSlots, maxSentName = 16, 256
)

// Cache is one connection's object cache. With it, most ids and destinations are sent once with the number of a slot,
// and from then on as that number. The sender chooses the slots, and each direction has its own.
// A nil Cache stands for a connection without one. Reading and writing share nothing.
type Cache struct {
	size int
	// received are never changed, only replaced, so a command may borrow their names.
	received      []*object
	receivedBytes int

	sent []object
	next int // the slot to give away once all are taken
}

// object is an id, a destination or a transaction id. It is null if kind is zero.
type object struct {
	kind Type
	ID   // Connection is also a destination's name
}

// NewCache takes the size that the other side has offered.
func NewCache(offered int) *Cache {
	if offered <= 0 {
		return &Cache{size: unstatedCacheSize}
	}
	return &Cache{size: min(offered, CacheSize)}
}

// ReceivedBytes returns the size of what the other side has had it keep.
func (k *Cache) ReceivedBytes() int {
	if k == nil {
		return 0
	}
	return k.receivedBytes
}

// lookUp reads what comes before an object. It returns either the known one, or the slot for the one that follows.
func (k *Cache) lookUp(r reader) (known *object, slot int, _ reader) {
	if k == nil {
		return nil, noSlot, r
	}
	follows, r := r.bool()
	slot, r = r.length16()
	switch {
	case follows && (slot < k.size || slot == noSlot):
		return nil, slot, r
	case !follows && slot < len(k.received) && k.received[slot] != nil:
		return k.received[slot], noSlot, r
	}
	return nil, noSlot, nil
}

// keep takes what has been read, unless the reader has failed. It fails that if the cache grows too large.
func (k *Cache) keep(r reader, slot int, kind Type, id ID) reader {
	if slot == noSlot || r == nil {
		return r
	}
	if missing := slot + 1 - len(k.received); missing > 0 {
		k.received = append(k.received, make([]*object, missing)...)
		k.receivedBytes += missing * slotBytes
	}
	if old := k.received[slot]; old != nil {
		k.receivedBytes -= len(old.Connection)
	}
	k.received[slot] = &object{kind, ID{bytes.Clone(id.Connection), id.Session, id.Value}}
	k.receivedBytes += len(id.Connection)
	return r.provided(k.receivedBytes <= maxReceivedBytes)
}

func (k *Cache) readID(r reader, id *ID, want Type) reader {
	got, r := k.readAnyID(r, id)
	if got != 0 && got != want {
		return nil
	}
	return r
}

// readAnyID returns zero as the type of a null.
func (k *Cache) readAnyID(r reader, id *ID) (Type, reader) {
	known, slot, r := k.lookUp(r)
	if known != nil {
		*id = known.ID
		return known.kind, r.provided(known.kind == 0 || known.kind.isID())
	}
	kind, _ := r.object()
	r = id.read(r, kind)
	return kind, k.keep(r, slot, kind, *id)
}

func (k *Cache) readDestination(r reader, d *Destination) reader {
	known, slot, r := k.lookUp(r)
	if known != nil {
		*d = Destination{known.kind, known.Connection}
		return r.provided(known.kind == 0 || known.kind.isDestination())
	}
	r = d.read(r)
	return k.keep(r, slot, d.Type, ID{Connection: d.Name})
}

func (k *Cache) readTransaction(r reader, id *TransactionID) reader {
	known, slot, r := k.lookUp(r)
	if known != nil {
		*id = TransactionID{known.kind, known.Value, ID{Connection: known.Connection}}
		return r.provided(known.kind == 0 || known.kind == TypeLocalTransactionID || known.kind == TypeXATransactionID)
	}
	r = id.read(r, k)
	return k.keep(r, slot, id.Type, ID{Connection: id.Connection.Connection, Value: id.Value})
}

// announce writes what comes before an object, and reports whether that must follow.
func (k *Cache) announce(w writer, kind Type, id ID) (_ writer, follows bool) {
	if k == nil {
		return w, true
	}
	if len(id.Connection) > maxSentName {
		return k.unkept(w), true
	}
	for slot := range k.sent {
		if o := &k.sent[slot]; o.kind == kind && o.Value == id.Value && o.Session == id.Session && bytes.Equal(o.Connection, id.Connection) {
			return w.bool(false).uint16(slot), false
		}
	}
	slot := len(k.sent)
	if slot < min(sentSlots, k.size) {
		k.sent = append(k.sent, object{})
	} else {
		slot, k.next = k.next, (k.next+1)%len(k.sent)
	}
	o := &k.sent[slot]
	*o = object{kind, ID{append(o.Connection[:0], id.Connection...), id.Session, id.Value}}
	return w.bool(true).uint16(slot), true
}

// unkept writes what comes before an object that gets no slot.
func (k *Cache) unkept(w writer) writer {
	if k == nil {
		return w
	}
	return w.bool(true).uint16(noSlot)
}

func (k *Cache) writeNull(w writer) writer { return k.unkept(w).null() }

func (k *Cache) writeID(w writer, id *ID, t Type) writer {
	if id.Connection == nil {
		return k.writeNull(w)
	}
	w, follows := k.announce(w, t, *id)
	if follows {
		w = id.writeObject(w, t)
	}
	return w
}

func (k *Cache) writeDestination(w writer, d *Destination) writer {
	if d.Type == 0 {
		return k.writeNull(w)
	}
	w, follows := k.announce(w, d.Type, ID{Connection: d.Name})
	if follows {
		w = d.write(w)
	}
	return w
}

// writeTransaction keeps none, since a broker sends none.
func (k *Cache) writeTransaction(w writer, id *TransactionID) writer { return id.write(k.unkept(w), k) }
