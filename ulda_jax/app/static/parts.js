// Pieces that several screens show.

import {button, el, message} from "shared/dom.js";

export const link = (text, screen, style = "") => el(`a.button${style}`, {href: `#${screen}`}, text);
export const number = value => value.toLocaleString("en");

/** Short of certainty, it is never rounded to 100%. */
export const confidence = chance => (chance > 0.99 ? ">99%" : `${Math.round(100 * chance)}%`);

/** The address of one of Review's lists. */
export const inReview = list => `review/${encodeURIComponent(list)}`;
export const moreLike = path => link("More like this", inReview(`like:${path}`));

/** `options` is a list of [value, text]. */
export const dropDown = (ariaLabel, options, chosen, onchange) =>
  el("select", {ariaLabel, name: ariaLabel, onchange: event => onchange(event.target.value)},
    options.map(([value, text]) => el("option", {value, selected: value === chosen}, text)));

export const waiting = (heading, progress = {}, text = "") =>
  message(heading, text, el("progress", {ariaLabel: heading, ...progress}));

/** Why there are no predictions. Mostly it is for want of labels. */
export const unavailable = (error, retry, ...more) =>
  message("No predictions yet", error.message, link("Go on labelling", "label", ".primary"), button("Try again", retry), ...more);
