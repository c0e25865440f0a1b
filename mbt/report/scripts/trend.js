// A point's measurements over time.

const MOST_DOTS = 60; // Of more visits, only those with spectra get a dot.
const ZONES = [["B", COLOURS.muted, "dot"], ["C", "#9a6a00", "dash"], ["D", "#b3261e", "longdash"]];

/** `curve` is one of the trend's `curves`. */
function describeTrend(view, curve, zoom) {
  const { times, onset, repairs } = view.data.trend;
  const ends = [times[0], Math.max(times.at(-1), ...repairs)];
  const margin = 0.03 * (ends[1] - ends[0]) || 1000;
  const limits = [ends[0] - margin, ends[1] + margin];
  const range = zoom ?? limits;
  const isInView = (time) => range[0] <= time && time <= range[1];

  // The axis reaches zone C, so that the margin to it shows.
  const levels = [...curve.values.filter((_, i) => isInView(times[i])), curve.baseline, curve.zones?.[1]];
  const known = levels.filter((value) => value > 0);
  const y = amplitudeAxis(curve.unit, Math.min(...known), Math.max(0, ...known), view.isLog);

  const shown = { key: [], shapes: [], annotations: [] };
  const addLevel = (value, text, colour, dash) => {
    shown.shapes.push(level(value, plotlyLine(colour, dash)));
    shown.key.push({ text, colour, dash });
  };
  const addEvent = (time, text, colour, row) => {
    const side = time > 0.2 * range[0] + 0.8 * range[1] ? "right" : "left";
    shown.shapes.push(upright(timeText(time), plotlyLine(colour, "solid", 1.5)));
    if (isInView(time)) shown.annotations.push(topLabel(timeText(time), text, colour, row, side));
  };
  if (curve.baseline) addLevel(curve.baseline, `baseline ${rounded(curve.baseline)}`, COLOURS.ink, "dashdot");
  curve.zones?.forEach((top, i) => addLevel(top, `${ZONES[i][0]} over ${top}`, ZONES[i][1], ZONES[i][2]));
  if (onset !== null) addEvent(onset, "onset", COLOURS.accent, 0);
  for (const time of repairs) addEvent(time, "repair", COLOURS.repair, 1);

  const floor = view.isLog ? 10 ** (0.96 * y.range[0] + 0.04 * y.range[1]) : 0.04 * y.range[1];
  const traces = visitTraces(view, curve, floor, shown.key);
  const x = { type: "date", range, limits, centre: view.visit?.time, tickangle: 0, hoverformat: "%-d %b %Y %H:%M" };
  return { ...shown, title: `Trend: ${curve.name}`, traces, x, y, height: 210, hovermode: "x" };
}

/** The visits, with those that were not measured at the height `floor`. It adds to `key`. */
function visitTraces(view, curve, floor, key) {
  const { times } = view.data.trend;
  const withSpectra = new Set(view.data.visits.map((visit) => visit.time));
  const chosen = times.indexOf(view.visit?.time);
  const missed = times.filter((_, i) => curve.values[i] === null);
  const measured = {
    x: times.map(timeText),
    y: curve.values,
    mode: "lines+markers",
    connectgaps: true,
    line: plotlyLine(COLOURS.signal, "solid", 1.5),
    marker: {
      size: times.map((time) => (withSpectra.has(time) || times.length <= MOST_DOTS ? 7 : 0)),
      color: times.map((time) => (withSpectra.has(time) ? COLOURS.signal : "#fff")),
      line: { color: COLOURS.signal, width: 1 },
      opacity: 1,
    },
    customdata: times,
    meta: escaped(curve.unit),
    hovertemplate: "%{y:.3~g} %{meta}<extra></extra>",
  };
  const traces = [measured];
  if (withSpectra.size && times.some((time) => !withSpectra.has(time))) {
    key.push({ text: "● has spectra", colour: COLOURS.signal });
  }
  if (missed.length) {
    traces.push({
      x: missed.map(timeText),
      y: missed.map(() => floor),
      mode: "markers",
      marker: { symbol: "x", size: 6, color: COLOURS.muted },
      customdata: missed,
      hovertemplate: "stopped, a bad capture, or without this axis<extra></extra>",
    });
    key.push({ text: "× not measured", colour: COLOURS.muted });
  }
  if (chosen >= 0) {
    const marker = { symbol: "circle-open", size: 14, color: COLOURS.accent, line: { width: 2 } };
    traces.push({ x: [measured.x[chosen]], y: [curve.values[chosen] ?? floor], mode: "markers", marker, hoverinfo: "skip" });
  }
  return traces;
}
