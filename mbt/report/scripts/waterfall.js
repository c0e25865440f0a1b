// One kind of spectrum at every visit, the oldest in front.

const WATERFALL_HEIGHT = 0.2; // of the highest line, as a share of all the rows together
const WATERFALL_DATES = 8;
const DATE_PIXELS = 50; // that the dates take beyond a chart's usual margin

function describeWaterfall(view, zoom, pixels) {
  const kind = view.waterfallKind;
  const title = view.titled("Waterfall");
  const own = view.spectrum(kind);
  const rows = view.data.visits
    .map((visit) => ({ visit, spectrum: view.spectrum(kind, visit) }))
    .filter(({ spectrum }) => view.areComparable(own, spectrum));
  if (rows.length < 2) return { title, absence: "It needs two visits with such spectra of this axis." };

  const x = frequencyAxis(view, kind, own, zoom);
  const { median, most } = amplitudeRange(view, kind, rows.map((row) => row.spectrum), x.range);
  const tallest = Math.max(1.5, WATERFALL_HEIGHT * rows.length);
  const floor = Math.max(median, most / 10 ** LOG_DECADES); // Lower, and the rows' noise would tangle.
  const share = (amplitude) => (view.isLog ? Math.log(amplitude / floor) / Math.log(most / floor) : amplitude / most);
  const traces = rows.map(({ visit, spectrum }, row) => {
    const isChosen = visit === view.visit;
    return {
      x: spectrum.frequencies.map((hertz) => hertz / view.hertzPerUnit(spectrum)),
      y: spectrum.amplitudes.map((amplitude) => row + tallest * Math.min(1, Math.max(0, share(amplitude)))),
      mode: "lines",
      line: plotlyLine(isChosen ? COLOURS.accent : COLOURS.signal, "solid", isChosen ? 1.3 : 0.7),
      customdata: spectrum.amplitudes,
      meta: [escaped(spectrum.unit ?? ""), spectrum.label, visit.time],
      hovertemplate: "%{customdata:.3~g} %{meta[0]} at %{x}<br>%{meta[1]}<extra></extra>",
    };
  });
  const every = Math.ceil(rows.length / WATERFALL_DATES);
  const chosen = rows.findIndex((row) => row.visit === view.visit);
  const tickvals = [...rows.keys()].filter((row) => (row - chosen) % every === 0);
  const ticktext = tickvals.map((row) => rows[row].visit.label);
  const y = { range: [-0.2, 1.1 * (rows.length - 1 + tallest)], tickvals, ticktext, showgrid: false };
  const scale = view.isLog ? ", on a log scale" : "";
  const key = [
    { text: `${kind} spectra, in which full height is ${rounded(most)} ${amplitudeUnit(own, kind)}${scale}`, colour: COLOURS.muted },
    { text: "the chosen visit", colour: COLOURS.accent, dash: "solid" },
  ];
  const { shapes, annotations } = rateMarks(view, kind, x.range, pixels - DATE_PIXELS);
  for (const shape of shapes) shape.y0 = 0.92; // Whole uprights would hide the peaks that stand on them.
  return { title, key, traces, x, y, shapes, annotations, height: 400, hovermode: "closest" };
}
