// The detail pane: the chosen incident, series, device or situation, or else the fleet.

/** What the address names, with all that is said about it but its chart. */
const subjectFeed = new Feed(
  async () => {
    const wanted = route();
    if (wanted.situation) return { situation: await call(`situations/${encodeURIComponent(wanted.situation)}`) };
    if (!isChosen()) return null;
    const incident = wanted.incident && (await call(`incidents/${encodeURIComponent(wanted.incident)}`));
    const { device, metric = null } = incident || wanted;
    // A series' worker may be away. The incident and its controls are shown all the same.
    const view = metric == null ? null : await orNothing(call("series/state", { device, metric })).catch(() => undefined);
    const labels = (view ?? incident)?.labels;
    const { silences } = await call("silences", { device, metric, label: labelWords(labels) });
    return { incident, view, silences, name: { device, metric, labels } };
  },
  () => {
    if (subjectFeed.value?.name && !related.started) related.start();
    showDetail();
  },
);

const subjectList = (title, path, row, parameters) => {
  const wanted = () => (subjectFeed.value && parameters(subjectFeed.value)) || null;
  return new PagedList({ title, path, row, parameters: wanted, show: () => showDetail() });
};

const ownIncidents = subjectList("Its incidents", "incidents", incidentRow, ({ name }) => name && { device: name.device, metric: name.metric, status: "all" });
const ownSeries = subjectList(
  "Its series",
  "series",
  ({ device, metric, value, state }) => row({ device, metric }, "", breakable(metric), el("span", { class: "end faint" }, number(value), badge(state))),
  ({ name }) => name?.metric === null && { device: name.device },
);
const members = new PagedList({
  title: "Part of it",
  path: "incidents",
  row: incidentRow,
  parameters: () => (route().situation ? { situation: route().situation } : subjectFeed.value?.incident && { part_of: subjectFeed.value.incident.incident }),
  show: () => showDetail(),
});

/** The feeds that need to know the subject, and so start once it has loaded. */
const related = {
  started: false,
  feeds: () => [chartFeed, ownIncidents, ownSeries, members],
  start() {
    this.started = true;
    for (const feed of this.feeds()) feed.refresh();
  },
};

/** Nothing of the previous subject stays on show, so no control can act on it. */
function restartDetail() {
  related.started = false;
  for (const feed of [subjectFeed, overviewFeed, situationsFeed, ...related.feeds()]) feed.restart();
  showDetail();
}

function showDetail() {
  if (!site) return;
  const { value, error } = subjectFeed;
  const waiting = [[backLink(), el("p", { class: error ? "notice" : "faint" }, error ? sentence(error) : "Loading…")]];
  const [above, below] = !isChosen() ? fleetView() : !value ? waiting : value.situation ? situationView(value.situation) : subjectView(value);
  patch(byId("about"), above);
  patch(byId("figures"), below);
  if (!chartFeed.value?.chart) byId("chart").hidden = true;
}

function situationView(situation) {
  const { severity, status, summary, since, time, reason, verdict, devices, population, labels } = situation;
  const outcome = status === "closed" ? `closed after ${duration(since, time)}: ${spoken(reason ?? "")}` : "still open";
  const name = labelWords(labels).join(" ");
  const card = el(
    "section",
    { class: `card ${severity}`, "aria-label": "Situation" },
    el("p", {}, badge(severity), marks(situation), el("strong", {}, plain(summary))),
    el("p", { class: "faint" }, `${number(devices)} of ${counted(population, "device")} since ${moment(since)}, ${outcome}`),
    verdictLine(situation),
  );
  const acknowledge = !verdict && status !== "closed" && acknowledgeButton(situation.situation, `the situation at ${name}`);
  const actions = el("div", { class: "actions" }, acknowledge, silenceLabelsButton(labels));
  return [[seriesHeading({ device: name }), card, actions], el("div", { class: "part" }, members.view("None is on record."))];
}

function subjectView({ incident, view, silences, name }) {
  const { why = [], note } = chartFeed.value ?? {};
  const unscored = view === undefined ? "Its worker does not answer." : "Not being scored.";
  const links = [
    incident && name.metric != null && el("a", { href: linkTo({ device: name.device, metric: name.metric }) }, "The whole series"),
    (incident || name.metric != null) && el("a", { href: linkTo({ device: name.device }) }, "The device"),
  ];
  const failure = !statusFeed.error && (subjectFeed.error ?? chartFeed.error);
  const above = [
    seriesHeading(name),
    name.metric != null && el("p", { class: "faint" }, view ? `Now ${plain(view.words)}. Last reading ${ago(view.time)}.` : unscored),
    view?.rules.length > 0 && el("p", { class: "faint" }, `Rules: ${view.rules.join("; ")}.`),
    incident && incidentCard(incident, now()),
    el("div", { class: "actions" }, incident && incidentButtons(incident), seriesButtons(name), links),
    silences.length > 0 && el("section", { class: "part", "aria-label": "Its silences" }, el("h2", {}, "Its silences"), silences.map(silenceRow)),
    why.length > 0 && el("p", { class: "part" }, el("strong", {}, "Why it fired. "), why.join(" ").replaceAll("`", "")),
    incident && members.rows.length > 0 && el("p", {}, `It leads ${counted(members.value.total, "other incident")} of its device, listed below. A leader has the worst severity of them all, and closes last.`),
    failure && el("p", { class: "notice" }, sentence(failure)),
  ];
  const below = [
    note?.(),
    incident && members.rows.length > 0 && el("div", { class: "part" }, members.view()),
    incident && chartFeed.value && recordTable(chartFeed.value.records, members.rows.length > 0),
    view && el("div", { class: "tables" }, scorerTable(view), windowTable(view)),
    name.metric == null && el("div", { class: "part" }, ownSeries.view("None is being scored.")),
    el("div", { class: "part" }, ownIncidents.view("None.")),
  ];
  return [above, below];
}

/** A leader's news of its members, and an end that waited for theirs, have its own earlier figures. Those are left out. */
function recordTable(records, leads) {
  const repeats = (at) => leads && at > 0 && ["value", "lower", "upper", "score"].every((name) => records[at][name] === records[at - 1][name]);
  const rows = records.map(({ time, status, kind, value, lower, upper, score }, at) =>
    repeats(at) || (status === "closed" && repeats(at - 1)) ? [moment(time), status, "of its parts", null, null, null, null] : [moment(time), status, spoken(kind), ...figures(value, lower, upper), score],
  );
  return table("Its records", ["Time", "Status", "Kind", "Value", "Lower", "Upper", "Score"], rows);
}

function scorerTable(view) {
  const scorers = [["together", view], ...Object.entries(view.scorers)];
  const rows = scorers.map(([name, { expected, lower, upper, score }]) => [name, ...figures(expected, lower, upper), score]);
  const [value] = distinctNumbers([view.value, view.lower, view.upper]);
  return table(`The latest reading: ${value}${view.transform === "rate" ? "/s" : ""}`, ["Scorer", "Expected", "Lower", "Upper", "Score"], rows);
}

function windowTable({ windows, transform }) {
  const rows = Object.entries(windows).map(([name, each]) => [name, each.count, ...figures(each.mean, each.min, each.max), each.std]);
  return table(`Rolling statistics${transform === "rate" ? " of the total" : ""}`, ["Window", "Readings", "Mean", "Min", "Max", "Std"], rows);
}
