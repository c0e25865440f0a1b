// What the analyst has chosen to see of one point, and its spectra under that choice.

class View {
  /** `data` is what charts.py packed. */
  constructor(data) {
    this.data = data;
    this.axis = data.axis;
    this.visit = data.visits[data.latest];
    this.compared = data.visits[data.baseline];
    this.inOrders = false;
    this.isLog = false;
    this.waterfallKind = data.kind;
    this.cursor = null;
    if (data.cursor && this.visit) {
      const ratio = data.cursor.isFixed ? 1 : this.speedRatio(this.speeds());
      this.cursor = { ...data.cursor, hertz: ratio * data.cursor.hertz, spacing: ratio * data.cursor.spacing };
    }
  }

  /** Of the chosen axis, with what is known of its recording. Null where none was kept. */
  spectrum(kind, visit = this.visit) {
    const recording = visit?.axes[this.axis];
    if (!recording?.[kind]) return null;
    const { grid, ...lines } = recording[kind];
    return { ...lines, ...this.speeds(visit), frequencies: this.data.grids[grid], band: recording.band, label: visit.label };
  }

  speeds(visit = this.visit) {
    const rpm = visit.axes[this.axis]?.rpm ?? visit.axes.find(Boolean)?.rpm;
    return { shaftHertz: rpm ? rpm / 60 : null };
  }

  comparedSpectrum(kind) {
    if (!this.compared || this.compared === this.visit) return null;
    const other = this.spectrum(kind, this.compared);
    return this.areComparable(this.spectrum(kind), other) ? other : null;
  }

  /** Whether two spectra can share a chart's axes. */
  areComparable(own, other) {
    if (!own || !other || own.unit !== other.unit) return false;
    return !this.inOrders || Boolean(own.shaftHertz) === Boolean(other.shaftHertz);
  }

  /** With the axis, where there is a choice. */
  titled(title) {
    return this.data.axes.length > 1 ? `${title}, axis ${this.data.axes[this.axis]}` : title;
  }

  hertzPerUnit({ shaftHertz }) {
    return this.inOrders && shaftHertz ? shaftHertz : 1;
  }

  /** Of a recording's speed to the one at which `data.rates` are given. */
  speedRatio({ shaftHertz }) {
    return shaftHertz && this.data.rpm ? (60 * shaftHertz) / this.data.rpm : 1;
  }

  /** The cursor keeps its order, so that it stays on its line when the speed differs. */
  chooseVisit(visit) {
    if (this.cursor && !this.cursor.isFixed) {
      const ratio = this.speedRatio(this.speeds(visit)) / this.speedRatio(this.speeds());
      this.cursor.hertz *= ratio;
      this.cursor.spacing *= ratio;
    }
    this.visit = visit;
  }

  nearestVisit(time) {
    const distance = (visit) => Math.abs(visit.time - time);
    return this.data.visits.reduce((best, visit) => (distance(visit) < distance(best) ? visit : best));
  }
}
