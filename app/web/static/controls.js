// Talking to the API, and the buttons that change things.

async function call(path, query = {}, options = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("the worker does not answer");
  });
  const content = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(content.error), { status: response.status });
  return content;
}

/** A link may bring the token after its #. It is kept for this tab only, and taken out of the address. */
function takeToken() {
  const { token, ...rest } = route();
  if (!token) return;
  sessionStorage.token = token;
  history.replaceState(null, "", linkTo(rest));
}

const LENGTHS = { "1h": "1 hour", "4h": "4 hours", "1d": "1 day", "7d": "1 week", "15m": "15 minutes" };

/** Ask for confirmation, and for the token if this tab has none, and then send the control. */
function confirmControl(verb, consequence, order) {
  const dialog = byId("dialog");
  const field = (label, input) => el("label", {}, label, input);
  const token = el("input", { type: "password", required: "", autocomplete: "off" });
  const tokenField = field("Token", token);
  const lengths = el("select", {}, Object.entries(LENGTHS).map(([value, text]) => el("option", { value }, text)));
  const comment = el("input", { maxlength: 1000 });
  const failure = el("p", { class: "notice", role: "alert", hidden: "" });
  const timed = order.action === "silence" && order.duration == null;
  token.value = sessionStorage.token ?? "";
  tokenField.hidden = Boolean(token.value);

  async function onsubmit(event) {
    event.preventDefault();
    const body = JSON.stringify({ ...order, comment: comment.value, ...(timed && { duration: lengths.value }) });
    try {
      await call("controls", {}, { method: "POST", body, headers: { Authorization: `Bearer ${token.value}` } });
      sessionStorage.token = token.value;
      dialog.close();
      dispatchEvent(new Event("controlled"));
    } catch (error) {
      fill(failure, error.status === 401 ? "That is not the token." : error.message).hidden = false;
      if (error.status === 401) tokenField.hidden = false;
    }
  }

  const buttons = el(
    "div",
    { class: "actions" },
    el("button", { class: "main" }, verb),
    el("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
  );
  const parts = [el("p", {}, consequence), timed && field("For", lengths), field("Comment", comment), tokenField];
  fill(dialog, el("form", { onsubmit }, el("h1", {}, verb), parts, failure, buttons)).showModal();
}

function controlButton(verb, consequence, order) {
  return el("button", { onclick: () => confirmControl(verb, consequence, order) }, verb);
}

function endSilenceButton({ device, metric }) {
  const order = { action: "silence", device, metric, duration: 0 };
  return controlButton("End silence", `Notifications about ${nameOf(order)} will be sent again.`, order);
}

function silenceButton({ device, metric }) {
  const order = { action: "silence", device, metric };
  return controlButton("Silence", `No notifications about ${nameOf(order)}. Incidents are still recorded.`, order);
}

function relearnButton({ device, metric }) {
  const order = { action: "relearn", device, metric };
  const lost = "Its incidents close, its false alarms are forgotten, and nothing fires until it has learnt again.";
  return controlButton("Relearn", `Forget all that was learnt about ${nameOf(order)}. ${lost}`, order);
}

function incidentButtons(about) {
  const { incident, verdict, ended } = about;
  const quieter = `It closes, and the like of it stops firing on ${nameOf(about)}. Anything clearly worse still fires.`;
  return [
    !verdict && !ended && controlButton("Acknowledge", "No more reminders about it.", { action: "acknowledge", incident }),
    verdict !== "false_alarm" && controlButton("False alarm", quieter, { action: "false_alarm", incident }),
  ];
}
