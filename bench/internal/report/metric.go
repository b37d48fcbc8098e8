package report

import (
	"math"
	"strconv"
)

// Metric is something measured. Its value is its key in JSON.
type Metric string

// The metrics. Times are in nanoseconds.
const (
	Rate           Metric = "rate"
	P50            Metric = "p50_ns"
	P99            Metric = "p99_ns"
	P999           Metric = "p999_ns"
	Max            Metric = "max_ns"
	Early          Metric = "early_ns"
	ConfirmP50     Metric = "confirm_p50_ns"
	ConfirmP99     Metric = "confirm_p99_ns"
	ConfirmP999    Metric = "confirm_p999_ns"
	BackgroundRate Metric = "background_rate"
	CPUPerMessage  Metric = "cpu_per_message_ns"
	Memory         Metric = "memory_bytes"
	MemoryEach     Metric = "memory_each_bytes"
	IdleCPU        Metric = "idle_cpu_share"
	GeneratorCPU   Metric = "generator_cpu_share"
	Count          Metric = "count"
)

// Sample is one round of one load on one target.
type Sample map[Metric]float64

type column struct {
	metric Metric
	label  string
	format func(float64) string
}

// columns lists the metrics that a table can show, in order.
var columns = []column{
	{Rate, "rate/s", Quantity},
	{P50, "p50", duration},
	{P99, "p99", duration},
	{P999, "p99.9", duration},
	{Max, "max", duration},
	{Early, "most early", duration},
	{ConfirmP50, "confirm p50", duration},
	{ConfirmP99, "confirm p99", duration},
	{ConfirmP999, "confirm p99.9", duration},
	{BackgroundRate, "background/s", Quantity},
	{CPUPerMessage, "CPU/msg", duration},
	{Memory, "memory", size},
	{MemoryEach, "memory each", size},
	{IdleCPU, "idle CPU", percent},
	{GeneratorCPU, "generator CPU", percent},
}

func (m Metric) column() column {
	for _, c := range columns {
		if c.metric == m {
			return c
		}
	}
	return column{m, string(m), Quantity}
}

func (m Metric) higherIsBetter() bool { return m == Rate }

// Quantity formats a count or a rate to three figures, such as 1.85M.
func Quantity(v float64) string { return scaled(v, 1000, "", "k", "M", "G") }

func duration(ns float64) string { return scaled(ns, 1000, " ns", " µs", " ms", " s") }
func size(bytes float64) string  { return scaled(bytes, 1024, " B", " KiB", " MiB", " GiB") }
func percent(v float64) string   { return strconv.FormatFloat(100*v, 'f', 1, 64) + "%" }

func scaled(v, step float64, units ...string) string {
	for len(units) > 1 && math.Abs(v) >= step-0.5 {
		v /= step
		units = units[1:]
	}
	return threeFigures(v) + units[0]
}

func threeFigures(v float64) string {
	decimals := 2
	if a := math.Abs(v); a >= 99.95 || a == 0 {
		decimals = 0
	} else if a >= 9.995 {
		decimals = 1
	} else if a < 0.9995 {
		return strconv.FormatFloat(v, 'g', 3, 64)
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}
