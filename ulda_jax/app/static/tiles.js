// A page of images, which knows whether the user can have seen them.

import {baseName, el, fill} from "shared/dom.js";
import {answerBadge} from "shared/labeller.js";
import {confidence} from "./parts.js";

export function tileGrid({labels, imageOf, onClick, onLoad}) {
  const element = el("div.grid");
  const seen = new Set();
  const watcher = new IntersectionObserver(
    entries => entries.forEach(({target, intersectionRatio}) => intersectionRatio >= 0.5 && seen.add(target.alt)), {threshold: 0.5});
  let images = new Map(); // they outlive a redrawing, so that none flickers or loads twice
  let paths = [];

  function image(path) {
    const kept = images.get(path);
    if (kept?.getAttribute("src") === imageOf(path, "small") && (!kept.complete || kept.naturalWidth)) return kept;
    const made = el("img", {src: imageOf(path, "small"), alt: path, onload: onLoad, onerror: onLoad});
    watcher.observe(made);
    return made;
  }

  function badges({path, prediction, changed, note}, named) {
    const answer = answerBadge(labels, path);
    const isOpen = prediction && (!answer || labels.tagged);
    const text = isOpen && changed ? `now ${prediction.text}` : note;
    const predicted = isOpen && !changed;
    return [
      answer,
      text && el("span.badge.doubt", {title: text}, text),
      predicted && named && el("span.badge.predicted", {title: `Predicted: ${prediction.text}`}, prediction.text),
      predicted && prediction.confidence !== null && el("span.badge.confidence", {}, confidence(prediction.confidence)),
    ];
  }

  /** With `named`, a tile says what is predicted, and not only how surely. */
  function render(items, {cursor, busy, named, empty}) {
    paths = items.map(({path}) => path);
    images = new Map(paths.map(path => [path, image(path)]));
    element.ariaBusy = busy;
    const tile = (item, index) => {
      const shown = element.children[index]?.firstChild === images.get(item.path) && element.children[index];
      const made = shown || el("button.tile", {tabIndex: -1, title: baseName(item.path), onclick: () => onClick(index)},
        images.get(item.path), el("span.under"));
      made.ariaCurrent = index === cursor;
      fill(made.lastChild, badges(item, named));
      return made;
    };
    const tiles = items.map(tile);
    const same = tiles.length === element.children.length && tiles.every((made, index) => made === element.children[index]);
    if (!same || !tiles.length) element.replaceChildren(...(tiles.length ? tiles : [empty]));
  }

  /** Scrolls to the first image that has not been on screen. Returns whether there is one. */
  function revealUnseen() {
    const inView = ({top, bottom}) => top >= Math.max(0, element.getBoundingClientRect().top)
      && bottom <= Math.min(innerHeight, element.getBoundingClientRect().bottom);
    const unseen = paths.find(path => !seen.has(path) && !inView(images.get(path).getBoundingClientRect()));
    images.get(unseen)?.scrollIntoView({block: "center"});
    return Boolean(unseen);
  }

  return {
    element, render, revealUnseen,
    image: index => images.get(paths[index]),
    hasLoaded: () => [...images.values()].every(({complete}) => complete),
    columns: () => getComputedStyle(element).gridTemplateColumns.split(" ").length,
    reveal: index => element.children[index]?.scrollIntoView({block: "nearest"}),
    turn() {
      watcher.disconnect();
      seen.clear();
      images.clear();
    },
  };
}
