// One spectrum of the chosen visit, over that of the visit that it is compared with.

const SPECTRA = { envelope: "Envelope spectrum", velocity: "Velocity spectrum", acceleration: "Acceleration spectrum" };
const NOISE_HEADROOM = 12; // times the median: the least height of an envelope, so that noise looks like noise
const NOTABLE = 0.25; // of the highest line: the first view of a velocity reaches every line above this

function describeSpectrum(view, kind, zoom, pixels) {
  const [own, other] = [view.spectrum(kind), view.comparedSpectrum(kind)];
  if (!own) return { title: SPECTRA[kind], absence: "There is none of this axis at this visit." };
  const x = frequencyAxis(view, kind, own, zoom);
  const traces = [spectrumTrace(view, own, COLOURS.signal)];
  const key = [{ text: spectrumName(own, kind), colour: COLOURS.signal, dash: "solid" }];
  if (other) {
    traces.unshift({ ...spectrumTrace(view, other, COLOURS.compared), fill: "tozeroy", fillcolor: `${COLOURS.compared}66` });
    key.push({ text: `■ ${spectrumName(other, kind)}`, colour: COLOURS.muted });
  }
  if (view.cursor) {
    traces.push(...cursorTraces(view, own));
    key.push({ text: "▼ cursor", colour: COLOURS.accent });
  }
  const { least, most } = amplitudeRange(view, kind, other ? [own, other] : [own], x.range);
  const y = amplitudeAxis(amplitudeUnit(own, kind), least, most, view.isLog, 1.28);
  const height = kind === "acceleration" ? 190 : 250;
  return { title: view.titled(SPECTRA[kind]), key, traces, x, y, height, ...rateMarks(view, kind, x.range, pixels) };
}

function amplitudeUnit(spectrum, kind) {
  if (!spectrum.unit) return "arbitrary units";
  return `${spectrum.unit} ${kind === "envelope" ? "peak" : "RMS"}`;
}

function spectrumName({ label, shaftHertz, band, isThinned, frequencies }, kind) {
  const facts = [label];
  if (shaftHertz) facts.push(`${rounded(60 * shaftHertz, 4)} rpm`);
  if (band && kind === "envelope") facts.push(`band ${rounded(band[0])} to ${rounded(band[1])} Hz`);
  if (isThinned) facts.push(`thinned to ${rounded(frequencies.length, 5)} lines with peaks kept`);
  return facts.join(", ");
}

function spectrumTrace(view, spectrum, colour) {
  const hertzPerUnit = view.hertzPerUnit(spectrum);
  const trace = {
    x: spectrum.frequencies.map((hertz) => hertz / hertzPerUnit),
    y: spectrum.amplitudes,
    mode: "lines",
    line: plotlyLine(colour),
    meta: [escaped(spectrum.unit ?? ""), spectrum.label],
    hovertemplate: "%{y:.3~g} %{meta[0]}, %{meta[1]}",
  };
  if (spectrum.shaftHertz) {
    trace.customdata = spectrum.frequencies.map((hertz) => (view.inOrders ? hertz : hertz / spectrum.shaftHertz));
    trace.hovertemplate += view.inOrders ? " (%{customdata:.4~g} Hz)" : " (%{customdata:.2f}×)";
  }
  trace.hovertemplate += "<extra></extra>";
  return trace;
}

function frequencyAxis(view, kind, spectrum, zoom) {
  const hertzPerUnit = view.hertzPerUnit(spectrum);
  const { frequencies, amplitudes, shaftHertz } = spectrum;
  let top = frequencies.at(-1);
  if (kind !== "acceleration") {
    let wanted = view.data.tops[kind] ?? top;
    if (kind === "velocity") {
      const { most } = amplitudeRange(view, kind, [spectrum], [0, Infinity]);
      wanted = Math.max(wanted, 1.1 * frequencies[amplitudes.findLastIndex((each) => each >= NOTABLE * most)]);
    }
    top = Math.min(top, wanted);
  }
  return {
    title: view.inOrders && shaftHertz ? "orders (multiples of shaft speed)" : "frequency (Hz)",
    range: zoom ?? [0, top / hertzPerUnit],
    limits: [0, frequencies.at(-1) / hertzPerUnit],
    centre: view.cursor && view.cursor.hertz / hertzPerUnit,
    hoverformat: ".5~g",
    unifiedhovertitle: { text: view.inOrders && shaftHertz ? "%{x}×" : "%{x} Hz" },
  };
}

