// The last step: the table of predictions, the report, a folder per class, the classifier.

import {button, count, download, el, fill} from "shared/dom.js";
import {ask, request} from "./server.js";

/** `work` resolves to what to tell the user. */
function card(heading, text, verb, work, ...controls) {
  const outcome = el("p", {role: "status"});
  const start = button(verb, async () => {
    if (outcome.ariaBusy === "true") return;
    Object.assign(outcome, {className: "quiet", textContent: "Working…", ariaBusy: true});
    const result = await work().then(said => ["saved", said], error => ["failed", error.message]);
    Object.assign(outcome, {className: result[0], textContent: result[1], ariaBusy: false});
  }, {style: ".primary", type: "submit"});
  // In a form, Enter in a field presses the button.
  return el("form.card", {onsubmit: event => event.preventDefault()},
    el("h2", {}, heading), el("p.quiet", {}, text), controls, el("div.actions", {}, start), outcome);
}

async function fetchFile(name, options = {}) {
  download(await (await request(name, options)).blob(), name);
  return `The browser was given ${name}. Look in your downloads.`;
}

const tick = (box, text) => el("label.tick", {}, box, text);

export function takeAwayScreen({labels, connection}) {
  const unknown = el("input", {type: "checkbox"});
  const copy = el("input", {type: "checkbox"});
  const folder = el("input", {value: "sorted", spellcheck: false});

  const [groups, contrast] = [[el("select", {ariaLabel: "First group"}), el("select", {ariaLabel: "Second group"})], el("div.actions", {hidden: true})];
  const options = () => ({unknown: unknown.checked, contrast: groups.every(menu => menu.value) ? groups.map(menu => menu.value) : []});

  async function open() {
    const names = await ask("groups").catch(() => []);
    if (names.length + 1 === groups[0].length) return;
    for (const menu of groups) fill(menu, el("option", {value: ""}, "no group"), names.map(value => el("option", {value}, value)));
    fill(contrast, "Compare", groups[0], "with", groups[1]);
    contrast.hidden = names.length < 2;
  }

  async function sort() {
    const done = await ask("sort", {folder: folder.value, copy: copy.checked, unknown: unknown.checked});
    return `Placed ${count(done.placed, "image")} in ${done.folder}.`;
  }

  const regions = card("The regions", "The counts for each image, your boxes with their classes, and for tiles a picture of the classes.",
    "Download regions.zip", () => fetchFile("regions.zip", options()));
  const sorting = card(`A folder per ${labels.tagged ? "tag" : "class"}`, "Links to your images, on the machine that runs the app. No original is touched.",
    "Sort the images", sort, el("label", {}, `A new folder, beside ${connection.state.tableName}`, folder), tick(copy, "Make copies in place of links"));
  const element = el("div.screen", {}, el("div.page", {},
    el("div.cards", {},
      card("The table", "A row for each image, with what is predicted and how surely. Your own labels are kept.",
        "Download predictions.csv", () => fetchFile("predictions.csv", options())),
      card("The report", "One page with the figures, their plots, and a paragraph on the methods to paste into a paper.",
        "Download report.html", () => fetchFile("report.html", options()), contrast),
      card("The figures", "The report's plots as SVG files, and its figures as a CSV table and as JSON.",
        "Download figures.zip", () => fetchFile("figures.zip", options())),
      card("The classifier", ["One file that labels new images by itself: give it to ", el("code", {}, "predict"), " as ", el("code", {}, "--model"), "."],
        "Download classifier.ulda", () => fetchFile("classifier.ulda")),
      connection.state.hasRegions ? regions : sorting),
    !labels.tagged && tick(unknown, "In the table, its report and the folders, call an image “unknown” if it resembles no class"),
    el("p.quiet", {}, `Your labels are already in ${connection.state.tablePath}. To finish, press Ctrl+C in the terminal.`)));
  return {element, open, render() {}};
}
