// Step 1: label the images that the library suggests, which keep coming.

import {button, el, message} from "shared/dom.js";
import {labeller} from "shared/labeller.js";
import {isAccepted, isDone} from "shared/table.js";
import {link, moreLike, waiting} from "./parts.js";

const ASK_AHEAD = 4; // more are fetched while this many are left, so that no one waits for them
const RECALLED = 12; // earlier answers that lead the queue, to look back at
const RETRY_MS = 2000;
const ENOUGH_TO_REVIEW = 30;

export function labelScreen({labels, connection}) {
  const done = path => isDone(labels.table, path);
  const isOwn = path => done(path) && connection.imageOf(path, "small") && !isAccepted(labels.table, path);
  const queue = [...connection.rows.keys()].filter(isOwn).slice(-RECALLED);
  const screen = labeller({labels, queue, imageOf: connection.imageOf, ending, advice, tools: moreLike, onMove: extend});
  let [asking, failure] = [false, ""];
  let exhaustedAt = null; // the state of the labels and the folder in which none was left to suggest
  const exhausted = () => exhaustedAt === connection.stamp;

  async function extend() {
    const open = queue.filter(path => !done(path));
    const ahead = queue.slice(screen.position()).filter(path => !done(path));
    if (asking || exhausted() || ahead.length > ASK_AHEAD) return;
    [asking, failure] = [true, ""];
    try {
      const {stamp} = connection;
      const {paths} = await connection.ask("suggestions", {waiting: open});
      queue.push(...paths.filter(path => !queue.includes(path)));
      exhaustedAt = paths.length ? null : stamp;
    } catch (error) {
      failure = error.message;
      if (!error.final) setTimeout(extend, RETRY_MS);
    }
    asking = false;
    screen.render();
    if (exhaustedAt && !failure) extend(); // that state may have passed meanwhile
  }

  function ending() {
    if (failure) return message("No images could be suggested", failure, button("Try again", extend));
    if (!exhausted() || connection.isEmbedding) return waiting("Choosing the images most worth labelling…");
    return message("Nothing is left to suggest", "The rest are labelled, skipped or near-duplicates of those.",
      link("Review the predictions", "review", ".primary"));
  }

  function advice() {
    if (labels.tagged && !labels.steps) return "A tag's key steps through yes, no and unknown. Unknown is never taken for no.";
    if (!labels.classes.length) return "Name what you see. Each new class gets a number key.";
    const lacking = ENOUGH_TO_REVIEW - connection.table.tally.labelled;
    const review = el("a", {href: "#review"}, "review the predictions");
    return [lacking > 0 ? `Label about ${lacking} more, then ` : "That is enough for a first look: ", review, "."];
  }

  function render() {
    screen.render();
    if (exhaustedAt) extend();
  }

  function onLost(lost) {
    screen.replaceQueue(queue.filter(path => !lost.has(path)));
    extend();
  }

  return {...screen, queue, render, onLost, onEmbedded: extend};
}
