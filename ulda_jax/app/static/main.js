// The app's frame: its steps, whether the labels are saved, and how far the embedding has got.

import {count, el, fill, message} from "shared/dom.js";
import {onKeys} from "shared/keys.js";
import {Labels} from "shared/labels.js";
import {storageReady} from "shared/storage.js";
import {Store} from "shared/store.js";
import {auditScreen} from "./audit.js";
import {labelScreen} from "./label.js";
import {mapScreen} from "./map.js";
import {noticeBoard} from "./notices.js";
import {number, waiting} from "./parts.js";
import {reviewScreen} from "./review.js";
import {Connection} from "./server.js";
import {Outbox} from "./outbox.js";
import {takeAwayScreen} from "./takeaway.js";

const STEPS = {
  label: ["Label", labelScreen],
  review: ["Review", reviewScreen],
  map: ["Map", mapScreen],
  audit: ["Audit", auditScreen],
  take: ["Take away", takeAwayScreen],
};
const POLL_MS = {loading: 150, failed: 1000, ready: 1000};

const connection = new Connection();
const store = new Store(connection);
const app = {connection, store, outbox: new Outbox(), labels: new Labels(store), answers: new Labels(store, {audit: true})};
const notices = noticeBoard(app);
const title = el("h1");
const links = Object.entries(STEPS).map(([step, [text]]) => el("a", {href: `#${step}`}, text));
const status = el("span", {id: "status", role: "status"});
const embedding = el("p.embedding");
const main = el("main", {tabIndex: -1});
const screens = {};
let [screen, shownTable, shownLosses] = [];

function tally() {
  const {labelled, accepted, audited, disputed} = connection.table.tally;
  if (!(labelled || accepted || audited || disputed)) return "Labels will be";
  const others = Object.entries({accepted, audited, disputed}).filter(([, size]) => size).map(([kind, size]) => `${number(size)} ${kind}`);
  return [count(labelled, "label"), ...others].join(", ");
}

function renderStatus() {
  const unsaved = store.pending.length;
  status.className = store.failure ? "failed" : unsaved ? "" : "saved";
  if (store.failure) status.textContent = `${count(unsaved, "change")} not saved`;
  else status.textContent = unsaved ? "Saving…" : `${tally()} saved in ${connection.state.tableName}`;
}

function renderEmbedding() {
  const {embedded, images, task, done, total} = connection.state;
  fill(embedding, done < total ? [
    el("progress", {max: total, value: done, ariaLabel: task}), `${task}: ${number(done)} of ${number(total)}.`,
  ] : connection.state.tuning ? [
    el("progress", {ariaLabel: "Tuning"}), "Tuning the model to your images. You can label meanwhile.",
  ] : connection.isEmbedding && [
    el("progress", {max: images, value: embedded, ariaLabel: "Images read"}),
    `Read ${number(embedded)} of ${count(images, "image")}, in a random order. Suggestions and predictions are of those.`,
  ]);
}

/** The address is #step, or #step/argument. */
function route() {
  if (connection.state.phase !== "ready") return;
  const [name, argument] = location.hash.slice(1).split("/");
  const step = Object.hasOwn(STEPS, name) ? name : "label";
  app.labels.checks = false;
  screen = screens[step] ??= STEPS[step][1](app);
  for (const link of links) link.ariaCurrent = link.hash === `#${step}` ? "page" : null;
  fill(main, screen.element);
  screen.open(argument && decodeURIComponent(argument));
}

function renderStart() {
  const {phase, task, done, total, problem} = connection.state;
  if (phase === "failed" || connection.failure) {
    const text = problem ? `${problem} Put that right, then run the command again.` : connection.failure;
    return fill(main, message("The app could not start", text));
  }
  const counted = done < total;
  const text = counted ? `${number(done)} of ${count(total, "image")}.` : "Labelling starts here by itself.";
  fill(main, waiting(total && !counted ? "Preparing…" : `${task}…`, counted ? {max: total, value: done} : {}, text));
}

async function dropLostImages() {
  const lost = await connection.lostPaths(screens.label?.queue ?? []).catch(() => null);
  if (!lost) return void (shownLosses = -1); // the next poll tries again
  for (const each of Object.values(screens)) each.onLost?.(lost);
  screen.render();
}

async function follow() {
  const [before, failed] = [connection.state, connection.failure];
  await connection.poll();
  setTimeout(follow, POLL_MS[connection.state.phase]);
  const {phase, folder, images, losses, hasRegions} = connection.state;
  document.title = title.textContent = folder ?? "Labelling";
  if (phase !== "ready") return renderStart();
  title.append(el("span.quiet", {}, ` ${count(images, hasRegions ? "region" : "image")}`));
  if (shownTable !== (shownTable = connection.table)) store.update();
  if (!screen) {
    app.outbox.start(store, connection.state.name);
    route();
  }
  if (failed && !connection.failure) screen.retry?.();
  if (losses !== (shownLosses ?? losses)) dropLostImages();
  shownLosses = losses;
  if (["embedded", "images", "tuning"].some(key => before[key] !== connection.state[key])) screen.onEmbedded?.();
  renderEmbedding();
  notices.render();
}

document.body.append(el("header", {}, title, el("nav", {}, links), status), notices.element, main, embedding);
store.listen(() => {
  renderStatus();
  notices.render();
  screen?.render();
});
onKeys(event => screen?.onKey?.(event));
addEventListener("hashchange", () => {
  main.focus({preventScroll: true}); // off the step's link, which frees it for the new screen
  route();
});
addEventListener("beforeunload", event => store.pending.length && event.preventDefault());
storageReady().then(follow);
