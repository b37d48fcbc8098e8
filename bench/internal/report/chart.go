package report

import (
	"html/template"
	"io"
	"slices"
)

// The chart's measures, in pixels.
const (
	chartWidth   = 820
	chartMargin  = 20
	panelWidth   = 390
	titleHeight  = 26
	rowHeight    = 22
	panelGap     = 18
	labelWidth   = 104
	maxBarLength = 200
	maxLabel     = 14 // characters that fit in labelWidth
)

// palette is Okabe and Ito's, whose colours the colour-blind can tell apart.
var palette = []string{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"}

// html/template escapes the names that users chose.
var chartTemplate = template.Must(template.New("chart").Parse(
	`<svg xmlns="http://www.w3.org/2000/svg" width="{{.Width}}" height="{{.Height}}" viewBox="0 0 {{.Width}} {{.Height}}" font-family="system-ui, sans-serif" font-size="12" fill="#1f2328" role="img">
<title>Medians for each load</title>
<rect width="100%" height="100%" fill="#fff"/>
{{- range .Panels}}
<g transform="translate({{.X}} {{.Y}})">
<text y="14"><tspan font-size="14" font-weight="600">{{.Title}}</tspan><tspan dx="8" fill="#59636e">{{.Unit}}</tspan></text>
{{- range .Bars}}
<g transform="translate({{$.LabelWidth}} {{.Y}})"><text x="-8" y="12" text-anchor="end">{{.Label}}</text><rect width="{{.Length}}" height="16" rx="2" fill="{{.Colour}}"/><text x="{{.Length}}" dx="6" y="12">{{.Value}}</text></g>
{{- end}}
</g>
{{- end}}
</svg>
`))

type chart struct {
	Width, Height, LabelWidth int
	Panels                    []panel
	targets                   []string // in order of colour
}

type panel struct {
	X, Y        int
	Title, Unit string
	Bars        []bar
}

type bar struct {
	Y, Length            int
	Label, Value, Colour string
}

// WriteChart draws an SVG with a panel of bars for each load's headline. Every
// panel has its own linear scale from zero.
func (r *Report) WriteChart(w io.Writer) error { return chartTemplate.Execute(w, r.layOut()) }

func (r *Report) layOut() *chart {
	c := &chart{Width: min(chartWidth, 2*chartMargin+len(r.Loads)*panelWidth), Height: chartMargin, LabelWidth: labelWidth}
	for pair := range slices.Chunk(r.Loads, 2) {
		rows := 0
		for i, load := range pair {
			p := c.panel(load)
			p.X, p.Y = chartMargin+i*panelWidth, c.Height
			c.Panels = append(c.Panels, p)
			rows = max(rows, len(p.Bars))
		}
		c.Height += titleHeight + rows*rowHeight + panelGap
	}
	return c
}

func (c *chart) panel(load *Load) panel {
	headline := load.Headline.column()
	p := panel{Title: load.Name, Unit: headline.label + ", lower is better"}
	if load.Headline.higherIsBetter() {
		p.Unit = headline.label + ", higher is better"
	}
	var longest float64
	for _, result := range load.Results {
		longest = max(longest, result.Median[load.Headline])
	}
	for i, result := range load.Results {
		b := bar{Y: titleHeight + i*rowHeight, Label: result.Target, Value: absent, Colour: c.colour(result.Target)}
		if label := []rune(b.Label); len(label) > maxLabel {
			b.Label = string(label[:maxLabel/2-1]) + "…" + string(label[len(label)-maxLabel/2:])
		}
		if v, ok := result.Median[load.Headline]; ok {
			b.Value = headline.format(v)
			if v > 0 {
				b.Length = max(1, int(v/longest*maxBarLength+0.5))
			}
		}
		p.Bars = append(p.Bars, b)
	}
	return p
}

func (c *chart) colour(target string) string {
	if !slices.Contains(c.targets, target) {
		c.targets = append(c.targets, target)
	}
	return palette[slices.Index(c.targets, target)%len(palette)]
}
