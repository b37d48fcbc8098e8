package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// The part of a plot that holds its lines, in pixels. page.html draws around it.
const plotWidth, plotHeight = 320, 170

// plot is a line chart, laid out.
type plot struct {
	Title          string
	XTicks, YTicks []axisTick
	Lines          []polyline
}

type axisTick struct {
	At    int
	Label string
}

type polyline struct{ Name, Colour, Points string }

// series is one target's points, in their own units.
type series struct {
	name, colour string
	x, y         []float64
}

// axis maps values to a share of its length.
type axis struct {
	share  func(float64) float64
	marks  []float64
	format func(float64) string
}

// An axisFor fits an axis to the least and the greatest value.
type axisFor func(low, high float64) axis

// linear starts at zero, and ends at a round number.
func linear(format func(float64) string) axisFor {
	return func(_, high float64) axis {
		if high <= 0 {
			high = 1
		}
		step := math.Pow(10, math.Floor(math.Log10(high/5)))
		for _, factor := range []float64{1, 2, 5, 10} {
			if high <= 5*factor*step {
				step *= factor
				break
			}
		}
		steps := math.Ceil(high / step)
		a := axis{share: func(v float64) float64 { return v / (steps * step) }, format: format}
		for i := range int(steps) + 1 {
			a.marks = append(a.marks, float64(i)*step)
		}
		return a
	}
}

// latencyAxis is logarithmic, since brokers and percentiles lie orders of magnitude apart.
func latencyAxis(low, high float64) axis {
	const floor = 1e3 // a microsecond; a message that came early counts as zero
	from := math.Floor(math.Log10(max(low, floor)))
	to := max(math.Ceil(math.Log10(max(high, floor))), from+1)
	a := axis{share: func(v float64) float64 { return (math.Log10(max(v, floor)) - from) / (to - from) }, format: duration}
	for power := from; power <= to; power++ {
		a.marks = append(a.marks, math.Pow(10, power))
	}
	return a
}

// percentileAxis takes indexes of Percentiles.
func percentileAxis(_, high float64) axis {
	nines := max(1, math.Ceil(high/stepsPerNine))
	a := axis{
		share:  func(v float64) float64 { return v / (nines * stepsPerNine) },
		format: func(v float64) string { return strconv.FormatFloat(Percentiles[int(v)], 'g', 6, 64) + "%" },
	}
	for i := range int(nines) + 1 {
		a.marks = append(a.marks, float64(i*stepsPerNine))
	}
	return a
}

func seconds(v float64) string { return strconv.FormatFloat(v, 'g', 6, 64) + " s" }

// newPlot reports false if no series has enough points for a line.
func newPlot(title string, all []series, fitX, fitY axisFor) (plot, bool) {
	lowY, highX, highY := math.Inf(1), 0.0, 0.0
	for _, s := range all {
		for i := range s.x {
			lowY, highX, highY = min(lowY, s.y[i]), max(highX, s.x[i]), max(highY, s.y[i])
		}
	}
	if math.IsInf(lowY, 1) {
		return plot{}, false
	}
	x, y := fitX(0, highX), fitY(lowY, highY)
	p := plot{Title: title}
	for _, v := range x.marks {
		p.XTicks = append(p.XTicks, axisTick{int(x.share(v) * plotWidth), x.format(v)})
	}
	for _, v := range y.marks {
		p.YTicks = append(p.YTicks, axisTick{int((1 - y.share(v)) * plotHeight), y.format(v)})
	}
	for _, s := range all {
		points := make([]string, len(s.x))
		for i := range points {
			points[i] = fmt.Sprintf("%.1f,%.1f", x.share(s.x[i])*plotWidth, (1-y.share(s.y[i]))*plotHeight)
		}
		if len(points) > 1 {
			p.Lines = append(p.Lines, polyline{s.name, s.colour, strings.Join(points, " ")})
		}
	}
	return p, len(p.Lines) > 0
}
