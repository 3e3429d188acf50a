// Step 2: look over a page of predictions, correct a few, and accept the rest.

import {baseName, button, count, el, fileName, fill, focusIsFree, kbd, message} from "shared/dom.js";
import {ALT, CTRL, isCommand} from "shared/keys.js";
import {picker} from "shared/picker.js";
import {answerOf, cellsOf} from "shared/table.js";
import {openViewer} from "shared/viewer.js";
import {percent, unavailable, waiting} from "./parts.js";
import {ask, oneAtATime} from "./server.js";

export function reviewScreen({labels, connection}) {
  const {imageOf} = connection;
  const [lists, toolbar, grid, chosen] = [el("nav.lists", {ariaLabel: "Lists"}), el("div.toolbar"), el("div.grid"), el("div.chosen")];
  const [footer, said] = [el("div.toolbar"), el("p.said", {role: "status"})];
  const current = () => view?.items[cursor]?.path;
  const answers = picker({labels, current, move, imageOf});
  const hint = el("p.hint", {}, "Arrows choose an image, and a number corrects it. ",
    kbd("Space"), " enlarges it. ", kbd(`${ALT}↓`), " opens the next list.");
  const board = el("div.review", {}, lists, el("div.sheet", {}, toolbar, grid, footer),
    el("div.panel", {}, chosen, answers.element, said, hint));
  const element = el("div.screen");
  let query = {list: null, surest: true, page: 0};
  let view; // the server's answer to the query
  let held = null; // the page's images. They stay in place, however the predictions move
  let [cursor, version] = [0, -1];

  const load = oneAtATime(async () => {
    if (labels.pending.length) return; // their arrival calls again
    const asked = query;
    version = connection.version;
    try {
      const answer = await ask("review", {...query, held});
      if (asked !== query) return;
      view = answer;
      query = {...query, list: view.list.id, page: view.page};
      if (!board.isConnected) fill(element, board);
      const fresh = !held;
      held = view.items.length ? view.items.map(({path}) => path) : null;
      fresh ? select(0, focusIsFree()) : render();
      if (fresh) lists.querySelector("[aria-current=true]").scrollIntoView({block: "nearest", inline: "nearest"});
    } catch (error) {
      view = held = null;
      fill(element, unavailable(error, load));
    }
  });

  function show(changes) {
    [query, held] = [{...query, ...changes}, null];
    grid.ariaBusy = true;
    answers.reset();
    load();
  }

  function select(index, takeFocus = true) {
    cursor = Math.max(0, Math.min(index, view.items.length - 1));
    render();
    answers.reset(takeFocus);
    grid.children[cursor]?.scrollIntoView({block: "nearest"});
  }

  function move(step) { select(cursor + step); }

  /** The images that accepting would label: those that the user has not answered for. */
  function undecided() {
    const [column] = Object.keys(view.list.accepts ?? {});
    const open = ({path}) => !cellsOf(labels.table, path)[column] && !cellsOf(labels.table, path).skipped;
    return column && held ? view.items.filter(open) : [];
  }

  function accept() {
    const edits = undecided().map(({path}) => [path, view.list.accepts]);
    if (edits.length) labels.edit(edits, `Accepted ${count(edits.length, "image")} as ${view.list.title}.`);
    if (view.list.accepts) show({});
  }

  function undo() {
    const path = labels.undo();
    held?.includes(path) ? select(held.indexOf(path)) : show({});
  }

  function nextList(step) {
    const index = view.lists.findIndex(({id}) => id === query.list) + step;
    show({list: view.lists.at(index % view.lists.length).id, page: 0});
  }

  const enlarge = () => current() && openViewer(current(), imageOf(current(), "full"));
  const skip = () => { labels.skip(current()); move(1); };

  function onKey(event) {
    if (!view) return false;
    if (answers.onKey(event, {arrows: false})) return true;
    if (answers.isTyping()) return false;
    const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns}[event.key];
    if (isCommand(event, "z")) undo();
    else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.repeat || accept();
    else if (event.altKey && ["ArrowUp", "ArrowDown"].includes(event.key)) nextList(Math.sign(step));
    else if (event.altKey || event.ctrlKey || event.metaKey) return false;
    else if (step) move(step);
    else if (event.key === "Enter") move(event.shiftKey ? -1 : 1);
    else if (event.key === "PageDown") show({page: view.page + 1});
    else if (event.key === "PageUp") show({page: Math.max(view.page - 1, 0)});
    else if (event.key === "Delete" && current()) labels.clear(current());
    else if (event.key === " ") enlarge();
    else return false;
    return true;
  }

  function tile({path, confidence, note}, index) {
    const answer = answerOf(labels.table, path) || (cellsOf(labels.table, path).skipped && "skipped");
    const badge = labels.isPending(path) ? "span.badge.pending" : "span.badge.done";
    const onclick = () => (index === cursor ? enlarge() : select(index));
    return el("button.tile", {tabIndex: -1, title: baseName(path), ariaCurrent: index === cursor, onclick},
      el("img", {src: imageOf(path, "small"), alt: path}),
      el("span.under", {},
        answer && el(badge, {}, answer),
        note && el("span.badge.doubt", {title: note}, note),
        confidence !== null && el("span.badge.confidence", {}, percent(confidence))));
  }

  function renderLists() {
    const entry = ({id, title, size}) => el("button", {name: id, ariaCurrent: id === view.list.id, onclick: () => show({list: id, page: 0})},
      el("span.name", {}, title), el("span.count", {}, size.toLocaleString("en")));
    fill(lists,
      el("h3", {}, "Predicted"), view.lists.filter(list => list.accepts).map(entry),
      el("h3", {}, "To check"), view.lists.filter(list => !list.accepts).map(entry));
  }

  function render() {
    if (version !== connection.version || !held && grid.ariaBusy === "true") load();
    if (!view) return;
    const {list, items, page, pages} = view;
    const order = (text, surest) => button(text, () => show({surest, page: 0}), {ariaPressed: query.surest === surest});
    grid.ariaBusy = !held && items.length > 0;
    renderLists();
    fill(toolbar, el("h2", {}, list.title), el("p.quiet", {}, list.about),
      list.accepts && el("div.choice", {}, order("Surest first", true), order("Least sure first", false)));
    fill(grid, items.length ? items.map(tile) : message("Nothing here", list.empty));
    fill(footer,
      list.accepts && button(`Accept ${undecided().length} as ${list.title}`, accept,
        {style: ".primary", name: "accept", key: `${CTRL}Enter`, disabled: !items.length}),
      button("Undo", undo, {disabled: !labels.canUndo}),
      el("div.pages", {},
        button("‹", () => show({page: page - 1}), {ariaLabel: "Previous page", disabled: page === 0}),
        `${page + 1} of ${pages.toLocaleString("en")}`,
        button("›", () => show({page: page + 1}), {ariaLabel: "Next page", disabled: page + 1 >= pages})));
    fill(chosen, current() && [
      el("img", {src: imageOf(current(), "large"), alt: current(), onclick: enlarge}),
      el("div.caption", {}, fileName(current()), button("Skip", skip, {title: "Leave it out of the lists, with no label"})),
    ]);
    answers.render();
    said.textContent = labels.lastStep;
  }

  function open() {
    fill(element, waiting("Predicting…"));
    view = null;
    show({});
  }

  return {element, open, render, onKey};
}
