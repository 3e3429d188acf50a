// The labelling screen: one image at a time, above a strip of its neighbours in the queue.

import {baseName, button, el, fileName, fill, focusIsFree, isLoaded, kbd, message, singleClick} from "shared/dom.js";
import {CTRL, isCommand} from "shared/keys.js";
import {picker} from "shared/picker.js";
import {answerOf, cellsOf, isAccepted, isDone} from "shared/table.js";
import {openViewer} from "shared/viewer.js";

const STRIP_REACH = 40; // thumbnails on each side of the current one
const PRELOADED = 6;

/** An image's answer. An accepted prediction does not look like a label of the user's own. */
export function answerBadge(labels, path) {
  const answer = answerOf(labels.table, path);
  if (labels.table.rowOf(path).dispute) return el("span.badge.doubt", {}, "disputed");
  if (!answer) return cellsOf(labels.table, path).skipped && el("span.badge", {}, "skipped");
  const accepted = isAccepted(labels.table, path);
  const style = `${accepted ? "accepted" : "done"}${labels.isPending(path) ? ".pending" : ""}`;
  return el(`span.badge.${style}`, {title: `${accepted ? "Accepted prediction" : "Your label"}: ${answer}`}, answer);
}

/** A region outlined in its image, or null for a whole image. */
export function surroundings(path, imageOf, size = "within") {
  const src = imageOf(path, size);
  return src && el("div.within", {}, el("img", {src, alt: "Its place in the image", onclick: () => openViewer(path, imageOf(path, "within"))}));
}

/**
 * `queue` is a list of paths, which the caller may extend. `imageOf(path, size)` gives an address,
 * for the sizes small, large, full and within. `ending()` gives what to show past the last image,
 * `advice()` a line for the panel, and `tools(path)` more buttons for the caption.
 */
export function labeller({labels, queue, imageOf, ending, advice = () => "", tools = () => null, onMove = () => {}}) {
  const stage = el("div.stage");
  const caption = el("div.caption");
  const strip = el("div.strip", {role: "group", ariaLabel: "Images"});
  const actions = el("div.actions");
  const said = el("p.said", {role: "status"});
  const advised = el("p.advice");
  const current = () => queue[position];
  const isSeen = () => isLoaded(stage.querySelector(":scope > img"));
  const answers = picker({labels, current, isSeen, move: moveOn, imageOf});
  let preloaded = new Map(); // the images to come, which can be labelled even if the server goes away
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

  function clear() {
    if (isDone(labels.table, current())) labels.clear(current());
    answers.reset();
  }

  const enlarge = () => openViewer(current(), imageOf(current(), "full"));

  function actionFor(event) {
    if (isCommand(event, "z")) return undo;
    if (event.ctrlKey || event.metaKey || event.altKey) return null;
    if (event.key === "ArrowLeft" || (event.key === "Enter" && event.shiftKey)) return () => move(-1);
    if (!current()) return null;
    if (event.repeat && (event.key !== "ArrowRight" || event.shiftKey)) return null;
    return {
      // Enter skips nothing, since one too many is the commonest slip.
      Enter: () => isDone(labels.table, current()) && move(1),
      ArrowRight: event.shiftKey ? skip : () => move(1),
      End: () => go(firstOpen()),
      Delete: clear,
      " ": enlarge,
    }[event.key];
  }

  function onKey(event) {
    if (answers.onKey(event)) return true;
    const action = !answers.isTyping() && actionFor(event);
    if (action) action();
    return Boolean(action);
  }

  function picture(path) {
    const ready = preloaded.get(path);
    if (ready && (isLoaded(ready) || !ready.complete)) return ready;
    return el("img", {src: imageOf(path, "large"), alt: path, onclick: enlarge, onerror: () => path === shown && cannotShow()});
  }

  function retry() {
    if (!isSeen()) shown = null;
    render();
  }

  /** Put other images in the queue, and stay at the current one if it is among them. */
  function replaceQueue(paths) {
    const next = queue.slice(position).find(path => paths.includes(path));
    queue.splice(0, Infinity, ...paths);
    position = next === undefined ? firstOpen() : queue.indexOf(next);
    preloaded = new Map([...preloaded].filter(([path, image]) => image.getAttribute("src") === imageOf(path, "large")));
    if (!preloaded.has(current())) shown = null;
    render();
  }

  function cannotShow() {
    fill(stage, message("This image cannot be shown", "Has it been moved, or has the app stopped?", button("Try again", retry)));
  }

  function renderStage() {
    const path = current();
    if (!path) fill(stage, ending());
    else if (path !== shown) {
      if (!shown) queueMicrotask(() => answers.isTyping() || answers.reset(focusIsFree())); // the field can take the focus again
      preloaded = new Map(queue.slice(position, position + 1 + PRELOADED).map(next => [next, picture(next)]));
      fill(stage, preloaded.get(path), surroundings(path, imageOf));
    }
    shown = path;
    fill(caption, path && [fileName(path), answerBadge(labels, path),
      el("span.tools", {}, tools(path), button("Enlarge", enlarge, {key: "Space"}))]);
  }

  function renderStrip() {
    const start = Math.max(0, position - STRIP_REACH);
    fill(strip, queue.slice(start, position + STRIP_REACH).map((path, offset) =>
      el("button.thumb", {tabIndex: -1, title: baseName(path), ariaCurrent: path === current(), onclick: () => go(start + offset)},
        el("img", {loading: "lazy", src: imageOf(path, "small"), alt: path}), answerBadge(labels, path))));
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
      done ? button("Next", () => move(1), {key: "Enter"})
        : button("Skip", singleClick(skip), {key: "⇧→", disabled: !current()}),
      button("Undo", undo, {key: `${CTRL}Z`, disabled: !labels.steps}),
      done && button("Clear", singleClick(clear), {key: "Del"}));
    said.textContent = labels.lastStep;
    fill(advised, advice());
  }

  const hint = el("p.hint", {}, kbd("↑"), kbd("↓"), " choose from the list. ", kbd("→"), " passes an image for now.");
  const element = el("div.labeller", {},
    el("div.picture", {}, stage, caption), el("div.panel", {}, answers.element, actions, said, advised, hint), strip);
  return {
    element, render, onKey, undo, retry, replaceQueue,
    goTo: path => go(queue.indexOf(path)),
    isTyping: answers.isTyping,
    open() {
      if (!isSeen()) shown = null;
      move(firstOpen(position) - position, focusIsFree());
    },
    position: () => position,
  };
}
