// Answer for a random sample, and learn from it how good the table is.

import {button, count, el, fill, focusIsFree, message} from "shared/dom.js";
import {CTRL, isCommand} from "shared/keys.js";
import {labeller} from "shared/labeller.js";
import {isDone} from "shared/table.js";
import {inReview, link, unavailable, waiting} from "./parts.js";
import {figures} from "./report.js";
import {ask, oneAtATime} from "./server.js";

const ROUND = 30;

export function auditScreen({answers, store, connection}) {
  const element = el("div.screen");
  const queue = [];
  const open = () => queue.filter(path => !isDone(answers.table, path)).length;
  const screen = labeller({labels: answers, queue, imageOf: connection.imageOf, ending: () => "", advice, onMove});
  let [answering, stamp] = [false, ""];

  function advice() {
    return [open() ? `${open()} of ${count(queue.length, "random image")} to go. Answer for the hard ones too. ` : "All are answered. ",
      el("a", {href: "#audit", onclick: event => { event.preventDefault(); showResult(); }}, open() ? "See the result so far" : "See the result"), "."];
  }

  function onMove(position) {
    if (position === queue.length) showResult();
  }

  async function draw() {
    fill(element, waiting("Drawing the sample…"));
    try {
      await connection.ask("audit", {size: ROUND});
      store.update();
      start();
    } catch (error) {
      fill(element, message("No sample could be drawn", error.message, button("Back", start)));
    }
  }

  function start() {
    answering = false;
    queue.splice(0, Infinity, ...connection.table.audit);
    if (open()) return answer(() => screen.open());
    if (queue.length) return showResult();
    fill(element, message("How good is the table?",
      `Answer for ${ROUND} images drawn at random, without seeing their labels or predictions. ` +
      "They give fair figures of accuracy and of each class's share, and they are labels too.",
      button(`Draw ${ROUND} images`, draw, {style: ".primary"})));
    if (focusIsFree()) element.querySelector("button").focus();
  }

  function answer(position) {
    answering = true;
    fill(element, screen.element);
    position();
  }

  const canUndo = () => queue.includes(answers.table.actions.at(-1)?.path);
  const undo = () => canUndo() && answer(() => {
    screen.goTo(answers.table.actions.at(-1).path); // past the last image, the result would come back
    screen.undo();
  });

  function actions(hasResult) {
    const next = open()
      ? button(`Answer the other ${open()}`, () => answer(screen.open), {style: ".primary"})
      : button(`Audit ${ROUND} more`, draw, {style: ".primary"});
    return [
      next,
      button("See the audited images", () => answer(() => screen.goTo(queue[0]))),
      canUndo() && button("Undo", undo, {key: `${CTRL}Z`, title: answers.lastStep}),
      hasResult && link("Check rows to reach a target", inReview("target:0.95")),
    ].filter(Boolean);
  }

  const load = oneAtATime(async () => {
    stamp = connection.stamp;
    const shown = connection.isEmbedding
      ? message("The figures wait for the last images", "They are of the whole folder, and appear here once it has been read.", actions())
      : await ask("report").then(
        report => (report.audit
          ? figures(report, el("div.actions", {}, actions(true)))
          : message("No result yet", report.notes.join(" ") || "No image of the sample has an answer.", actions())),
        error => unavailable(error, load, ...actions()));
    if (!answering && stamp === connection.stamp) fill(element, shown);
  });

  function showResult() {
    [answering, stamp] = [false, ""];
    fill(element, waiting("Working out the figures…"));
    render();
  }

  function render() {
    if (`${queue}` !== `${connection.table.audit}`) screen.replaceQueue(connection.table.audit);
    if (answering && !queue[screen.position()]) return queue.length ? showResult() : start();
    if (answering) screen.render();
    else if (queue.length && stamp !== connection.stamp && !answers.saving) load();
  }

  function onKey(event) {
    if (answering) return screen.onKey(event);
    return isCommand(event, "z") && (undo(), true);
  }

  return {element, render, onKey, onEmbedded: render, retry: screen.retry, onLost: () => screen.replaceQueue(connection.table.audit), open: start};
}
