package router

import "github.com/leveretmq/leveret/frame"

type direct[D comparable] struct {
	byKey shrinkingMap[string, *multiset[D]]
}

func (t *direct[D]) Bind(dest D, key string, _ frame.Table) {
	obtain(&t.byKey, key).add(dest)
}

func (t *direct[D]) Unbind(dest D, key string, _ frame.Table) {
	dests := t.byKey.m[key]
	dests.remove(dest)
	if dests.empty() {
		t.byKey.remove(key)
	}
}

func (t *direct[D]) Route(dst []D, key []byte, _ frame.Table) []D {
	if dests := t.byKey.m[string(key)]; dests != nil {
		return dests.appendTo(dst)
	}
	return dst
}
