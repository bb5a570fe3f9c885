// The chart: panels on one time axis, and what the user has zoomed to and points at.

const HEIGHTS = { alone: 280, stacked: 140, printed: 150, scores: 84 };
const PRINTED_WIDTH = 800;
const POINTER_HINT = "Drag across to zoom. Keys: ← → step through the readings, with Shift they slide, and + − zoom.";
const TOUCH_HINT = "Tap for a reading. Pinch or drag across to zoom, and slide with two fingers.";

const charts = new WeakMap();

/**
 * Draw or refresh the chart in a node. Tests read what was drawn from `node.drawn`. `data` has:
 * - `key`: any string. A zoom lasts for as long as it stays the same.
 * - `timezone`: that of the time axis.
 * - `series`: one for each panel, with `device`, `metric` and `history`; and optionally `transform` (`rate` or
 *   `total`), `forecast`, the rules' `lines`, and `labelled` spans.
 * - `series[].history`: the columns `time` in ms, `value`, `lower`, `upper` and `score`. Optionally `scorers`, by
 *   name, and for thinned readings `weight`, the number of readings since the point before.
 * - `incidents`, `focus`: incidents as the API gives them, and the chosen one.
 * - `deviceScores`: for a `joint` incident, `time` and `score` by device scorer.
 * - `whole`, `printed`: open on all times; use the size and colours for paper.
 */
function drawChart(node, data) {
  if (!charts.get(node)?.surface.parentNode) charts.set(node, new Chart(node));
  charts.get(node).show(data);
}

function onEveryChart(action) {
  for (const node of document.querySelectorAll(".chart")) if (charts.has(node)) action(charts.get(node));
}

addEventListener("beforeprint", () => onEveryChart((chart) => chart.setPrinting(true)));
addEventListener("afterprint", () => onEveryChart((chart) => chart.setPrinting(false)));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => onEveryChart((chart) => chart.draw()));

class Chart {
  plots = [];
  zoom = null; // the view that the user chose
  pointed = null; // the time whose figures are read out

  // Only the plots are ever replaced. The rest stays, so a refresh takes neither the focus nor a gesture.
  constructor(node) {
    const button = (text, label, onclick) => Object.assign(make("button", "", text), { type: "button", ariaLabel: label, onclick });
    const buttons = make(
      "span",
      "chart-buttons",
      button("−", "Zoom out", () => this.zoomBy(1 / 2)),
      button("+", "Zoom in", () => this.zoomBy(2)),
      button("All", "Show all", () => this.showAll()),
      button("Reset", "Reset the zoom", () => this.reset()),
    );
    this.node = node;
    this.legend = make("div", "chart-legend");
    this.stack = make("div", "");
    this.rule = make("div", "chart-rule");
    this.selection = Object.assign(make("div", "chart-selection"), { hidden: true });
    this.readout = Object.assign(make("div", "chart-readout"), { ariaLive: "polite" });
    this.surface = Object.assign(make("div", "chart-surface", this.stack, this.rule, this.selection), { tabIndex: 0, role: "application" });
    node.classList.add("chart");
    node.replaceChildren(make("div", "chart-bar", this.legend, buttons), this.surface, this.readout);
    followPointers(this.surface, this);
    followKeys(this.surface, this);
    new ResizeObserver(() => this.width === this.wantedWidth() || requestAnimationFrame(() => this.draw())).observe(node);
  }

  show(data) {
    if (data.key !== this.data?.key) [this.zoom, this.pointed] = [null, null];
    [this.data, this.panels] = [data, makePanels(data)];
    this.whole = wholeView(this.panels);
    this.surface.ariaLabel = `Chart of ${this.panels.map((panel) => panel.title).join("; ")}`;
    this.setPrinting(this.printing);
  }

  /** Paper is white whatever the screen's colours are, and has a width of its own. */
  setPrinting(printing) {
    this.printing = printing;
    this.node.classList.toggle("chart-printed", Boolean(printing || this.data.printed));
    this.draw();
  }

  wantedWidth = () => (this.node.classList.contains("chart-printed") ? PRINTED_WIDTH : this.node.clientWidth);

