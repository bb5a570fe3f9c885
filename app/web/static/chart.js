// One series: readings, band, incidents and forecast above, scores below.
// Plotly reads markup in its text, so no name of a device, metric or label is given to it.

const SCORER_COLOURS = ["#0e9f8e", "#c98a00", "#d6589f", "#5aa7e0", "#7a9a2e", "#a0724d", "#8a8fa0", "#e8703a"];

const ZOOM_HINT = "drag to zoom, double-click for all.";

// An incident is shown with this many readings before and after it.
const CONTEXT_READINGS = 250;

// Every zone's offset changes on a quarter of an hour, so one look-up serves that long.
const QUARTER_HOUR = 900_000;
const offsets = new Map();

/** Plotly knows no time zones: it is given the local clock's time as if that were UTC. */
function local(time) {
  const at = new Date(time).getTime();
  const quarter = Math.floor(at / QUARTER_HOUR) * QUARTER_HOUR;
  if (!offsets.has(quarter)) offsets.set(quarter, Date.parse(`${moment(quarter).replace(" ", "T")}Z`) - quarter);
  return new Date(at + offsets.get(quarter)).toISOString().slice(0, -1);
}

function colour(name, opacity = 1) {
  return `rgba(${getComputedStyle(document.body).getPropertyValue(`--${name}`)}, ${opacity})`;
}

function line(name, x, y, color, more = {}) {
  return { name, x, y, mode: "lines", ...more, line: { color, width: 1.3, ...more.line } };
}

/** Plotly fills across gaps, so each unbroken stretch is an outline of its own. */
function band(name, x, lower, upper, fillcolor) {
  const outline = { x: [], y: [] };
  for (let start = 0, end = 0; start < x.length; start = ++end) {
    while (end < x.length && lower[end] != null) end++;
    if (end === start) continue;
    for (let at = start; at < end; at++) outline.x.push(x[at]), outline.y.push(upper[at]);
    for (let at = end - 1; at >= start; at--) outline.x.push(x[at]), outline.y.push(lower[at]);
    outline.x.push(null), outline.y.push(null);
  }
  return { name, ...outline, mode: "none", fill: "toself", fillcolor, hoverinfo: "skip" };
}

function span(from, to, fillcolor, y0 = 0, y1 = 1) {
  const outline = { color: fillcolor, width: 2 };
  return { type: "rect", yref: "paper", x0: local(from), x1: local(to), y0, y1, fillcolor, line: outline, layer: "below" };
}

function forecastTraces({ points }) {
  const x = points.map((point) => local(point.time));
  const column = (name) => points.map((point) => point[name]);
  return [
    { ...band("interval", x, column("lower"), column("upper"), colour("forecast", 0.18)), showlegend: false },
    line("forecast", x, column("value"), colour("forecast"), { line: { dash: "dot", width: 2 } }),
  ];
}

function scoreTraces(x, { score, scorers = {} }) {
  const below = { yaxis: "y2", legend: "legend2", hovertemplate: "%{y:.2f}" };
  const each = Object.entries(scorers)
    .map(([name, y], at) => line(name, x, y, SCORER_COLOURS[at % SCORER_COLOURS.length], { ...below, line: { width: 1 } }))
    .filter(({ y }) => y.some((value) => value != null));
  return each.length ? each : [line("score", x, score, colour("faint"), { ...below, showlegend: false })];
}

/** The times to show: those around an incident, or that lead to a forecast. Null for everything. */
function viewOf(time, focus, forecast) {
  if (!focus) {
    const before = forecast && time.at(-Math.max(CONTEXT_READINGS, 4 * forecast.points.length));
    return before ? [local(before), local(forecast.points.at(-1).time)] : null;
  }
  const position = (when) => time.findLastIndex((each) => each <= Date.parse(when));
  const first = position(focus.since) - CONTEXT_READINGS;
  const last = focus.ended ? position(focus.ended) + CONTEXT_READINGS : time.length;
  if (last < CONTEXT_READINGS || (first <= 0 && last >= time.length)) return null;
  const end = time[last] ?? Math.max(time.at(-1), Date.parse(forecast?.points.at(-1)?.time ?? focus.time));
  return [local(time[Math.max(first, 0)]), local(end)];
}

