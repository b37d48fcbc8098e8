package router

import "github.com/leveretmq/leveret/frame"

type fanout[D comparable] struct{ dests multiset[D] }

func (t *fanout[D]) Bind(dest D, _ string, _ frame.Table) { t.dests.add(dest) }

func (t *fanout[D]) Unbind(dest D, _ string, _ frame.Table) { t.dests.remove(dest) }

func (t *fanout[D]) Route(dst []D, _ []byte, _ frame.Table) []D { return t.dests.appendTo(dst) }