/** Of the lines that lie in a `range` of the chart's x. */
function amplitudeRange(view, kind, spectra, range) {
  // Integration lifts a sensor's drift into a slope at the lowest lines, which must not set the scale.
  const drift = kind === "velocity" ? view.data.driftHertz : 0;
  const seen = spectra.flatMap((spectrum) => {
    const [low, high] = range.map((end) => end * view.hertzPerUnit(spectrum));
    const start = Math.max(low, Math.min(drift, high / 2, spectrum.frequencies.at(-1) / 2));
    return spectrum.amplitudes.filter((_, i) => start <= spectrum.frequencies[i] && spectrum.frequencies[i] <= high);
  });
  const sorted = Float64Array.from(seen).sort();
  if (!sorted.length) return { least: 0, median: 0, most: 0 };
  const [least, median] = [0.02, 0.5].map((share) => sorted[Math.floor(share * sorted.length)]);
  const noise = kind === "envelope" ? NOISE_HEADROOM * median : 0;
  return { least, median, most: Math.max(sorted.at(-1), noise) };
}

/** The second of "2×BSF" is "4×BSF". */
function harmonicName(rate, n) {
  const [, multiple = 1, name] = rate.name.match(/^(?:(\d+)×)?(.*)/);
  return `${n * multiple}×${name}`;
}

/** Uprights at the harmonics of the rates that are switched on, or a shaded range for an estimated one. */
function rateMarks(view, kind, [low, high], pixels) {
  const [shapes, annotations] = [[], []];
  const spectrum = view.spectrum(kind);
  const rowEnds = []; // of the labels so far, in pixels
  const marks = [];
  for (const rate of view.data.rates.filter((each) => each.is_shown && each.harmonics[kind])) {
    const scale = (rate.is_fixed ? 1 : view.speedRatio(spectrum)) / view.hertzPerUnit(spectrum);
    const ranges = rate.ranges.map((ends) => ends.map((hertz) => hertz * scale));
    const line = plotlyLine(rate.colour, rate.dash, rate.is_fault ? 1.4 : 0.8);
    const first = ranges[0][0];
    if (first < ranges.at(-1)[1] || ranges.length > 1) {
      const box = { type: "rect", fillcolor: `${rate.colour}22` };
      shapes.push(...ranges.map(([x0, x1]) => ({ ...upright(x0, line), ...box, x1 })));
      marks.push({ x: first, text: rate.name, rate, isFirst: true });
      continue;
    }
    for (let n = 1; n <= rate.harmonics[kind] && n * first < high; n++) {
      shapes.push(upright(n * first, line));
      if (n === 1) marks.push({ x: first, text: rate.name, rate, isFirst: true });
      else if (rate.is_fault || rate.name === "1×") marks.push({ x: n * first, text: harmonicName(rate, n), rate });
    }
  }
  for (const { x, text, rate, isFirst } of marks.sort((one, other) => one.x - other.x)) {
    const left = (pixels * (x - low)) / (high - low);
    const right = left + 6.2 * text.length + 4;
    if (left < 0 || right > pixels) continue;
    let row = rowEnds.findIndex((end) => end < left);
    if (row < 0) row = rowEnds.length;
    if (row > 0 && !isFirst) continue;
    rowEnds[row] = right;
    annotations.push(topLabel(x, text, rate.colour, row));
  }
  return { shapes, annotations };
}
