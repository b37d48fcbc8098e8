package load

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/leveretmq/leveret/bench/internal/report"
)

// queuesPerExchange is the proportion of an imported file.
const queuesPerExchange = 10

// runImport imports s.Count queues, in files of s.Queues.
func runImport(r *round, s Spec) (report.Sample, error) {
	routes := make([]route, s.Count)
	for i := range routes {
		routes[i] = route{exchange: fmt.Sprint(r.prefix, "x", i/queuesPerExchange), key: fmt.Sprint(r.prefix, "q", i)}
		r.queues = append(r.queues, routes[i].key)
		r.exchanges = append(r.exchanges, routes[i].exchange)
	}
	r.exchanges = slices.Compact(r.exchanges)
	var files [][]byte
	for some := range slices.Chunk(routes, s.Queues) {
		files = append(files, definitions(r.target.Address.Vhost(), some))
	}
	r.enter("importing")
	var imported meter
	imported.on.Store(true)
	from := r.mark()
	for _, file := range files {
		began := clock()
		if err := r.request(http.MethodPost, r.resource("definitions", ""), file); err != nil {
			return nil, err
		}
		now := clock()
		imported.add(1, now, now-began)
		if err := r.ctx.Err(); err != nil {
			return nil, err
		}
	}
	sample := r.sample(from, r.mark(), int64(s.Count))
	imported.latencies(sample)
	err := r.reachEach(Spec{Size: smallSpec.Size}, routes)
	r.trace = report.Trace{Latency: imported.curve()} // the check is not what is measured
	return sample, err
}

// definitions returns a file with the exchange, the queue and the binding of each route.
func definitions(vhost string, routes []route) []byte {
	type object = map[string]any
	file := map[string][]object{}
	add := func(kind string, o object) {
		o["vhost"] = vhost
		o["arguments"] = object{}
		file[kind] = append(file[kind], o)
	}
	for i, to := range routes {
		if i == 0 || to.exchange != routes[i-1].exchange {
			add("exchanges", object{"name": to.exchange, "type": "direct", "durable": true, "auto_delete": false, "internal": false})
		}
		add("queues", object{"name": to.key, "durable": true, "auto_delete": false})
		add("bindings", object{"source": to.exchange, "destination": to.key, "destination_type": "queue", "routing_key": to.key})
	}
	text, _ := json.Marshal(file) // which holds nothing that could fail
	return text
}
