// The page that `suggest` writes: the labelling screen, with drafts and a download for a server.

import {asCsv, needsGuard} from "shared/csv.js";
import {button, count, download, el, fill, message} from "shared/dom.js";
import {Drafts} from "shared/drafts.js";
import {CTRL, isCommand, onKeys} from "shared/keys.js";
import {labeller} from "shared/labeller.js";
import {Labels} from "shared/labels.js";
import {storageReady} from "shared/storage.js";
import {Store} from "shared/store.js";
import {answerOf, cellsOf} from "shared/table.js";

await storageReady();

const data = JSON.parse(document.getElementById("data").textContent);
const [images, within] = [new Map(data.images), new Map(data.within)];
const queue = [...images.keys()];
const tags = data.tags.map((name, index) => ({name, key: index < 9 ? String(index + 1) : ""}));
const classes = (tags.length ? tags : data.classes).map(each => ({...each, count: 0, earlier: !tags.length}));
const drafts = new Drafts(data.id, {rowOf: () => ({}), tags: data.tags, classes, actions: []});
const store = new Store(drafts);
const labels = new Labels(store);
const screen = labeller({labels, queue, imageOf: (path, size) => (size === "within" ? within : images).get(path), ending});
const status = el("span", {id: "status", role: "status"});
const notices = el("div.notices", {role: "status"});
const csv = () => asCsv(labels.table, queue, data);
const opened = csv();
let downloaded = "";

function tally() {
  const labelled = queue.filter(path => answerOf(labels.table, path)).length;
  const skipped = queue.filter(path => cellsOf(labels.table, path).skipped).length;
  return `${labelled} of ${queue.length} labelled${skipped ? `, ${skipped} skipped` : ""}`;
}

function ending() {
  const text = `Save the table, then put it in place of ${data.table}, or send it to whoever gave you this page.`;
  return message("That was the last image", text, button("Save the table", save, {style: ".primary"}));
}

function save() {
  store.update();
  downloaded = csv();
  download(new Blob([downloaded], {type: "text/csv"}), data.table);
  render();
}

// A page cannot learn where a download went, or whether it was cancelled.
function downloadNotice() {
  if (downloaded !== csv()) return el("p.notice", {}, "The labels have changed since the last download. Save again.");
  const guarded = [...queue, ...labels.classes.map(({name}) => name)].filter(name => needsGuard(name, data.formula));
  return el("p.notice", {},
    `The browser was asked to download the table (${tally()}). Check your downloads: it may be called `,
    `${data.table} or ${data.table.replace(/\.csv$/i, " (1)$&")}, or be missing if you cancelled. Use the newest.`,
    screen.isTyping() && " What you are typing is not in it: press Enter, and save again.",
    guarded.length > 0 && ` ${count(guarded.length, "name")}, such as ${guarded[0]}, got an apostrophe in front, ` +
      "so that a spreadsheet does not run it as a formula. It is taken off when the table is read.");
}

function draftNotice() {
  if (!drafts.works) {
    return el("p.notice.warning", {},
      "This browser cannot keep drafts of this page. Use one tab, and save the table before you close it.");
  }
  return !drafts.found && !labels.steps && el("p.notice", {},
    "This browser has no draft of this page, so it starts empty. If you labelled it before, keep the table that you saved then.");
}

function render() {
  status.textContent = tally();
  fill(notices, draftNotice(), downloaded && downloadNotice());
  screen.render();
}

document.body.append(
  el("header", {}, el("h1", {}, "Label these images"), status,
    button("Save the table", save, {id: "save", style: ".primary", key: `${CTRL}S`})),
  notices,
  el("main", {}, screen.element));
store.listen(render);
onKeys(event => {
  if (!isCommand(event, "s")) return screen.onKey(event);
  save();
  return true;
});
for (const event of ["storage", "focus"]) addEventListener(event, () => store.update());
addEventListener("beforeunload", event => {
  if (csv() !== opened && (csv() !== downloaded || !drafts.works)) event.preventDefault();
});
render();
screen.open();
