// Building elements. Strings become text nodes, so no name is ever read as markup.

const present = children => children.flat().filter(child => child || child === 0);

/** `el("p.hint", {title}, "text", child)`. Children that are false, null or "" are left out. */
export function el(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

// A click is lost if its button is replaced between the press and the release.
const postponed = new Map();
let pressed = null;
addEventListener("pointerdown", event => { pressed = event.button ? null : event.target.closest("button, a"); });
for (const release of ["pointerup", "pointercancel"]) {
  addEventListener(release, () => {
    pressed = null;
    setTimeout(() => [...postponed].forEach(([parent, children]) => fill(parent, ...children)));
  });
}

/** Replace the children. One that stays is not disturbed, and the focus goes to a successor of the same `name`. */
export function fill(parent, ...children) {
  if (parent.contains(pressed)) return void postponed.set(parent, children);
  postponed.delete(parent);
  const focused = parent.contains(document.activeElement) && document.activeElement.name;
  const wanted = present(children).map(child => (child instanceof Node ? child : new Text(child)));
  for (const old of [...parent.childNodes]) if (!wanted.includes(old)) old.remove();
  wanted.forEach((child, index) => parent.childNodes[index] === child || parent.insertBefore(child, parent.childNodes[index] ?? null));
  if (focused) parent.querySelector(`[name="${CSS.escape(focused)}"]`)?.focus({preventScroll: true});
}

/** What arrives late may take the focus only then, or the user's next key would go astray. */
export const focusIsFree = () => !document.activeElement.matches("a, button, input, select");

export const kbd = text => el("kbd", {ariaHidden: "true"}, text);

export const button = (text, onclick, {key, style = "", ...properties} = {}) =>
  el(`button${style}`, {type: "button", name: text, onclick, ...properties}, text, key && kbd(key));

export const count = (number, one, many = `${one}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

/** A class's name, which may wrap after the marks that join its words. */
export const className = name =>
  el("span.name", {}, name.split(/(?<=[_./])/).flatMap((part, index) => [index > 0 && el("wbr"), part]));

/** For a button that answers and goes on: a double click's second half would answer the next image. */
export const singleClick = action => event => event.detail > 1 || action();

export const isLoaded = image => Boolean(image?.complete && image.naturalWidth);

export const baseName = path => path.slice(path.lastIndexOf("/") + 1);

/** A path whose folder gives way to the file's name when there is no room for both. */
export const fileName = path =>
  el("span.path", {title: path},
    el("span.folder", {}, path.slice(0, -baseName(path).length)),
    el("span.file", {}, baseName(path)));

/** What a screen shows in place of images: what happened, and what to do next. */
export const message = (heading, text, ...actions) =>
  el("div.message", {}, el("h2", {}, heading), el("p", {}, text), el("div.actions", {}, ...actions));

export function showDialog(dialog) {
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

export const download = (blob, name) => el("a", {href: URL.createObjectURL(blob), download: name}).click();
