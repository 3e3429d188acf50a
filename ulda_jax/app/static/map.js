// The whole folder as a map, on which images that look alike lie together.

import {baseName, button, className, count, el, fill, kbd, message} from "shared/dom.js";
import {CTRL, isCommand} from "shared/keys.js";
import {LONGEST_NAME} from "shared/rename.js";
import {folded, tidy} from "shared/table.js";
import {openViewer} from "shared/viewer.js";
import {dropDown, inReview, number, waiting} from "./parts.js";
import {scatter} from "./scatter.js";
import {ask, oneAtATime} from "./server.js";

const NONE = 0xa0a8b4;
const SAMPLES = 9;
const MOST_LISTED = 200;

const pixel = (rgb, opacity) => (opacity << 24 | (rgb & 0xff) << 16 | rgb & 0xff00 | rgb >> 16) >>> 0;

export function mapScreen({connection, labels}) {
  const {imageOf} = connection;
  const plot = scatter({onLasso, onHover});
  const [toolbar, legend, chosen] = [el("div.toolbar"), el("div.legend", {role: "group", ariaLabel: "Colours"}), el("div.selection")];
  const colourMenu = dropDown("Colour by", name => { by = name; load(); });
  const [names, said] = [el("datalist", {id: "classes"}), el("div.actions", {role: "status"})];
  const field = el("input", {ariaLabel: "Class for the selection", placeholder: "Class", required: true, maxLength: LONGEST_NAME, autocomplete: "off"});
  const form = el("form.entry", {onsubmit: labelSelection}, field, names, el("button.submit", {}, "Label all"));
  field.setAttribute("list", "classes");
  const tip = el("div.tip", {hidden: true});
  const hint = el("p.hint", {}, "Draw around images to select them, with ", kbd("Shift"), " to add more. ",
    "The wheel zooms, and the right button moves the map. Distances between far clusters mean little.");
  const board = el("div.map", {}, el("div.sheet", {}, toolbar, el("div.plot", {}, plot.canvas, tip)), el("div.panel", {}, legend, chosen, said, hint));
  const element = el("div.screen");
  let layout = null; // {id, paths, x, y}
  let colouring = null; // {by, choices, names, colours, none, codes}. A code of -1 is for "none"
  let [by, moves, stamp, hovered] = [null, false, "", -1];
  let [selected, hidden] = [new Set(), new Set()];

  const colourOf = code => (code < 0 ? NONE : parseInt(colouring.colours[code].slice(1), 16));
  const nameOf = code => colouring.names[code] ?? colouring.none;

  const load = oneAtATime(async () => {
    stamp = connection.tableStamp;
    try {
      const answer = await ask("map", {by, known: layout?.id ?? null});
      if (answer.layout) {
        const kept = new Set([...selected].map(index => layout.paths[index]));
        layout = answer.layout;
        selected = new Set(layout.paths.flatMap((path, index) => (kept.has(path) ? index : [])));
      }
      if (answer.colouring.by !== colouring?.by || `${answer.colouring.names}` !== `${colouring.names}`) hidden = new Set();
      colouring = answer.colouring;
      if (!board.isConnected) fill(element, board);
      redraw();
    } catch (error) {
      fill(element, message("No map yet", error.message, button("Try again", open)));
    }
  });

  function onLasso(indices, adds) {
    selected = new Set([...(adds ? selected : []), ...indices]);
    redraw();
  }

  function onHover(index, x, y) {
    tip.hidden = index < 0;
    if (index >= 0 && index !== hovered) {
      const path = layout.paths[index];
      fill(tip, el("img", {src: imageOf(path, "small"), alt: ""}), el("span.badge", {}, nameOf(colouring.codes[index])));
    }
    hovered = index;
    const beside = (at, side, size) => `${at + 16 + size > side ? Math.max(0, at - 16 - size) : at + 16}px`;
    if (index >= 0) Object.assign(tip.style, {left: beside(x, plot.canvas.clientWidth, 128), top: beside(y, plot.canvas.clientHeight, 150)});
  }

  /** `use` gets the id of a list of these points' images. */
  async function withList(rows, use) {
    try {
      use((await ask("selection", {layout: layout.id, rows})).list);
    } catch (error) {
      fill(element, message("The selection could not be used", error.message, button("Back to the map", open)));
    }
  }

  const review = () => withList([...selected], list => { location.hash = inReview(list); });

  function labelSelection(event) {
    event.preventDefault();
    // An audit's answer measures something only if its image was looked at.
    const rows = [...selected].filter(index => !labels.table.rowOf(layout.paths[index]).audit);
    const kept = rows.length < selected.size ? " The audit's answers stay." : "";
    const [text, size, known] = [tidy(field.value), count(rows.length, "image"), labels.classes.map(each => each.name)];
    const name = known.includes(text) ? text : known.find(each => folded(each) === folded(text)) ?? text;
    field.blur();
    if (name) withList(rows, list => labels.do("label", `Labelled ${size} as ${name}.${kept}`, {list, answer: labels.tagged ? {[name]: true} : name}));
  }

  /** Returns how many points have each code. Rare ones are drawn last, so that none is buried. */
  function drawPoints() {
    const members = Map.groupBy(colouring.codes.keys(), index => colouring.codes[index]);
    const colours = Uint32Array.from(colouring.codes, (code, index) =>
      pixel(colourOf(code), selected.size && !selected.has(index) ? 70 : code < 0 ? 150 : 255));
    const layers = [...members].filter(([code]) => !hidden.has(code)).sort(([a, some], [b, others]) => (b < 0) - (a < 0) || others.length - some.length);
    const order = Uint32Array.from(layers.flatMap(([, indices]) => indices));
    plot.show({x: layout.x, y: layout.y, colours, order});
    return {members, order};
  }

  function legendEntry(code, size) {
    const swatch = el("span.swatch");
    swatch.style.background = `#${colourOf(code).toString(16).padStart(6, "0")}`;
    const toggle = () => {
      if (!hidden.delete(code)) hidden.add(code);
      selected = new Set([...selected].filter(index => !hidden.has(colouring.codes[index])));
      redraw();
    };
    return el("button", {name: `colour ${code}`, title: "Show or hide", ariaPressed: !hidden.has(code), onclick: toggle},
      swatch, className(nameOf(code)), el("span.count", {}, number(size)));
  }

  function redraw() {
    const {members, order} = drawPoints();
    const tool = (text, wanted) => button(text, () => { plot.dragMoves(moves = wanted); redraw(); }, {ariaPressed: moves === wanted});
    const behind = connection.state.embedded > layout.paths.length;
    fill(toolbar,
      colourMenu(colouring.choices.map(name => [name, `Colour by ${name}`]), colouring.by),
      behind && el("span.quiet", {}, `${number(layout.paths.length)} of ${count(connection.state.images, "image")}`),
      behind && button("Update", load),
      el("div.choice", {}, tool("Lasso", false), tool("Move", true),
        button("−", () => plot.zoom(1 / 1.5), {ariaLabel: "Zoom out"}), button("+", () => plot.zoom(1.5), {ariaLabel: "Zoom in"}), button("Fit", plot.fit)));
    const codes = [...members.keys()].sort((a, b) => (a < 0) - (b < 0) || a - b).slice(0, MOST_LISTED);
    fill(legend, codes.map(code => legendEntry(code, members.get(code).length)));
    const indices = [...selected];
    const samples = indices.filter((_, at) => at % Math.ceil(indices.length / SAMPLES) === 0).map(index => layout.paths[index]);
    fill(chosen, selected.size ? [
      el("div.actions", {}, button(`Review ${number(selected.size)}`, review, {style: ".primary", name: "review"}),
        button("Clear", () => onLasso([]))),
      form,
      el("div.samples", {}, samples.map(path =>
        el("img", {src: imageOf(path, "small"), alt: path, title: baseName(path), onclick: () => openViewer(path, imageOf(path, "full"))}))),
    ] : button("Select all that are shown", () => onLasso([...order]), {disabled: !order.length}));
  }

  function open() {
    if (!board.isConnected) fill(element, waiting("Laying out the map…", {}, "You can label meanwhile."));
    load();
  }

  function render() {
    if (stamp !== connection.tableStamp) load();
    fill(names, labels.classes.map(({name}) => el("option", {value: name})));
    fill(said, labels.steps > 0 && button("Undo", () => labels.undo(), {key: `${CTRL}Z`}), el("p.said", {}, labels.lastStep));
  }

  return {
    element, render,
    open() { open(); render(); },
    onKey: event => isCommand(event, "z") && (labels.undo(), true),
    onEmbedded: () => (connection.isEmbedding ? board.isConnected && redraw() : load()),
    retry: open,
    onLost: () => { selected = new Set(); },
  };
}
