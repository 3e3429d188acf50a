// The image chosen in Review, and why it is predicted as it is.

import {baseName, button, el, fileName, fill, singleClick} from "shared/dom.js";
import {surroundings} from "shared/labeller.js";
import {answerOf, inWords, isAccepted} from "shared/table.js";
import {openViewer} from "shared/viewer.js";
import {moreLike} from "./parts.js";
import {ask, oneAtATime} from "./server.js";

export function detailPanel({labels, connection, enlarge, move}) {
  const {imageOf} = connection;
  const [frame, caption, tools, nearest] = [el("div.frame"), el("div"), el("div.actions"), el("div.nearest")];
  const element = el("div.chosen", {}, frame, caption, tools, nearest);
  let [item, list, asked, heat] = [null, null, "", false];

  const loadNearest = oneAtATime(async () => {
    const path = item?.path;
    const found = path ? await ask("nearest", {path}).catch(() => []) : [];
    if (path !== item?.path) return;
    fill(nearest, found.length > 0 && el("h3", {}, "Nearest labelled"), found.map(other =>
      el("button.thumb", {title: baseName(other), onclick: () => openViewer(other, imageOf(other, "full"))},
        el("img", {src: imageOf(other, "small"), alt: other}), el("span.badge", {}, answerOf(labels.table, other)))));
    nearest.ariaBusy = false;
  });

  function skip() {
    if (item) labels.skip(item.path);
    move(1);
  }

  function confirm() {
    labels.confirm(item.path);
    move(1);
  }

  /** The plain image is there at once, and a heat map for the class `of` is laid over it when it comes. */
  function showImage(path, of) {
    const source = of ? `heat?${new URLSearchParams({...connection.about(path), of, stamp: connection.tableStamp})}` : imageOf(path, "large");
    if (frame.dataset.source === (frame.dataset.source = source)) return;
    const title = el("span.badge", {role: "status"}, `Finding what speaks for ${of}…`);
    const glow = of && el("img", {
      src: source, alt: `Heat map for ${of}`, hidden: true, onclick: () => openViewer(path, source),
      onload: () => { [glow.hidden, title.textContent] = [false, `Bright parts speak for ${of}`]; },
      onerror: () => { title.textContent = "No heat map could be made"; },
    });
    const plain = el("img", {src: imageOf(path, "large"), alt: path, onclick: enlarge});
    fill(frame, el("div", {}, plain, glow), surroundings(path, imageOf, "small within"), of && title);
  }

  function render(...shown) {
    [item, list] = shown;
    element.hidden = !item;
    if (!item) return;
    const {path, prediction} = item;
    const explains = connection.state.hasHeatMaps && prediction?.explains;
    showImage(path, heat && explains);
    const answered = answerOf(labels.table, path);
    const toggle = () => { heat = !heat; render(item, list); };
    const dispute = Object.entries(labels.table.rowOf(path).dispute ?? {});
    fill(caption, fileName(path), dispute.map(([person, cells]) => el("p.dispute", {}, `${person}: `, el("b", {}, inWords(cells, labels.table.tags)))));
    fill(tools,
      answered && (list.id === "wrong" || isAccepted(labels.table, path)) && button("It is right", singleClick(confirm), {title: "Confirm the label"}),
      moreLike(path),
      explains && button("Heat map", toggle, {ariaPressed: heat, title: `The brighter a part, the more it speaks for ${explains}`}),
      !answered && button("Skip", singleClick(skip), {title: "Leave it out of the lists, with no label"}));
    if (asked === (asked = `${path} ${connection.tableStamp}`)) return;
    nearest.ariaBusy = true;
    loadNearest();
  }

  return {element, render, skip, retry() { frame.dataset.source = asked = ""; }};
}