  draw() {
    const { panels, data } = this;
    this.view = keptWithin(this.zoom ?? (data.whole ? this.whole : openingView(panels)), this.whole);
    const theme = themeOf(this.node);
    const usual = data.series.length > 1 ? HEIGHTS.stacked : data.printed ? HEIGHTS.printed : HEIGHTS.alone;
    const frames = panels.map((panel) => {
      const [range, height] = [valueRange(panel, this.view), panel.isScores ? HEIGHTS.scores : usual];
      return { range, height, ...ticksOf(panel, range, height), hasTimeAxis: panel === panels.at(-1) };
    });
    this.node.drawn = { view: this.view, panels: panels.map((panel, at) => ({ ...panel, ...frames[at] })) };
    this.width = this.wantedWidth();
    if (!this.width) return; // it is hidden, and is drawn once it has a size
    this.left = 14 + 7 * Math.max(3, ...frames.flatMap(({ labels }) => labels.map((label) => label.length)));
    const shared = { view: this.view, left: this.left, width: this.width, timezone: data.timezone };
    const [old, boxes] = [this.plots, panels.map((panel) => make("div", "", titleOf(panel, theme)))];
    this.plots = panels.map((panel, at) => drawPlot(boxes[at], panel, { ...frames[at], ...shared }, theme));
    this.stack.replaceChildren(...boxes);
    this.legend.replaceChildren(...legendOf(panels, theme));
    for (const plot of old) plot.destroy();
    this.pointAt(this.pointed);
  }

  zoomTo(view) {
    this.zoom = view && keptWithin(view, this.whole);
    this.draw();
  }

  /** Zoom about what is pointed at, or the chosen incident, or else the middle. */
  zoomBy(factor) {
    const [from, to] = this.view;
    const chosen = this.panels[0].dots.find((dot) => dot.chosen)?.time;
    const centre = [this.pointed, chosen, (from + to) / 2].find((time) => time != null && time >= from && time <= to);
    this.zoomTo([centre - (centre - from) / factor, centre + (to - centre) / factor]);
  }

  slideBy = (share) => this.zoomTo(this.view.map((time) => time + share * (this.view[1] - this.view[0])));
  showAll = () => this.zoomTo(this.whole);

  reset() {
    this.pointed = null;
    this.zoomTo(null);
  }

  /** Point at the next reading or the one before, and keep it in view. The first step is to the chosen incident. */
  step(direction) {
    const [panel] = this.panels;
    const start = this.pointed ?? panel.dots.find((dot) => dot.chosen)?.time ?? (this.view[0] + this.view[1]) / 2;
    const isAhead = (time, at) => (this.pointed == null || (time - start) * direction > 0) && (panel.lines.reading[at] ?? panel.lines.forecast?.[at]) != null;
    const times = panel.time.filter(isAhead);
    const time = (this.pointed == null ? times[positionOf(times, start)] : times.at(direction > 0 ? 0 : -1)) ?? start;
    const [from, to] = this.view;
    if (time < from || time > to) this.zoomTo([time - (to - from) / 2, time + (to - from) / 2]);
    this.pointAt(time);
  }

  pointAt(time) {
    this.pointed = time == null ? null : (this.panels[0].time[nearestRow(this.panels[0], time)] ?? null);
    this.rule.hidden = this.pointed == null || this.pointed < this.view[0] || this.pointed > this.view[1];
    if (!this.rule.hidden) this.rule.style.left = `${this.pixelAt(this.pointed)}px`;
    const hint = matchMedia("(pointer: coarse)").matches ? TOUCH_HINT : POINTER_HINT;
    const words = make("div", "", ...(this.pointed == null ? [hint] : readoutOf(this.panels, this.pointed, this.data.timezone)));
    if (!words.isEqualNode(this.readout.firstChild)) this.readout.replaceChildren(words); // or it is read aloud again
  }

  /** Shade the times that are being dragged out. */
  select(times) {
    this.selection.hidden = !times;
    if (!times) return;
    const [from, to] = extentOf(times).map(this.pixelAt);
    Object.assign(this.selection.style, { left: `${from}px`, width: `${to - from}px` });
  }

  plotWidth = () => this.width - this.left - RIGHT_PIXELS;
  pixelAt = (time) => this.left + (this.plotWidth() * (time - this.view[0])) / (this.view[1] - this.view[0]);
  shareAt = (clientX) => (clientX - this.surface.getBoundingClientRect().left - this.left) / this.plotWidth();
  timeAt = (clientX) => this.view[0] + Math.min(Math.max(this.shareAt(clientX), 0), 1) * (this.view[1] - this.view[0]);
}
