// One image as large as the window, with zoom.

import {button, el, fileName, showDialog} from "shared/dom.js";

const MOST_SCALE = 32;

export function openViewer(path, source) {
  const image = el("img", {src: source, alt: path, onload: fit, onerror: fail, onclick: toggle});
  const view = el("div.view", {tabIndex: 0, autofocus: true}, image);
  const size = el("span.quiet", {}, "Loading…");
  let scale = 1;

  function fitting() {
    return Math.min(view.offsetWidth / image.naturalWidth, view.offsetHeight / image.naturalHeight);
  }

  /** The spot at `x`, `y` (fractions of the image) ends up in the middle; by default, what is there. */
  function zoom(wanted, x, y) {
    if (!image.naturalWidth) return;
    x ??= (view.scrollLeft + view.clientWidth / 2) / view.scrollWidth;
    y ??= (view.scrollTop + view.clientHeight / 2) / view.scrollHeight;
    scale = Math.max(Math.min(wanted, Math.max(MOST_SCALE, fitting())), Math.min(fitting(), 1));
    image.style.width = `${Math.floor(scale * image.naturalWidth)}px`;
    image.classList.toggle("pixels", scale >= 4);
    view.scrollTo(x * view.scrollWidth - view.clientWidth / 2, y * view.scrollHeight - view.clientHeight / 2);
    size.textContent = `${image.naturalWidth} × ${image.naturalHeight}, at ${Math.round(100 * scale)}%`;
  }

  function fit() { zoom(fitting()); }
  function fail() { size.textContent = "The file cannot be read. Has it been moved?"; }

  function toggle(event) {
    if (scale > fitting()) return fit();
    zoom(Math.max(1, 2 * scale), event.offsetX / image.width, event.offsetY / image.height);
  }

  const larger = () => zoom(scale * 1.5);
  const smaller = () => zoom(scale / 1.5);
  const close = () => dialog.close();
  const dialog = el("dialog.viewer", {ariaLabel: path},
    el("div.bar", {}, fileName(path), size,
      button("−", smaller, {ariaLabel: "Zoom out"}),
      button("+", larger, {ariaLabel: "Zoom in"}),
      button("Actual size", () => zoom(1), {key: "1"}),
      button("Close", close, {key: "Esc"})),
    view);
  dialog.onkeydown = event => {
    event.stopPropagation();
    const actions = {"+": larger, "=": larger, "-": smaller, 0: fit, 1: () => zoom(1)};
    const action = event.key === " " && event.target === view ? close : actions[event.key];
    if (!action || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  };
  new ResizeObserver(fit).observe(dialog); // as when a phone is turned
  showDialog(dialog);
}
