package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth = 640
	barsLeft   = 130
	longestBar = 440
	lineHeight = 22
)

// The colours are mid-tones on no background, so that they show on light and on dark pages.
const (
	textColour   = "#767d86"
	sluiceColour = "#2f81f7"
	peerColour   = "#9aa2ac"
)

type bar struct {
	peer peer
	rate float64
}

// bars returns a scenario's median rates, the fastest first.
func (r results) bars(s scenario) (bars []bar) {
	for _, p := range peers {
		if rounds := r[row{s.name, p.name}]; len(rounds) > 0 {
			bars = append(bars, bar{p, median(column(rounds, requestRate))})
		}
	}
	slices.SortStableFunc(bars, func(a, b bar) int { return cmp.Compare(b.rate, a.rate) })
	return bars
}

// saveChart draws the core scenarios, all to one scale.
func (r results) saveChart(file string) error {
	var fastest float64
	for _, s := range coreScenarios {
		if bars := r.bars(s); len(bars) > 0 {
			fastest = max(fastest, bars[0].rate)
		}
	}
	if fastest == 0 {
		return errors.New("-chart: no core scenario was measured")
	}
	var body strings.Builder
	y := 0
	for _, s := range coreScenarios {
		bars := r.bars(s)
		if len(bars) == 0 {
			continue
		}
		y += lineHeight
		fmt.Fprintf(&body, `<text x="8" y="%d"><tspan font-weight="bold">%s</tspan>, requests a second</text>`+"\n", y, html.EscapeString(s.title))
		for _, b := range bars {
			y += lineHeight
			body.WriteString(b.svg(y, longestBar*b.rate/fastest))
		}
		y += lineHeight / 2
	}
	const page = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="system-ui, sans-serif" font-size="13" fill="%s">
<title>Requests a second, by scenario and proxy</title>
%s</svg>
`
	return os.WriteFile(file, fmt.Appendf(nil, page, chartWidth, y, textColour, &body), 0o644)
}

// svg draws the bar between its name and its figure, whose baseline is y.
func (b bar) svg(y int, length float64) string {
	colour := peerColour
	if b.peer.sluice {
		colour = sluiceColour
	}
	return fmt.Sprintf(`<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-8, y, html.EscapeString(b.peer.name)) +
		fmt.Sprintf(`<rect x="%d" y="%d" width="%.1f" height="15" rx="2" fill="%s"/>`, barsLeft, y-12, length, colour) +
		fmt.Sprintf(`<text x="%.1f" y="%d">%.1fk</text>`+"\n", barsLeft+length+6, y, b.rate/1000)
}
