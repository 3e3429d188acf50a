// Look over a page of predictions, correct a few, and accept the rest.

import {button, count, el, fill, focusIsFree, isLoaded, kbd, message, singleClick} from "shared/dom.js";
import {ALT, CTRL, isCommand} from "shared/keys.js";
import {picker} from "shared/picker.js";
import {cellsOf, isAccepted, isDone, tagColumn} from "shared/table.js";
import {openViewer} from "shared/viewer.js";
import {detailPanel} from "./detail.js";
import {listMenu, listToolbar, searchBox} from "./lists.js";
import {Pages} from "./pages.js";
import {dropDown, inReview, number, unavailable, waiting} from "./parts.js";
import {oneAtATime} from "./server.js";
import {tileGrid} from "./tiles.js";

const LOOKING_MS = 700; // after a page is accepted, the next is on screen for this long before it can be
const FOLLOWING_MS = 5000; // between looks at the lists while images are read

export function reviewScreen({labels, connection}) {
  const {imageOf} = connection;
  const pages = new Pages();
  const current = () => pages.items[cursor]?.path;
  const menu = listMenu({connection, onOpen: list => show({list})});
  const grid = tileGrid({labels, imageOf, onClick: index => (index === cursor ? enlarge() : select(index)), onLoad: renderFooter});
  const detail = detailPanel({labels, connection, enlarge, move});
  const answers = picker({labels, current, isSeen: () => isLoaded(grid.image(cursor)), move, imageOf});
  const toolbar = listToolbar({imageOf, show});
  const bulkMenu = dropDown("Answer for the rest of the page", name => { bulk = name; renderFooter(); });
  const [footer, said] = [el("div.actions"), el("p.said", {role: "status"})];
  const hint = el("p.hint", {}, "Arrows choose an image, and a number corrects it. ",
    kbd("Space"), " enlarges it. ", kbd(`${ALT}↓`), " opens the next list.");
  const board = el("div.review", {}, menu.element, el("div.sheet", {}, toolbar.element, grid.element, footer),
    el("div.panel", {}, detail.element, answers.element, said, hint));
  const element = el("div.screen");
  let [cursor, stamp, loadedAt] = [0, "", 0];
  let bulk = ""; // the class or tag that the rest of the page gets, in place of the predictions
  let pausing = false;

  const load = oneAtATime(async () => {
    if (labels.saving) return; // their arrival calls again
    [stamp, loadedAt] = [connection.tableStamp, Date.now()];
    try {
      const turned = await pages.load(connection);
      if (!pages.view) return;
      if (!board.isConnected) fill(element, board);
      if (!turned) return render();
      // The address changes before the screen does, so only it tells whether the user has left.
      if (location.hash.startsWith("#review")) history.replaceState(null, "", `#${inReview(pages.view.list.id)}`);
      if (pausing) setTimeout(() => { pausing = false; renderFooter(); }, LOOKING_MS);
      grid.turn();
      select(0, focusIsFree());
      menu.reveal();
    } catch (error) {
      if (error.final || !pages.view) fill(element, unavailable(error, () => open(), connection.state.searchesText && searchBox(open)));
    }
  });

  /** `turn` changes the page. */
  function turnTo(turn) {
    turn();
    answers.reset(!document.activeElement.matches("select")); // whose arrows go on choosing
    render();
  }

  function show(query) {
    bulk = "";
    turnTo(() => pages.open(query));
  }

  function select(index, takeFocus = true) {
    cursor = Math.max(0, Math.min(index, pages.items.length - 1));
    render();
    answers.reset(takeFocus);
    grid.reveal(cursor);
  }

  function move(step) { select(cursor + step); }
  function returnTo(path) { select(pages.items.findIndex(item => item.path === path)); }
  function enlarge() { if (current()) openViewer(current(), imageOf(current(), "full")); }

  /** What the rest of the page would get: what each tile shows, or else the one class that is chosen. */
  function acceptances() {
    const {action} = pages.view.list;
    return pages.items.flatMap(({path, prediction, changed, checked}, index) => {
      const held = cellsOf(labels.table, path);
      const answer = bulk ? (labels.tagged ? {[bulk]: true} : bulk) : !changed && prediction?.answer;
      const open = labels.tagged ? Object.keys(answer || {}).some(tag => !held[tagColumn(tag)]) : !held.label;
      const wanted = action === "check" ? !checked && !labels.isPending(path) : open && !held.skipped;
      return answer && wanted && isLoaded(grid.image(index)) ? [[path, answer]] : [];
    });
  }

  const canAccept = () => !pages.turning && !pausing && grid.hasLoaded() && acceptances().length > 0;
  const acceptedAs = () => (bulk ? `as ${bulk}` : pages.view.list.predicts ? `as ${pages.view.list.title}` : "as predicted");

  function accept() {
    if (!canAccept() || grid.revealUnseen()) return;
    const [given, own] = [acceptances(), bulk || labels.checks];
    labels.do(own ? "label" : "accept", `${own ? "Labelled" : "Accepted"} ${count(given.length, "image")} ${acceptedAs()}.`, {answers: Object.fromEntries(given)});
    pausing = true;
    turnTo(() => pages.refill());
  }

  /** With no `paths`, all of them. */
  function takeBack(size, paths = []) {
    labels.do("take back", `Took back ${count(size, "accepted prediction")}.`, {answers: Object.fromEntries(paths.map(path => [path, null]))});
    turnTo(() => pages.refill());
  }

  function undo() {
    const path = labels.undo();
    pages.items.some(item => item.path === path) ? returnTo(path) : turnTo(() => pages.refill());
  }

  function onKey(event) {
    if (!board.isConnected) return false;
    if (!pages.turning && answers.onKey(event, {arrows: false})) return true;
    if (answers.isTyping()) return false;
    const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -grid.columns(), ArrowDown: grid.columns()}[event.key];
    if (isCommand(event, "z")) undo();
    else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.repeat || accept();
    else if (event.altKey && ["ArrowUp", "ArrowDown"].includes(event.key)) menu.step(Math.sign(step));
    else if (event.altKey || event.ctrlKey || event.metaKey) return false;
    else if (pages.turning) return event.key.length === 1;
    else if (event.key === "ArrowRight" && event.shiftKey) event.repeat || detail.skip();
    else if (step) move(step);
    else if (event.key === "Enter") move(event.shiftKey ? -1 : 1);
    else if (event.key === "PageDown") turnTo(() => pages.next());
    else if (event.key === "PageUp") turnTo(() => pages.previous());
    else if (event.key === "Delete") !event.repeat && isDone(labels.table, current()) && labels.clear(current());
    else if (event.key === " ") enlarge();
    else return false;
    return true;
  }

  function mainActions({list}) {
    if (list.id === "accepted") {
      const [here, all] = [pages.items.map(({path}) => path).filter(path => isAccepted(labels.table, path)), connection.table.tally.accepted];
      const take = (text, size, paths) => button(text, singleClick(() => takeBack(size, paths)), {disabled: !size || pages.turning});
      return [take(`Take back these ${here.length}`, here.length, here), all > here.length && take(`Take back all ${number(all)}`, all)];
    }
    const choices = [["", list.action === "label" ? "as…" : "as predicted"], ...labels.classes.map(({name}) => [name, `as ${name}`])];
    const size = acceptances().length;
    const text = labels.checks ? `These ${size} are right` : `${bulk || list.action === "label" ? "Label" : "Accept"} ${size}${list.predicts ? ` ${acceptedAs()}` : ""}`;
    return list.action ? [
      button(text, singleClick(accept), {style: ".primary", name: "accept", key: `${CTRL}Enter`, disabled: !canAccept()}),
      !list.predicts && !labels.checks && bulkMenu(choices, bulk),
    ] : [];
  }

  function renderFooter() {
    if (!pages.view) return;
    fill(footer, mainActions(pages.view), button("Undo", undo, {disabled: !labels.steps}),
      el("div.pages", {},
        button("‹", () => turnTo(() => pages.previous()), {ariaLabel: "Previous page", disabled: pages.number === 1}),
        `${pages.number} of ${number(pages.count)}`,
        button("›", () => turnTo(() => pages.next()), {ariaLabel: "Next page", disabled: pages.number >= pages.count})));
  }

  function render() {
    if (stamp !== connection.tableStamp || pages.turning) load();
    if (!pages.view) return;
    const {list, lists} = pages.view;
    menu.render(lists, list);
    labels.checks = list.action === "check";
    toolbar.render(list, pages.query);
    grid.render(pages.items, {cursor, busy: pages.turning, named: !list.predicts, empty: message("Nothing here", list.empty)});
    renderFooter();
    detail.render(pages.items[cursor], list);
    answers.render();
    said.textContent = labels.lastStep;
  }

  function open(list) {
    fill(element, waiting("Predicting…"));
    pages.view = null;
    show(list ? {list} : {});
  }

  function retry() {
    stamp = "";
    detail.retry();
    render();
  }

  const onEmbedded = () => (!connection.isEmbedding || Date.now() - loadedAt > FOLLOWING_MS) && load();
  return {element, open, render, onKey, onEmbedded, retry, onLost: lost => pages.items.some(({path}) => lost.has(path)) && pages.refill()};
}
