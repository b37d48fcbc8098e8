package catalog

// commandOverhead is the least that a command adds to its three fields.
const commandOverhead = 5

// state is the definitions. They stay encoded, which is compact and leaves
// nothing that a reader could change.
type state struct {
	tables map[scope]map[string]string
	grants map[string]map[address]struct{} // each user's permissions of both kinds
	links  map[address]int                 // see linksOf
	size   int64                           // about the bytes of a snapshot
	used   bool                            // a record was applied at some time
}

func newState() *state {
	return &state{tables: map[scope]map[string]string{}, grants: map[string]map[address]struct{}{}}
}

func (k kind) isGrant() bool { return k == kindPermission || k == kindTopicPermission }

func (a address) sizeWith(value string) int64 {
	return int64(commandOverhead + len(a.vhost) + len(a.key) + len(value))
}

// apply carries out the commands of a well-formed payload.
func (s *state) apply(payload []byte) {
	s.used = true
	for len(payload) > 0 {
		var c encodedCommand
		c, payload, _ = cutCommand(payload)
		entry := string(c.key) + string(c.value) // one allocation for both
		at := address{scope{c.kind, string(c.vhost)}, entry[:len(c.key)]}
		if c.op == opPut {
			s.put(at, entry[len(c.key):])
		} else {
			s.remove(at)
			s.cascade(at)
		}
	}
}

func (s *state) put(at address, value string) {
	table := s.tables[at.scope]
	if table == nil {
		table = map[string]string{}
		s.tables[at.scope] = table
	}
	if old, ok := table[at.key]; ok {
		s.size -= at.sizeWith(old)
	} else {
		s.countLinks(at, 1)
	}
	table[at.key] = value
	s.size += at.sizeWith(value)
	if at.kind.isGrant() {
		user := at.name()
		if s.grants[user] == nil {
			s.grants[user] = map[address]struct{}{}
		}
		s.grants[user][at] = struct{}{}
	}
}

func (s *state) remove(at address) {
	table := s.tables[at.scope]
	old, ok := table[at.key]
	if !ok {
		return
	}
	s.size -= at.sizeWith(old)
	s.countLinks(at, -1)
	delete(table, at.key)
	if len(table) == 0 {
		delete(s.tables, at.scope)
	}
	if at.kind.isGrant() {
		user := at.name()
		delete(s.grants[user], at)
		if len(s.grants[user]) == 0 {
			delete(s.grants, user)
		}
	}
}

// cascade removes what belonged to a deleted vhost or user.
func (s *state) cascade(deleted address) {
	switch deleted.kind {
	case kindUser:
		for grant := range s.grants[deleted.name()] {
			s.remove(grant)
		}
	case kindVHost:
		for k := kindPermission; k <= kindPlacement; k++ {
			if in := (scope{k, deleted.name()}); in != (scope{kind: kindParameter}) { // global parameters are in no vhost
				s.drop(in)
			}
		}
	}
}

func (s *state) drop(in scope) {
	for key, value := range s.tables[in] {
		if at := (address{in, key}); in.kind.isGrant() {
			s.remove(at)
		} else {
			s.size -= at.sizeWith(value)
			s.countLinks(at, -1)
		}
	}
	delete(s.tables, in)
}
