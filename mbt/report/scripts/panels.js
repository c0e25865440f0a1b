// The panels of one recording that marks.py describes: its waveform, and the model's own view.

function addPanels(parent, panels) {
  for (const panel of panels) {
    const chart = new Chart(parent, "panel", (zoom) => describePanel(panel, zoom));
    chart.figure.classList.add(`columns-${panel.columns}`);
  }
  redrawCharts(parent);
}

function describePanel(panel, zoom) {
  const limits = [panel.x.low, panel.x.high];
  return {
    title: panel.title,
    key: panel.key.map(([text, colour]) => ({ text, colour })),
    traces: panel.marks.map((mark) => MARK_TRACES[mark.type](mark, panel)),
    x: { ...panelAxis(panel.x), range: zoom ?? limits, limits },
    y: { ...panelAxis(panel.y), range: [panel.y.low, panel.y.high] },
    height: panel.height + 60,
    hovermode: "closest",
  };
}

function panelAxis({ label, ticks }) {
  if (!ticks) return { title: label, hoverformat: ".4~g" };
  return { title: label, tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, text]) => escaped(text)), showgrid: false };
}

/** What the pointer shows of a mark: its place on those axes that are plain numbers. */
function panelHover(panel, lines = []) {
  if (!panel.y.ticks) lines.push("%{y} %{meta[1]}");
  if (!panel.x.ticks) lines.push("%{meta[0]}: %{x}");
  if (!lines.length) return { hoverinfo: "skip" };
  return { meta: [panel.x.label, panel.y.label].map(escaped), hovertemplate: `${lines.join("<br>")}<extra></extra>` };
}

const MARK_TRACES = {
  Curve: ({ parts, colour, width, fill }, panel) => ({
    x: parts.flatMap(([x]) => [...x, null]),
    y: parts.flatMap(([, y]) => [...y, null]),
    mode: "lines",
    line: plotlyLine(colour, "solid", width),
    fill: fill ? "toself" : "none",
    fillcolor: colour + Math.round(255 * fill).toString(16).padStart(2, "0"),
    hoveron: "points",
    ...panelHover(panel),
  }),
  Dots: ({ points: [x, y], colour, size }, panel) => ({
    x,
    y,
    mode: "markers",
    marker: { color: colour, size },
    ...panelHover(panel),
  }),
  Raster: ({ values, columns }, panel) => {
    const rows = values.length / columns;
    const [dx, dy] = [(panel.x.high - panel.x.low) / columns, (panel.y.high - panel.y.low) / rows];
    return {
      type: "heatmap",
      z: Array.from({ length: rows }, (_, row) => values.slice(row * columns, (row + 1) * columns)).reverse(),
      x0: panel.x.low + dx / 2,
      y0: panel.y.low + dy / 2,
      dx,
      dy,
      zmin: 0,
      zmax: 1,
      colorscale: COLOURS.shades.map((shade, i) => [i / (COLOURS.shades.length - 1), shade]),
      showscale: false,
      ...panelHover(panel, ["%{z:.0%} of the darkest shade"]),
    };
  },
};
