// One chart: its heading, its key and its zoom. What it shows is left to `describe`.

const COLOURS = JSON.parse(document.getElementById("colours").textContent);
const DASHES = { solid: "", dash: "6 3", dot: "1.5 2.5", dashdot: "6 2 1.5 2", longdash: "11 3" };
const MARGIN = { l: 58, r: 10, t: 6, b: 36 };
const AXIS = { gridcolor: "#edf0f3", linecolor: COLOURS.frame, showline: true, mirror: true, zeroline: false };
const LOG_DECADES = 4; // at most, under the top of a logarithmic axis

class Chart {
  /**
   * describe(zoom, pixels) gives { title, key, traces, x, y, shapes, annotations, height }, or { title, absence }.
   * `zoom` is the chosen range of x or null, and `x.limits` is as far as the chart can be zoomed out.
   */
  constructor(parent, name, describe, onClick) {
    this.figure = document.getElementById("chart").content.firstElementChild.cloneNode(true);
    this.figure.dataset.chart = name;
    this.plot = this.figure.querySelector(".plot");
    Object.assign(this, { describe, onClick, zoom: null });
    // A printed point runs over several pages, each of which must say whose it is.
    this.figure.querySelector("figcaption").dataset.point = parent.closest("section").querySelector("h2").textContent;
    this.figure.querySelector(".in").onclick = () => this.zoomBy(1 / 2);
    this.figure.querySelector(".out").onclick = () => this.zoomBy(2);
    this.figure.querySelector(".reset").onclick = () => this.zoomTo(null);
    this.figure.redraw = () => this.draw();
    parent.append(this.figure);
  }

  draw() {
    const width = this.figure.clientWidth;
    if (!width) return; // It is hidden, and is drawn when it is shown.
    const shown = this.describe(this.zoom, width - MARGIN.l - MARGIN.r);
    this.figure.querySelector("h4").textContent = shown.title;
    this.figure.querySelector(".key").replaceChildren(...(shown.key ?? []).map(keyEntry));
    this.figure.querySelector(".absence").textContent = shown.absence ?? "";
    this.figure.querySelector(".zoom").hidden = this.plot.hidden = Boolean(shown.absence);
    if (shown.absence) return;
    this.x = shown.x;
    const isFirst = !this.plot.data;
    const config = { displayModeBar: false, doubleClick: false, showTips: false };
    Plotly.react(this.plot, shown.traces, this.layout(shown, width), config);
    if (isFirst) this.listen();
  }

  layout({ x, y, shapes, annotations, height, hovermode }, width) {
    const isTouched = matchMedia("(pointer: coarse)").matches;
    const dragOfFinger = this.zoom ? "pan" : false; // Until the chart is zoomed, a finger scrolls the page.
    const { limits, centre, ...xaxis } = x;
    const range = x.type === "date" ? x.range.map(timeText) : [...x.range];
    return {
      width,
      height,
      margin: MARGIN,
      font: { family: "system-ui, sans-serif", size: 11, color: COLOURS.muted },
      showlegend: false,
      hovermode: hovermode ?? "x unified",
      hoverlabel: { bgcolor: "#fff", font: { color: COLOURS.ink } },
      dragmode: isTouched ? dragOfFinger : "zoom",
      xaxis: { ...AXIS, showgrid: false, spikethickness: -1, ...xaxis, range, title: axisTitle(x.title) },
      yaxis: { ...AXIS, automargin: true, exponentformat: "e", fixedrange: true, ...y, title: axisTitle(y.title) },
      shapes,
      annotations,
    };
  }

  listen() {
    this.plot.on("plotly_relayout", (change) => {
      const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (ends.every((end) => end === undefined)) return;
      const { range } = this.plot.layout.xaxis;
      this.zoomTo(this.x.type === "date" ? range.map(timeValue) : [...range]);
    });
    this.plot.on("plotly_doubleclick", () => this.zoomTo(null));
    this.plot.on("plotly_click", ({ points }) => {
      const point = points.at(-1);
      this.onClick?.(point, this);
      // Drawing clears the values under the pointer, and a finger does not bring them back.
      const place = { xval: this.x.type === "date" ? timeValue(point.x) : point.x, yval: point.y };
      setTimeout(() => Plotly.Fx.hover(this.plot, place));
    });
    // Or the browser repeats a tap as a click of the mouse, and Plotly takes the two for a double click.
    this.plot.addEventListener("touchend", (event) => event.cancelable && event.preventDefault());
  }

  zoomTo(range) {
    this.zoom = range;
    this.draw();
  }

  /** About `x.centre` if that is in view. */
  zoomBy(factor) {
    const { range: [low, high], limits: [least, most], centre } = this.x;
    const middle = low < centre && centre < high ? centre : (low + high) / 2;
    const span = Math.min(factor * (high - low), most - least);
    const start = Math.max(least, Math.min(middle - span / 2, most - span));
    this.zoomTo([start, start + span]);
  }
}

function axisTitle(text) {
  return { text: escaped(text ?? ""), standoff: 5 };
}

function keyEntry({ text, colour, dash }) {
  const entry = element("span", {}, text);
  entry.style.color = colour;
  if (dash) entry.prepend(lineSample(colour, dash));
  return entry;
}

function lineSample(colour, dash) {
  const sample = document.getElementById("line-sample").content.firstElementChild.cloneNode(true);
  sample.setAttribute("stroke", colour);
  sample.setAttribute("stroke-dasharray", DASHES[dash]);
  return sample;
}

/** An axis of amplitudes from `least` to `most`, with room for labels above them. */
function amplitudeAxis(title, least, most, isLog, headroom = 1.2) {
  most ||= 1;
  if (!isLog) return { title, type: "linear", range: [0, headroom * most], nticks: 6 };
  const top = Math.log10(most);
  const decades = Math.max(1, Math.min(LOG_DECADES, top - Math.log10(least) + 0.1));
  const range = [top - decades, top + (headroom - 1) * decades];
  return { title, type: "log", range, dtick: decades > 2 ? 1 : "D2", tickformat: "~g" };
}

function plotlyLine(colour, dash = "solid", width = 1) {
  const lengths = DASHES[dash].split(" ").map((length) => `${length}px`);
  return { color: colour, width, dash: dash === "solid" ? dash : lengths.join(",") };
}

function upright(x, line) {
  return { type: "line", layer: "below", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line };
}

function level(y, line) {
  return { type: "line", layer: "below", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line };
}

/** Text beside an upright, in a `row` counted from the top of the chart. */
function topLabel(x, text, colour, row = 0, xanchor = "left") {
  const place = { x, xanchor, yref: "paper", y: 1, yanchor: "top", xshift: xanchor === "left" ? 2 : -2, yshift: -12 * row, borderpad: 0 };
  return { ...place, text: escaped(text), showarrow: false, font: { color: colour, size: 10 } };
}

/** Draws again the charts that can be seen, as after a change of width. */
function redrawCharts(parent = document) {
  for (const figure of parent.querySelectorAll("figure[data-chart]")) figure.redraw();
}