/** The range of what is drawn between two times, with a margin. Plotly's own covers all times. */
function rangeOf(traces, [from, to]) {
  let [low, high] = [Infinity, -Infinity];
  for (const { x, y } of traces) {
    y.forEach((value, at) => {
      if (value != null && x[at] >= from && x[at] <= to) [low, high] = [Math.min(low, value), Math.max(high, value)];
    });
  }
  return high > low ? [low - (high - low) * 0.06, high + (high - low) * 0.06] : undefined;
}

function drawChart(node, { device, metric, history, incidents, forecast, labelled = [], focus, whole }) {
  const x = history.time.map(local);
  const scored = history.score.some((score) => score != null);
  const flagged = incidents.filter((each) => each.metric != null && each.value != null);
  const above = [
    scored && band("expected range", x, history.lower, history.upper, colour("accent", 0.16)),
    line("reading", x, history.value, colour("accent"), x.length < 60 ? { mode: "lines+markers" } : {}),
    ...(forecast ? forecastTraces(forecast) : []),
    {
      name: "incident",
      x: flagged.map((each) => local(each.time)),
      y: flagged.map((each) => each.value),
      mode: "markers",
      marker: { size: 8, color: flagged.map((each) => colour(each.severity)) },
      hoverinfo: "skip",
    },
    labelled.length > 0 && line("labelled fault", [x[0]], [null], colour("normal", 0.8), { line: { width: 8 } }),
  ].filter(Boolean);

  const lastTime = (each) => Math.max(history.time.at(-1) ?? 0, Date.parse(each.time));
  const shown = incidents.filter((each) => !each.ended || Date.parse(each.ended) >= history.time[0]);
  const shapes = [
    ...shown.map((each) => span(each.since, each.ended ?? lastTime(each), colour(each.severity, 0.14))),
    ...labelled.map(([from, to]) => span(from, to, colour("normal", 0.8), 0.98, 1)),
  ];
  const threshold = { color: colour("critical", 0.7), width: 1, dash: "dash" };
  if (scored) shapes.push({ type: "line", xref: "paper", yref: "y2", x0: 0, x1: 1, y0: 1, y1: 1, line: threshold });

  const axis = { gridcolor: colour("rule"), zeroline: false, automargin: true, ticklabelstandoff: 4 };
  const view = whole ? null : viewOf(history.time, focus, forecast);
  const layout = {
    height: scored ? 440 : 360,
    margin: { l: 36, r: 8, t: 8, b: 24 },
    font: { family: getComputedStyle(node).fontFamily, size: 12, color: colour("faint") },
    paper_bgcolor: colour("paper"),
    plot_bgcolor: colour("paper"),
    hovermode: "x unified",
    hoversubplots: "axis",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    legend2: { orientation: "h", x: 0, y: -0.13, yanchor: "top" },
    xaxis: { ...axis, type: "date", anchor: scored ? "y2" : "y", ...(view && { range: view }) },
    yaxis: { ...axis, domain: [scored ? 0.26 : 0, 1], ...(view && { range: rangeOf(above, view) }) },
    // Scores run into the hundreds, and what matters is how near they come to 1.
    yaxis2: { ...axis, domain: [0, 0.2], range: [0, 3], fixedrange: true, dtick: 1, title: { text: "score" } },
    shapes,
    uirevision: JSON.stringify([device, metric, focus?.incident, whole]), // a zoom outlasts new readings
  };
  const traces = [...above, ...(scored ? scoreTraces(x, history) : [])];
  return Plotly.react(node, traces, layout, { responsive: true, displayModeBar: false, doubleClick: "autosize" });
}
