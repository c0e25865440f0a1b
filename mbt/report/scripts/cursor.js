// The analyst's cursor: a frequency with its harmonics and their sidebands, and the lines that stand there.

const SIDEBANDS = [-2, -1, 1, 2];
const SNAP_PIXELS = 6;
const MISFIT = 0.003; // of a frequency: how far its line may lie from the cursor, beyond the lines' spacing
const SLIP = 0.03; // of a speed: how far the true one may lie from the one that was given

/** The highest line within `reach` Hz, or the nearest if none is. Null beyond the spectrum's ends. */
function peakNear({ frequencies, amplitudes }, hertz, reach) {
  const above = frequencies.findIndex((each) => each >= hertz);
  if (above < 1) return null;
  reach += frequencies[above] - frequencies[above - 1];
  let best = above;
  frequencies.forEach((each, i) => {
    if (Math.abs(each - hertz) <= reach && amplitudes[i] > amplitudes[best]) best = i;
  });
  return { hertz: frequencies[best], amplitude: amplitudes[best] };
}

/** The cursor's own lines, in Hz. */
function cursorLines({ hertz, harmonics, spacing }) {
  const lines = [];
  for (let n = 1; n <= harmonics; n++) {
    lines.push({ hertz: n * hertz, harmonic: n, sideband: 0 });
    if (spacing) lines.push(...SIDEBANDS.map((k) => ({ hertz: n * hertz + k * spacing, harmonic: n, sideband: k })));
  }
  return lines;
}

function cursorTraces(view, spectrum) {
  const peaks = (isSideband) =>
    cursorLines(view.cursor)
      .filter((line) => (line.sideband !== 0) === isSideband)
      .map((line) => peakNear(spectrum, line.hertz, MISFIT * line.hertz))
      .filter(Boolean);
  const trace = (lines, marker) => ({
    x: lines.map((peak) => peak.hertz / view.hertzPerUnit(spectrum)),
    y: lines.map((peak) => peak.amplitude),
    mode: "markers",
    marker: { color: COLOURS.accent, ...marker },
    hoverinfo: "skip",
  });
  return [
    trace(peaks(false), { symbol: "triangle-down", size: 9 }),
    trace(peaks(true), { symbol: "diamond-open", size: 6 }),
  ];
}

/** The frequency of the peak that a click on a spectrum meant. */
function clickedHertz(view, kind, point, chart) {
  const spectrum = view.spectrum(kind);
  const hertzPerUnit = view.hertzPerUnit(spectrum);
  const [low, high] = chart.x.range;
  const reach = (SNAP_PIXELS * (high - low) * hertzPerUnit) / chart.plot.clientWidth;
  return peakNear(spectrum, point.x * hertzPerUnit, reach)?.hertz;
}

/** Of the same order in the compared spectrum, whose speed is `ratio` times the chosen visit's. */
function amplitudeThen(other, hertz, ratio) {
  // One of two such near speeds may be only the nameplate's. A line that was there must not be missed.
  const places = Math.abs(ratio - 1) < SLIP ? [ratio * hertz, hertz] : [ratio * hertz];
  return Math.max(...places.map((place) => peakNear(other, place, MISFIT * place)?.amplitude ?? 0));
}

/** The harmonics, and the first one's sidebands, beside the same orders at the compared visit. */
function cursorTable(view) {
  const { kind } = view.cursor;
  const [own, other] = [view.spectrum(kind), view.comparedSpectrum(kind)];
  if (!own) return "";
  const rows = [];
  for (const { hertz, harmonic, sideband } of cursorLines(view.cursor)) {
    const peak = peakNear(own, hertz, MISFIT * hertz);
    if (!peak || (sideband && harmonic > 1)) continue;
    const name = sideband ? `Sideband ${sideband > 0 ? "+" : "−"}${Math.abs(sideband)}` : `Harmonic ${harmonic}`;
    const order = own.shaftHertz ? (peak.hertz / own.shaftHertz).toFixed(2) : "";
    const cells = [name, rounded(peak.hertz, 4), order, rounded(peak.amplitude)];
    if (other) {
      const then = amplitudeThen(other, hertz, view.cursor.isFixed ? 1 : view.speedRatio(other) / view.speedRatio(own));
      cells.push(...(then ? [rounded(then), rounded(peak.amplitude / then, 2)] : ["", ""]));
    }
    rows.push(cells);
  }
  const heads = ["", "Hz", "Order", own.label, ...(other ? [other.label, "Ratio"] : [])];
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element(
    "table",
    {},
    element("caption", {}, `At the cursor in the ${kind} spectrum, in ${amplitudeUnit(own, kind)}`),
    element("thead", {}, row("th", heads)),
    element("tbody", {}, ...rows.map((cells) => row("td", cells))),
  );
}
