// The labelling screen: one image at a time, above a strip of its neighbours in the queue.

import {baseName, button, el, fileName, fill, focusIsFree, kbd} from "shared/dom.js";
import {CTRL, isCommand} from "shared/keys.js";
import {picker} from "shared/picker.js";
import {answerOf, cellsOf, isDone} from "shared/table.js";
import {openViewer} from "shared/viewer.js";

const STRIP_REACH = 40; // thumbnails on each side of the current one
const PRELOADED = 3;

/**
 * `queue` is a list of paths, which the caller may extend. `imageOf(path, size)` gives an address,
 * for the sizes small, large and full. `ending()` gives what to show past the last image, and
 * `advice()` a line for the panel.
 */
export function labeller({labels, queue, imageOf, ending, advice = () => "", onMove = () => {}}) {
  const stage = el("div.stage");
  const caption = el("div.caption");
  const strip = el("div.strip", {role: "group", ariaLabel: "Images"});
  const actions = el("div.actions");
  const said = el("p.said", {role: "status"});
  const advised = el("p.advice");
  const current = () => queue[position];
  const answers = picker({labels, current, move: moveOn, imageOf});
  let position = firstOpen();
  let shown; // the path on the stage
  let revisiting = false; // the image had an answer when the user came to it

  function firstOpen(from = 0) {
    const index = queue.findIndex((path, at) => at >= from && !isDone(labels.table, path));
    return index < 0 ? queue.length : index;
  }

  function go(index, takeFocus = true) {
    position = Math.max(0, Math.min(index, queue.length));
    revisiting = isDone(labels.table, current());
    render();
    answers.reset(takeFocus);
    stage.scrollIntoView({block: "nearest"});
    if (!current() && takeFocus) stage.querySelector("button, a")?.focus();
    onMove(position);
  }

  // Past the end, any image that was passed over comes round again.
  function move(step, takeFocus) { go(position + step < queue.length ? position + step : firstOpen(), takeFocus); }

  // After an answer. Images that were answered meanwhile, in another tab or step, are left out.
  function moveOn(step) { move(step < 0 || revisiting ? step : firstOpen(position + 1) - position); }

  function skip() {
    labels.skip(current());
    moveOn(1);
  }

  function undo() {
    const index = queue.indexOf(labels.undo());
    go(index < 0 ? position : index);
  }

  const enlarge = () => openViewer(current(), imageOf(current(), "full"));

  function actionFor(event) {
    if (isCommand(event, "z")) return undo;
    if (event.ctrlKey || event.metaKey || event.altKey) return null;
    if (event.key === "ArrowLeft" || (event.key === "Enter" && event.shiftKey)) return () => move(-1);
    if (!current()) return null;
    const onward = isDone(labels.table, current()) ? () => move(1) : skip;
    return {
      Enter: event.repeat ? () => {} : onward,
      ArrowRight: () => move(1),
      End: () => go(firstOpen()),
      Delete: () => labels.clear(current()),
      " ": enlarge,
    }[event.key];
  }

  function onKey(event) {
    if (answers.onKey(event)) return true;
    const action = !answers.isTyping() && actionFor(event);
    if (action) action();
    return Boolean(action);
  }

  function badge(path) {
    const answer = answerOf(labels.table, path);
    const state = labels.isPending(path) ? "pending" : answer ? "done" : "open";
    return el(`span.badge.${state}`, {}, answer || (cellsOf(labels.table, path).skipped && "skipped"));
  }

  function renderStage() {
    const path = current();
    if (!path) fill(stage, ending());
    else if (path !== shown) {
      if (!shown) queueMicrotask(() => answers.reset(focusIsFree())); // the field can take the focus again
      const onerror = () => path === shown && fill(stage, el("p.message", {}, "This file cannot be shown. You can skip it."));
      fill(stage, el("img", {fetchPriority: "high", src: imageOf(path, "large"), alt: path, onclick: enlarge, onerror}));
      for (const next of queue.slice(position + 1, position + 1 + PRELOADED)) new Image().src = imageOf(next, "large");
    }
    shown = path;
    fill(caption, path && [fileName(path), badge(path), button("Enlarge", enlarge, {key: "Space"})]);
  }

  function renderStrip() {
    const start = Math.max(0, position - STRIP_REACH);
    fill(strip, queue.slice(start, position + STRIP_REACH).map((path, offset) =>
      el("button.thumb", {tabIndex: -1, title: baseName(path), ariaCurrent: path === current(), onclick: () => go(start + offset)},
        el("img", {loading: "lazy", src: imageOf(path, "small"), alt: path}), badge(path))));
    const centre = strip.children[position - start] ?? strip.lastChild;
    if (centre) strip.scrollLeft = centre.offsetLeft - (strip.clientWidth - centre.offsetWidth) / 2;
  }

  function render() {
    renderStage();
    renderStrip();
    answers.render();
    const done = Boolean(current()) && isDone(labels.table, current());
    fill(actions,
      button("Back", () => move(-1), {key: "←", disabled: position === 0}),
      done ? button("Next", () => move(1), {key: "Enter"}) : button("Skip", skip, {key: "Enter", disabled: !current()}),
      button("Undo", undo, {key: `${CTRL}Z`, disabled: !labels.canUndo}),
      done && button("Clear", () => { labels.clear(current()); answers.reset(); }, {key: "Del"}));
    said.textContent = labels.lastStep;
    fill(advised, advice());
  }

  const hint = el("p.hint", {}, kbd("↑"), kbd("↓"), " choose from the list. ", kbd("→"), " passes an image for now.");
  const element = el("div.labeller", {},
    el("div.picture", {}, stage, caption), el("div.panel", {}, answers.element, actions, said, advised, hint), strip);
  return {
    element, render, onKey, commit: answers.commit,
    open: () => move(firstOpen(position) - position, focusIsFree()),
    position: () => position,
  };
}
