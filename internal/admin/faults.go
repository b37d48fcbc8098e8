package admin

import "github.com/leveretmq/leveret/internal/faults"

// Faults lists the faults in force.
func (a *Actor) Faults() ([]*faults.Fault, error) {
	if err := a.Require(Administrator); err != nil {
		return nil, err
	}
	return a.broker.Faults()
}

// SetFault starts a fault, in place of any with its name. It lasts at most until the broker stops.
func (a *Actor) SetFault(name string, spec faults.Spec) (created bool, err error) {
	if _, err := a.Faults(); err != nil {
		return false, err
	}
	if spec.VHost != "" && a.broker.VHost(spec.VHost) == nil {
		return false, errNoVHost
	}
	created, err = a.broker.SetFault(name, spec)
	return created, a.audit(err, "set a fault", "fault", name, "kind", spec.Kind, "vhost", spec.VHost, "queue", spec.Queue, "share", spec.Share, "seed", spec.Seed)
}

// ClearFaults ends the fault of a name, or with "" all.
func (a *Actor) ClearFaults(name string) error {
	if err := a.Require(Administrator); err != nil {
		return err
	}
	found, err := a.broker.ClearFaults(name)
	if err == nil && !found && name != "" {
		return ErrNotFound
	}
	return a.audit(err, "cleared faults", "fault", name)
}
