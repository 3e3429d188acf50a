// The app's frame: its steps, whether the labels are saved, and what the user must be told.

import {button, count, el, fill, message} from "shared/dom.js";
import {onKeys} from "shared/keys.js";
import {Labels} from "shared/labels.js";
import {answerOf, inverse} from "shared/table.js";
import {auditScreen} from "./audit.js";
import {labelScreen} from "./label.js";
import {waiting} from "./parts.js";
import {reviewScreen} from "./review.js";
import {Connection} from "./server.js";
import {takeAwayScreen} from "./takeaway.js";

const STEPS = {
  label: ["Label", labelScreen],
  review: ["Review", reviewScreen],
  audit: ["Audit", auditScreen],
  take: ["Take away", takeAwayScreen],
};
const POLL_MS = {loading: 150, ready: 1000};

const connection = new Connection();
const labels = new Labels(connection.table, change => connection.change("change", change));
const title = el("h1");
const links = Object.entries(STEPS).map(([step, [text]]) => el("a", {href: `#${step}`}, text));
const status = el("span", {id: "status", role: "status"});
const notices = el("div.notices", {role: "alert"});
const main = el("main", {tabIndex: -1});
const screens = {};
const dismissed = new Set();
let screen;
let noticed = "";

function renderStatus() {
  const labelled = [...labels.table.rows.keys()].filter(path => answerOf(labels.table, path)).length;
  const unsaved = count(labels.pending.length, "change");
  status.className = labels.failure ? "failed" : labels.pending.length ? "" : "saved";
  if (labels.failure) status.textContent = `${unsaved} not saved`;
  else if (labels.pending.length) status.textContent = "Saving…";
  else status.textContent = `${labelled ? count(labelled, "label") : "Labels will be"} saved in ${connection.state.tableName}`;
}

function renderNotices() {
  const problem = connection.failure || connection.state.problem || labels.failure || labels.refusal;
  const news = connection.state.notices.filter(({id}) => !dismissed.has(id));
  const summary = JSON.stringify([problem, news.map(({id}) => id)]);
  if (summary === noticed) return; // or a screen reader would read them out at every poll
  noticed = summary;
  const dismiss = id => { dismissed.add(id); renderNotices(); };
  fill(notices,
    problem && el("p.notice.warning", {}, problem),
    news.map(({id, text, verb, change}) => el("p.notice", {}, el("span", {}, text),
      change && button(verb, () => { labels.send(inverse(change), ""); dismiss(id); }),
      button("OK", () => dismiss(id), {name: `dismiss ${id}`}))));
}

function route() {
  if (connection.state.phase !== "ready") return;
  const step = Object.hasOwn(STEPS, location.hash.slice(1)) ? location.hash.slice(1) : "label";
  screen = screens[step] ??= STEPS[step][1]({labels, connection});
  for (const link of links) link.ariaCurrent = link.hash === `#${step}` ? "page" : null;
  fill(main, screen.element);
  screen.open();
}

function renderStart() {
  const {phase, task, done, total, problem} = connection.state;
  if (phase === "failed" || connection.failure) {
    const text = problem ? `${problem} Put that right, then run the command again.` : connection.failure;
    return fill(main, message("The app could not start", text));
  }
  const counted = done < total;
  const text = counted ? `${done.toLocaleString("en")} of ${count(total, "image")}. The next start skips these.` : "Labelling starts here by itself.";
  fill(main, waiting(total && !counted ? "Preparing…" : `${task}…`, counted ? {max: total, value: done} : {}, text));
}

async function follow() {
  await connection.poll();
  const {phase, folder, images} = connection.state;
  document.title = title.textContent = folder ?? "Labelling";
  if (phase !== "ready") renderStart();
  else {
    title.append(el("span.quiet", {}, ` ${count(images, "image")}`));
    if (!labels.isAt(connection.table)) labels.receive(connection.table);
    if (!screen) route();
    renderNotices();
  }
  if (phase !== "failed") setTimeout(follow, POLL_MS[phase]);
}

document.body.append(el("header", {}, title, el("nav", {}, links), status), notices, main);
labels.listen(() => {
  renderStatus();
  renderNotices();
  screen?.render();
});
onKeys(event => screen?.onKey?.(event));
addEventListener("hashchange", () => {
  main.focus({preventScroll: true}); // off the step's link, which frees it for the new screen
  route();
});
addEventListener("beforeunload", event => labels.pending.length && event.preventDefault());
follow();
