// The field and the list of classes or tags that answer for the current image.

import {button, className, el, fill, kbd, singleClick} from "shared/dom.js";
import {ALT, digitOf} from "shared/keys.js";
import {LONGEST_NAME, openRename} from "shared/rename.js";
import {cellsOf, folded, tagColumn, tidy} from "shared/table.js";

const NEXT_ANSWER = {"": "yes", yes: "no", no: ""};
const hasKeyboard = matchMedia("(pointer: fine)").matches; // on a phone, one would cover the image
// A digit answers at once. If more text follows it this closely, it was the start of a name.
const TYPING_MS = 500;
const MOST_DIGITS = 4;

/**
 * `current()` is the image's path, if there is one, and `isSeen()` whether it is on screen yet.
 * `move(step)` goes on to another image, and `returnTo(path)` back to one. Answers get `origin`.
 */
export function picker({labels, current, isSeen, move, returnTo, imageOf, origin}) {
  const field = el("input.answer", {
    ariaLabel: "Label", maxLength: LONGEST_NAME, autocomplete: "off", autocapitalize: "none",
    spellcheck: false, enterKeyHint: "done", oninput: typed, onpointerdown: () => { literal = true; },
  });
  const list = el("div.classes", {role: "group", ariaLabel: "Classes"});
  let highlighted = -1;
  let literal = false; // the user went to the field to type, so digits are text
  let digits = null; // the last keys, if they were digits: {text, at, path, steps, moves}

  const answerTo = tag => cellsOf(labels.table, current())[tagColumn(tag)] ?? "";
  const needsAlt = () => labels.classes.some(({name}) => /^[-+.]?\d/.test(name));

  /** The classes that match the text, and the text itself if it would be a new one. */
  function choices() {
    const text = tidy(field.value);
    const matching = labels.classes.filter(({name}) => folded(name).includes(folded(text)));
    return text && !matching.some(({name}) => name === text) ? [...matching, {name: text}] : matching;
  }

  /** "cat" goes to an existing "Cat", unless the user moves on to the new class. */
  function typed() {
    const [text, names] = [tidy(field.value), choices().map(({name}) => name)];
    const known = labels.classes.some(({name}) => name === text);
    highlighted = names.findIndex(name => (known ? name === text : folded(name) === folded(text)));
    render();
  }

  function reset(takeFocus = true) {
    [field.value, highlighted, literal] = ["", -1, false];
    render();
    if (hasKeyboard && takeFocus) field.focus({preventScroll: true});
  }

  function choose(name, step = 1) {
    const [path, byName] = [current(), field.value !== ""];
    if (!path) return;
    reset();
    if (labels.tagged) return labels.tag(path, [[name, byName ? "yes" : NEXT_ANSWER[answerTo(name)]]], origin);
    labels.label(path, name, origin);
    move(step);
  }

  function denyTheRest() {
    const open = labels.table.tags.filter(tag => !answerTo(tag));
    if (open.length) labels.tag(current(), open.map(tag => [tag, "no"]), origin);
    move(1);
  }

  /** Take what is typed or highlighted as the answer. Returns whether there was any. */
  function commit(step) {
    const chosen = choices()[highlighted];
    if (chosen) choose(chosen.name, step);
    return Boolean(chosen);
  }

  function highlight(step) {
    const size = choices().length;
    highlighted = highlighted < 0 && step < 0 ? size - 1 : (highlighted + step + size) % size;
    render();
    list.querySelector(".highlighted")?.scrollIntoView({block: "nearest"});
    return true;
  }

  function onDigit(event, before) {
    const digit = digitOf(event);
    if (!digit || field.value || (!event.altKey && (literal || needsAlt()))) return false;
    const found = labels.classes.find(({key}) => key === digit);
    if (!found && !(labels.tagged && digit === "0")) return false;
    if (event.repeat) return true;
    const path = current();
    const run = isRecent(before, event) ? before : {text: "", path, steps: labels.steps, moves: 0};
    if (path && isSeen()) found ? choose(found.name) : denyTheRest();
    const moved = !labels.tagged || !found;
    digits = {...run, text: run.text + digit, at: event.altKey ? -Infinity : event.timeStamp, moves: run.moves + moved, moved};
    return true;
  }

  const isRecent = (run, event) => Boolean(run) && event.timeStamp - run.at < TYPING_MS;

  /** Take back what the digits answered, and put them in the field. */
  function retype({text, path, steps}) {
    while (labels.steps > steps) labels.undo({silently: true});
    returnTo(path);
    field.value = text;
    field.focus({preventScroll: true});
    typed();
  }

  /** Returns whether the key was used. With `arrows` false, ↑ and ↓ are ours only while typing. */
  function onKey(event, {arrows = true} = {}) {
    if (["Shift", "Alt", "AltGraph", "CapsLock"].includes(event.key)) return false;
    const before = digits;
    if (!event.repeat) digits = null;
    if ((current() || before) && onDigit(event, before)) return true;
    const isText = /^.$/u.test(event.key) && !event.ctrlKey && !event.metaKey;
    const isEnter = event.key === "Enter" && !event.shiftKey && !event.ctrlKey && !event.metaKey;
    const startedName = isRecent(before, event) && before.path && before.text.length <= MOST_DIGITS;
    if (startedName && (isText || (isEnter && before.moves > 1))) retype(before);
    if (isEnter && before?.moved) return true; // it confirms the digit, and is not meant for the next image
    if (!current()) return false;
    const step = {ArrowDown: 1, ArrowUp: -1}[event.key];
    if (step && (arrows || field.value) && choices().length) return highlight(step);
    if (event.key === "Enter") return commit(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") reset();
    if (isText && event.key !== " ") field.focus({preventScroll: true});
    return false;
  }

  function row(choice, index) {
    const {name, key, paths} = choice;
    const answer = labels.tagged ? answerTo(name) : "";
    const chosen = labels.tagged ? answer === "yes" : cellsOf(labels.table, current()).label === name;
    const example = paths?.length > 0 && imageOf(paths[0], "small");
    const pick = () => isSeen() && choose(name);
    const onclick = labels.tagged && paths ? pick : singleClick(pick);
    return el(index === highlighted ? "div.class.highlighted" : "div.class", {},
      el("button.choose", {name: `choose ${name}`, ariaPressed: chosen, onclick},
        key && kbd(needsAlt() ? ALT + key : key),
        example && el("img", {src: example, alt: ""}),
        !paths && el("span.quiet", {}, labels.tagged ? "New tag" : "New class"),
        className(name),
        labels.tagged ? el(`span.mark.${answer || "open"}`, {}, answer || "unknown") : paths && el("span.count", {}, paths.length)),
      paths?.length + labels.tagged > 0 && button("✎", () => openRename(labels, choice), {
        style: ".rename", name: `rename ${name}`, ariaLabel: `Rename or merge ${name}`, title: "Rename or merge",
      }));
  }

  function render() {
    const kind = labels.tagged ? "tag" : "class";
    field.placeholder = labels.classes.length ? `Type a ${kind} or its key` : "Type its class, then Enter";
    field.disabled = !current();
    fill(list, choices().map(row),
      labels.tagged && current() && !field.value && el("div.class", {},
        el("button.choose", {name: "rest", onclick: singleClick(() => isSeen() && denyTheRest())},
          kbd(needsAlt() ? `${ALT}0` : "0"), el("span.name", {}, "No to the rest, and go on"))));
  }

  const add = button("+", () => { literal = true; field.focus(); }, {
    ariaLabel: "New name", title: "Type a new name, also one that starts with a digit",
  });
  const element = el("div.picker", {}, el("div.entry", {}, field, add), list);
  addEventListener("pointerdown", () => { digits = null; });
  return {element, render, reset, onKey, isTyping: () => field.value !== ""};
}
