// The charts of one point, and the controls that they share.

const MOST_HARMONICS = 20;

class Analysis {
  constructor(parent, data) {
    parent.replaceChildren(document.getElementById("analysis").content.cloneNode(true));
    this.parent = parent;
    this.view = new View(data);
    this.fields = Object.fromEntries([...parent.querySelectorAll("[name]")].map((field) => [field.name, field]));
    this.spectrumCharts = [];
    this.addTrends();
    if (data.visits.length) this.addSpectra();
    else for (const part of parent.querySelectorAll(".of-spectra")) part.remove();
    this.listen("scale", (field) => (this.view.isLog = field.value === "log"));
    this.draw();
  }

  part(name) {
    return this.parent.querySelector(`.${name}`);
  }

  listen(name, change) {
    this.fields[name].onchange = () => {
      this.notice = "";
      change(this.fields[name]);
      this.draw();
    };
  }

  addTrends() {
    const { view } = this;
    for (const curve of view.data.trend?.curves ?? []) {
      const describe = (zoom) => describeTrend(view, curve, zoom);
      new Chart(this.part("trends"), "trend", describe, (point) => this.chooseTime(point.customdata));
    }
  }

  addSpectra() {
    const { view, fields } = this;
    const { visits, axes, rates, kind: firstKind } = view.data;
    const parent = this.part("spectra");
    for (const kind of new Set([firstKind, ...Object.keys(SPECTRA)])) {
      const describe = (zoom, pixels) => describeSpectrum(view, kind, zoom, pixels);
      const onClick = (point, chart) => this.setCursor(clickedHertz(view, kind, point, chart), kind);
      this.spectrumCharts.push(new Chart(parent, kind, describe, onClick));
    }
    if (visits.length > 1) {
      const describe = (zoom, pixels) => describeWaterfall(view, zoom, pixels);
      this.waterfall = new Chart(this.part("waterfall"), "waterfall", describe, (point) => this.chooseTime(point.data.meta[2]));
      this.waterfall.figure.querySelector("h4").after(fields.waterfall);
      this.spectrumCharts.push(this.waterfall);
    } else {
      for (const part of this.parent.querySelectorAll(".of-visits")) part.remove();
    }

    const names = visits.map(({ label }, i) => (i === view.data.baseline ? `${label} (baseline)` : label));
    fields.visit.append(...names.map((name, i) => new Option(name, i)).reverse());
    fields.compared.append(...names.map((name, i) => new Option(name, i)).reverse());
    fields.axis.append(...axes.map((name, i) => new Option(name, i)));
    fields.axis.parentElement.hidden = axes.length < 2;
    this.part("rates").append(...rates.map((rate) => this.rateSwitch(rate)));
    this.part("rates").hidden = !rates.length;
    this.listenToSpectra();
  }

  listenToSpectra() {
    const { view, fields } = this;
    this.listen("visit", (field) => view.chooseVisit(view.data.visits[field.value]));
    this.listen("compared", (field) => (view.compared = view.data.visits[field.value]));
    this.listen("axis", (field) => (view.axis = Number(field.value)));
    this.listen("waterfall", (field) => {
      view.waterfallKind = field.value;
      this.waterfall.zoom = null;
    });
    this.listen("unit", (field) => {
      const before = view.hertzPerUnit(view.speeds());
      view.inOrders = field.value === "orders";
      const ratio = before / view.hertzPerUnit(view.speeds());
      for (const chart of this.spectrumCharts) chart.zoom &&= chart.zoom.map((end) => end * ratio);
    });
    for (const name of ["hertz", "harmonics", "spacing"]) {
      fields[name].onchange = () => this.setCursor(fields.hertz.valueAsNumber, view.cursor?.kind ?? view.data.kind);
    }
    fields.clear.onclick = () => this.setCursor(null);
  }

  rateSwitch(rate) {
    const box = element("input", { type: "checkbox", checked: rate.is_shown });
    box.onchange = () => {
      rate.is_shown = box.checked;
      this.draw();
    };
    rate.caption = element("span");
    return element("label", {}, box, lineSample(rate.colour, rate.dash), rate.caption);
  }

  /** Shows the spectra of a visit, or of the nearest that has any. */
  chooseTime(time) {
    if (!this.view.visit) return;
    this.view.chooseVisit(this.view.nearestVisit(time));
    const day = timeText(time).slice(0, 16).replace("T", " ");
    const isOwn = this.view.visit.time === time;
    this.notice = isOwn ? "" : `The visit of ${day} has no spectra here. These are of the nearest visit that has, ${this.view.visit.label}.`;
    this.draw();
  }

  setCursor(hertz, kind) {
    const { harmonics, spacing } = this.fields;
    const count = Math.max(1, Math.min(MOST_HARMONICS, Math.round(harmonics.valueAsNumber) || 1));
    this.view.cursor = hertz > 0 ? { hertz, kind, harmonics: count, spacing: Math.abs(spacing.valueAsNumber) || 0 } : null;
    this.draw();
  }

  draw() {
    if (this.view.visit) this.showChoices();
    redrawCharts(this.parent);
  }

  showChoices() {
    const { view, fields } = this;
    const { visits, rates } = view.data;
    const { cursor } = view;
    fields.visit.value = visits.indexOf(view.visit);
    fields.compared.value = visits.indexOf(view.compared);
    fields.axis.value = view.axis;
    fields.waterfall.value = view.waterfallKind;
    fields.unit.disabled = !view.speeds().shaftHertz;
    fields.hertz.value = cursor ? Number(cursor.hertz.toPrecision(5)) : "";
    if (cursor) {
      fields.harmonics.value = cursor.harmonics;
      fields.spacing.value = Number(cursor.spacing.toPrecision(4)) || "";
    }
    for (const rate of rates) {
      const ratio = rate.is_fixed ? 1 : view.speedRatio(view.speeds());
      const ends = new Set([Math.min(...rate.ranges.flat()), Math.max(...rate.ranges.flat())]);
      rate.caption.textContent = `${rate.title} ${[...ends].map((hertz) => rounded(ratio * hertz, 4)).join("–")} Hz`;
    }
    const readout = this.part("readout");
    readout.replaceChildren(cursor ? cursorTable(view) : "");
    if (cursor) this.parent.querySelector(`[data-chart=${cursor.kind}]`).after(readout);
    this.part("notice").textContent = this.notice || this.whyNotCompared();
  }

  whyNotCompared() {
    const { view } = this;
    const { kind } = view.data;
    if (!view.compared || view.compared === view.visit || !view.spectrum(kind) || view.comparedSpectrum(kind)) return "";
    return `${view.compared.label} cannot be compared: it lacks this axis or a speed, or has another unit.`;
  }
}
