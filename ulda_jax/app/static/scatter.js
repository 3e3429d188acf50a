// Many points on a canvas, to move about in and to lasso.
//
// Points are written straight into the pixels, which takes a few milliseconds for 100,000.

import {el} from "shared/dom.js";

const MARGIN = 0.92;
const MOST_ZOOM = 256;
const REACH = 12; // how near the pointer must come to a point, in pixels

/** Whether each point lies in the polygon. The canvas fills it, so its length costs nothing. */
function insideTest(polygon, width, height) {
  const context = el("canvas", {width, height}).getContext("2d", {willReadFrequently: true});
  for (const [x, y] of polygon) context.lineTo(x, y);
  context.fill();
  const {data} = context.getImageData(0, 0, width, height);
  return (x, y) => x >= 0 && x < width && data[4 * (Math.floor(y) * width + Math.floor(x)) + 3] > 127;
}

/** `onLasso(indices, adds)` gets the points that are circled, and `onHover(index, x, y)` the one pointed at, or -1. */
export function scatter({onLasso, onHover}) {
  const canvas = el("canvas", {tabIndex: 0, role: "img", ariaLabel: "Map of the images. Arrows move it, + and - zoom, and 0 fits it."});
  const context = canvas.getContext("2d");
  let points = {x: [], y: [], order: [], colours: []}; // in the unit square; `order` holds those to draw, the topmost last
  let view = {x: 0.5, y: 0.5, zoom: 1};
  let [pixels, drag, frame, moves] = [null, null, 0, false];

  const scale = () => MARGIN * view.zoom * Math.min(canvas.width, canvas.height);
  const ratio = () => canvas.width / canvas.clientWidth;
  const placeOf = event => [event.offsetX * ratio(), event.offsetY * ratio()];

  /** Calls `visit(index, x, y)` for each point that is drawn, with its place on the canvas. */
  function eachPoint(visit) {
    const [{x, y, order}, size] = [points, scale()];
    const [left, top] = [canvas.width / 2 - view.x * size, canvas.height / 2 - view.y * size];
    for (let at = 0; at < order.length; at++) visit(order[at], left + x[order[at]] * size, top + y[order[at]] * size);
  }

  function paint() {
    frame = 0;
    const {width, height} = canvas;
    if (!pixels) return;
    const words = new Uint32Array(pixels.data.buffer).fill(0);
    const spacing = scale() / Math.sqrt(points.x.length + 1);
    const radius = Math.max(1, Math.round(Math.min(spacing / 4.5, 5 * ratio())));
    const offsets = [];
    for (let dy = -radius; dy < radius; dy++) {
      for (let dx = -radius; dx < radius; dx++) if (Math.hypot(dx + 0.5, dy + 0.5) <= radius) offsets.push(dy * width + dx);
    }
    const {colours} = points;
    eachPoint((index, x, y) => {
      if (x < radius || y < radius || x >= width - radius || y >= height - radius) return;
      const centre = (y | 0) * width + (x | 0);
      for (let at = 0; at < offsets.length; at++) words[centre + offsets[at]] = colours[index];
    });
    context.putImageData(pixels, 0, 0);
    if (!drag?.lasso) return;
    Object.assign(context, {strokeStyle: getComputedStyle(canvas).color, fillStyle: "#8882", lineWidth: 1.5 * ratio()});
    context.beginPath();
    for (const [x, y] of drag.lasso) context.lineTo(x, y);
    context.closePath();
    context.fill();
    context.stroke();
  }

  const draw = () => { frame ||= requestAnimationFrame(paint); };

  function pan(dx, dy) {
    const within = value => Math.max(0, Math.min(value, 1));
    view = {...view, x: within(view.x - dx / scale()), y: within(view.y - dy / scale())};
    draw();
  }

  function zoom(factor, [x, y] = [canvas.width / 2, canvas.height / 2]) {
    const before = view.zoom;
    view.zoom = Math.max(1, Math.min(before * factor, MOST_ZOOM));
    const shift = 1 - view.zoom / before; // keeps the spot under the pointer in place
    pan(shift * (x - canvas.width / 2), shift * (y - canvas.height / 2));
  }

  function fit() {
    view = {x: 0.5, y: 0.5, zoom: 1};
    draw();
  }

  function nearest([atX, atY]) {
    let [best, least] = [-1, (REACH * ratio()) ** 2];
    eachPoint((index, x, y) => {
      const distance = (x - atX) ** 2 + (y - atY) ** 2;
      if (distance <= least) [best, least] = [index, distance];
    });
    return best;
  }

  function finishLasso(polygon, adds) {
    const [[startX, startY]] = polygon;
    const isClick = polygon.every(([x, y]) => Math.hypot(x - startX, y - startY) < 4 * ratio());
    if (isClick) return onLasso([nearest(polygon[0])].filter(index => index >= 0), adds);
    const [inside, found] = [insideTest(polygon, canvas.width, canvas.height), []];
    eachPoint((index, x, y) => inside(x, y) && found.push(index));
    onLasso(found, adds);
  }

  canvas.onpointerdown = event => {
    canvas.setPointerCapture(event.pointerId);
    drag = {last: placeOf(event), lasso: !moves && !event.button && [placeOf(event)]};
    onHover(-1);
  };
  canvas.onpointermove = event => {
    const place = placeOf(event);
    if (!drag) return onHover(nearest(place), event.offsetX, event.offsetY);
    if (drag.lasso) drag.lasso.push(place);
    else pan(place[0] - drag.last[0], place[1] - drag.last[1]);
    drag.last = place;
    draw();
  };
  canvas.onpointerup = canvas.onpointercancel = event => {
    if (drag?.lasso && event.type === "pointerup") finishLasso(drag.lasso, event.shiftKey);
    drag = null;
    draw();
  };
  canvas.onpointerleave = () => onHover(-1);
  canvas.oncontextmenu = event => event.preventDefault(); // the right button moves the map
  canvas.addEventListener("wheel", event => {
    event.preventDefault();
    onHover(-1);
    zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), placeOf(event));
  }, {passive: false});
  canvas.onkeydown = event => {
    const step = canvas.width / 10;
    const action = {
      ArrowLeft: () => pan(step, 0), ArrowRight: () => pan(-step, 0), ArrowUp: () => pan(0, step), ArrowDown: () => pan(0, -step),
      "+": () => zoom(1.5), "=": () => zoom(1.5), "-": () => zoom(1 / 1.5), 0: fit,
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
  new ResizeObserver(() => {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map(side => Math.round(side * Math.min(devicePixelRatio, 2)));
    if (!width || !height) return;
    Object.assign(canvas, {width, height});
    pixels = context.createImageData(width, height);
    paint();
  }).observe(canvas);

  return {
    canvas, zoom, fit,
    /** `colours` holds each point's as a pixel: red in the lowest byte, opacity in the highest. */
    show(shown) {
      points = shown;
      draw();
    },
    dragMoves(wanted) {
      moves = wanted;
      canvas.classList.toggle("moves", moves);
    },
  };
}
