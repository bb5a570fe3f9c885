// The parts that the live page and reports share. Users' text only ever becomes a text node.

const byId = (id) => document.getElementById(id);

/** Replace a node's children. Those that are null or false are left out. */
function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

// What is on show is in the address, so that a link can be shared.

const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const linkTo = (target) => `#${new URLSearchParams(target)}`;

function followRoute(show) {
  const follow = () => {
    const { incident, device } = route();
    document.body.classList.toggle("chosen", Boolean(incident || device));
    show();
  };
  addEventListener("hashchange", () => {
    follow();
    if (byId("detail").getBoundingClientRect().top < 0) byId("detail").scrollIntoView();
  });
  byId("search").addEventListener("input", () => document.body.classList.remove("chosen"));
  follow();
}

// Words and numbers

let clock;

function useTimeZone(timeZone) {
  clock = new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "medium" });
}

/** 2027-01-01 03:10:00, in the configured time zone. */
const moment = (time) => clock.format(new Date(time));

function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(3);
  return value.toLocaleString("en", size >= 1000 ? { maximumFractionDigits: 1 } : { maximumSignificantDigits: size >= 10 ? 5 : 4 });
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const spoken = (word) => word.replaceAll("_", " ");
const nameOf = ({ device, metric }) => (metric == null ? device : `${device} · ${metric}`);

/** A long name wraps between its parts. */
const breakable = (name) => name.split(/(?<=[_./,])/).flatMap((part) => [part, el("wbr", {})]);

function duration(from, to) {
  const seconds = (new Date(to) - new Date(from)) / 1000;
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

/** The series to chart for an incident: its own, or the one most to blame. */
function seriesOf({ device, metric, contributors }) {
  return { device, metric: metric ?? contributors?.[0]?.metric ?? null };
}

// Lists

const badge = (text, tone = text) => el("span", { class: `badge ${tone}` }, text);

function marks({ silenced_until, verdict }) {
  const said = { acknowledge: "acknowledged", false_alarm: "false alarm" }[verdict];
  return [silenced_until && badge("silenced"), said && badge(said, "")];
}

function list(title, rows, total, empty) {
  return el(
    "section",
    { "aria-label": title },
    el("h2", {}, title, el("span", { class: "faint" }, ` ${total.toLocaleString("en")}`)),
    rows.length ? rows : el("p", { class: "faint" }, empty),
    total > rows.length && el("p", { class: "faint" }, `${number(total - rows.length)} more. Search to narrow.`),
  );
}

function row(target, tone, ...children) {
  const href = linkTo(target);
  return el("a", { class: `row ${tone}`, href, "aria-current": href === location.hash }, ...children);
}

function incidentRow(incident) {
  const lasted = incident.ended ? ` for ${duration(incident.since, incident.ended)}` : "";
  return row(
    { incident: incident.incident },
    `${incident.severity} ${incident.status}`,
    el("strong", {}, breakable(nameOf(incident))),
    el("span", { class: "end" }, marks(incident), badge(incident.severity)),
    el("span", { class: "faint" }, `${spoken(incident.kind)}, ${moment(incident.since).slice(0, 16)}${lasted}`),
    el("span", { class: "end faint" }, incident.score == null ? "" : `score ${incident.score.toFixed(1)}`),
  );
}

function seriesRow({ device, metric }, ...end) {
  return row({ device, metric }, "", el("span", {}, breakable(nameOf({ device, metric }))), el("span", { class: "end faint" }, end));
}

// One series

function table(title, columns, rows) {
  const numeric = columns.map((_, column) => rows.every((cells) => typeof (cells[column] ?? 0) === "number"));
  const shown = (value, column) => {
    if (value != null && typeof value !== "number") return value;
    return columns[column] === "Score" ? (value?.toFixed(2) ?? "–") : number(value);
  };
  const cell = (tag) => (value, column) => el(tag, { class: numeric[column] ? "number" : "" }, shown(value, column));
  const head = el("thead", {}, el("tr", {}, columns.map(cell("th"))));
  const body = el("tbody", {}, rows.map((cells) => el("tr", {}, cells.map(cell("td")))));
  return el("section", { class: "table", "aria-label": title }, el("h2", {}, title), el("div", {}, el("table", {}, head, body)));
}

function seriesHeading(series) {
  return el(
    "div",
    { class: "heading" },
    el("a", { class: "back", href: "#" }, "‹ Back"),
    el("h1", {}, nameOf(series)),
    Object.entries(series.labels ?? {}).map(([name, value]) => badge(`${name}=${value}`, "label")),
  );
}

function incidentCard(incident) {
  const { since, ended, reason, device } = incident;
  const outcome = ended ? `closed after ${duration(since, ended)}: ${spoken(reason ?? "")}` : "still open";
  const scores = Object.entries(incident.scorers)
    .sort(([, one], [, other]) => other - one)
    .map(([name, score]) => `${name} ${score?.toFixed(1) ?? "–"}`);
  const blamed = (incident.contributors ?? []).flatMap(({ metric, share }) => [
    " ",
    el("a", { href: linkTo({ device, metric }) }, `${metric} ${Math.round(share * 100)}%`),
  ]);
  return el(
    "section",
    { class: `card ${incident.severity}`, "aria-label": "Incident" },
    el("p", {}, badge(incident.severity), marks(incident), el("strong", {}, incident.summary)),
    el("p", { class: "faint" }, `${spoken(incident.kind)} since ${moment(since)}, ${outcome}`),
    scores.length > 0 && el("p", { class: "faint" }, `Scores, anomalous above 1: ${scores.join(", ")}`),
    blamed.length > 0 && el("p", { class: "faint" }, "Most to blame:", blamed),
  );
}

function incidentTable(incidents) {
  if (!incidents.length) return null;
  const newest = incidents.toSorted((one, other) => new Date(other.since) - new Date(one.since));
  const rows = newest.map((each) => [
    el("a", { href: linkTo({ incident: each.incident }) }, moment(each.since)),
    each.ended ? duration(each.since, each.ended) : "open",
    spoken(each.kind),
    badge(each.severity),
    each.value,
    each.lower,
    each.upper,
    each.score,
  ]);
  return table("Its incidents", ["Since", "Lasted", "Kind", "Severity", "Value", "Lower", "Upper", "Score"], rows);
}
