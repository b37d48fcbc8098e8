package api

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/faults"
)

func faultRoutes() []route {
	return []route{
		newRoute("GET /api/faults", listFaults),
		newRoute("DELETE /api/faults", clearFaults),
		newRoute("GET /api/faults/{name}", getFault),
		newRoute("PUT /api/faults/{name}", putFault),
		newRoute("DELETE /api/faults/{name}", clearFaults),
	}
}

var faultView = view[*faults.Fault]{
	name: func(f **faults.Fault) string { return (*f).Name },
	write: func(e *encoder, listed **faults.Fault) {
		f := *listed
		e.text("name", f.Name)
		e.text("kind", string(f.Kind))
		e.text("vhost", f.VHost)
		e.text("queue", f.Queue)
		e.marshal("share", f.Share)
		e.int64("seed", f.Seed)
		e.int64("count", f.Count)
		e.int64("duration_ms", int64(f.Duration))
		e.int64("delay_ms", int64(f.Delay))
		e.int64("every_ms", int64(f.Every))
		e.text("resource", f.Resource)
		chances, hits := f.Tally()
		e.int64("chances", chances)
		e.int64("hits", hits)
	},
}

func listFaults(c *call) error {
	all, err := c.actor.Faults()
	return faultView.list(c, slices.Clone(all), err)
}

func getFault(c *call) error {
	all, err := c.actor.Faults()
	if i := slices.IndexFunc(all, func(f *faults.Fault) bool { return f.Name == c.name() }); i >= 0 {
		return faultView.one(c, all[i], nil)
	} else if err != nil {
		return err
	}
	return admin.ErrNotFound
}

// strictSpec refuses unknown fields, because a misspelt scope or share would make the fault hit everything.
type strictSpec struct{ faults.Spec }

func (s *strictSpec) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&s.Spec)
}

func putFault(c *call) error {
	body := strictSpec{faults.Spec{Share: 1}}
	if err := c.decode(&body); err != nil {
		return err
	}
	return c.replyToPut(c.actor.SetFault(c.name(), body.Spec))
}

func clearFaults(c *call) error { return c.done(c.actor.ClearFaults(c.name())) }
