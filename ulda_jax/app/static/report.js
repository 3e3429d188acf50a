// The report's figures, each with its interval. The server sends none that is not valid.

import {className, count, el} from "shared/dom.js";
import {number} from "./parts.js";

const ACCURACIES = {
  table: ["The whole table", "All rows: given, accepted and predicted."],
  predicted: ["Rows still predicted", "Those that you have not labelled or accepted."],
  new_images: ["New images", "What the classifier would get on more images like these."],
};

/** An interval is rounded outwards, so that it claims no more than was found. */
function percent(share, round = Math.round, digits = 0) {
  return `${(round(Number((100 * 10 ** digits * share).toFixed(6))) / 10 ** digits).toFixed(digits)}%`;
}

const digitsFor = ({low, high}) => (high < 0.1 || high - low < 0.05 ? 1 : 0);
const estimate = figure => percent(figure.value, Math.round, digitsFor(figure));
const interval = figure =>
  `${percent(figure.low, Math.floor, digitsFor(figure)).slice(0, -1)}–${percent(figure.high, Math.ceil, digitsFor(figure))}`;

function bar({low, high, value}) {
  const [range, mark] = [el("span.range"), el("span.value")];
  Object.assign(range.style, {left: `${100 * low}%`, width: `${100 * (high - low)}%`});
  mark.style.left = `${100 * value}%`;
  return el("span.scale", {ariaHidden: "true"}, range, mark);
}

const table = (headings, rows) => el("div.scrolls", {}, el("table", {},
  el("thead", {}, el("tr", {}, headings.map(text => el("th", {}, text)))),
  el("tbody", {}, rows.map(([name, ...cells]) => el("tr", {}, [className(name), ...cells].map(cell => el("td", {}, cell)))))));

const card = (style, heading, ...content) => el(`section.card${style}`, {}, el("h2", {}, heading), ...content);
const inCell = figure => (figure ? [estimate(figure), el("span.quiet", {}, ` (${interval(figure)})`)] : "–");

function accuracyCards(accuracy) {
  return Object.entries(ACCURACIES).filter(([name]) => accuracy[name]).map(([name, [heading, meaning]]) =>
    card(".accuracy", heading,
      el("p", {}, el("strong.figure", {}, estimate(accuracy[name])), ` right (${interval(accuracy[name])})`),
      bar(accuracy[name]), el("p.quiet", {}, meaning)));
}

function sharesCard({shares, tagged}) {
  const rows = Object.entries(shares).map(([name, figure]) => [name, estimate(figure), interval(figure), bar(figure)]);
  return card(".wide", "Shares of the folder",
    el("p.quiet", {}, "The table's own counts, corrected by the audit."),
    table([tagged ? "Tag" : "Class", "Share", "Interval", ""], rows));
}

function groupsCard({groups, shares}) {
  const names = Object.keys(shares);
  const rows = Object.entries(groups).map(([name, group]) =>
    [name, number(group.images), number(group.audited ?? 0), inCell(group.accuracy?.table), ...names.map(each => inCell(group.shares?.[each]))]);
  return rows.length > 0 && card(".wide", "By group", table(["Group", "Images", "Audited", "Right", ...names], rows));
}

function mistakeCards({recalls, confusions}) {
  const recall = ([name, found]) => (found.of ? [name, `${found.right} of ${found.of}`, inCell(found)] : [name, "none drawn", ""]);
  const confusion = ({true: actual, predicted, count: images}) => [actual, predicted, number(images)];
  return [
    card("", "Recall", table(["Class", "Found", "Recall"], Object.entries(recalls).map(recall))),
    card("", "Commonest confusions", confusions.length
      ? table(["It is", "Taken for", "Images"], confusions.slice(0, 8).map(confusion)) : el("p.quiet", {}, "None in this sample.")),
  ];
}

export const figures = (report, ...actions) => el("div.page", {},
  el("p", {}, `From an audit of ${count(report.audit.size, report.audit.brought ? "image" : "random image")}, with 95% intervals. A longer audit narrows them. `,
    report.learning && `Another 100 labels may add about ${(100 * report.learning.gain).toFixed(1)} points to the model's accuracy.`),
  report.notes.map(note => el("p.advice", {}, note)),
  el("div.cards", {}, accuracyCards(report.accuracy ?? {})),
  actions,
  el("div.cards", {}, report.shares && [sharesCard(report), groupsCard(report)].filter(Boolean), mistakeCards(report.audit)));
