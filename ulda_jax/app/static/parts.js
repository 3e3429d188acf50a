// Pieces that several screens show.

import {button, el, message} from "shared/dom.js";

export const link = (text, screen, style = "") => el(`a.button${style}`, {href: `#${screen}`}, text);
export const number = value => value.toLocaleString("en");

/** Short of certainty, it is never rounded to 100%. */
export const confidence = chance => (chance > 0.99 ? ">99%" : `${Math.round(100 * chance)}%`);

/** The address of one of Review's lists. */
export const inReview = list => `review/${encodeURIComponent(list)}`;
export const moreLike = path => link("More like this", inReview(`like:${path}`));

/** A menu that outlives redrawing, so that it stays open. Call it with a list of [value, text], and the chosen value. */
export function dropDown(ariaLabel, onchange) {
  const menu = el("select", {ariaLabel, name: ariaLabel, onchange: () => onchange(menu.value)});
  let shown = "";
  return (options, chosen) => {
    const changed = shown !== (shown = JSON.stringify(options));
    if (changed) menu.replaceChildren(...options.map(([value, text]) => el("option", {value}, text)));
    if (changed || document.activeElement !== menu) menu.value = chosen;
    return menu;
  };
}

export const waiting = (heading, progress = {}, text = "") =>
  message(heading, text, el("progress", {ariaLabel: heading, ...progress}));

/** Why there are no predictions. Mostly it is for want of labels. */
export const unavailable = (error, retry, ...more) =>
  message("No predictions yet", error.message, link("Go on labelling", "label", ".primary"), button("Try again", retry), ...more);
