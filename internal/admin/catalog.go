package admin

import "github.com/leveretmq/leveret/internal/catalog"

// find returns the definition that has the key fields of key, to an actor who has a role.
func find[T catalog.Definition](a *Actor, r Role, key T) (found T, err error) {
	if err := a.Require(r); err != nil {
		return found, err
	}
	found, ok := catalog.Get(a.broker.Catalog(), key)
	if !ok {
		err = ErrNotFound
	}
	return found, err
}

// put creates or replaces a definition, for an actor who has a role.
func put[T catalog.Definition](a *Actor, r Role, def T) (created bool, err error) {
	if err := a.Require(r); err != nil {
		return false, err
	}
	err = a.broker.Amend(func() ([]catalog.Definition, error) {
		_, exists := catalog.Get(a.broker.Catalog(), def)
		created = !exists
		return []catalog.Definition{def}, nil
	})
	return created, err
}

// remove deletes a definition, for an actor who has a role.
func (a *Actor) remove(r Role, key catalog.Definition) error {
	if err := a.Require(r); err != nil {
		return err
	}
	return orNotFound(a.broker.Undefine(key))
}
