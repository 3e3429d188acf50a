// The field and the list of classes or tags that answer for the current image.

import {button, className, el, fill, kbd, singleClick} from "shared/dom.js";
import {digitOf} from "shared/keys.js";
import {LONGEST_NAME, openRename} from "shared/rename.js";
import {cellsOf, folded, tagColumn, tidy} from "shared/table.js";

const NEXT_ANSWER = {"": "yes", yes: "no", no: ""};
const hasKeyboard = matchMedia("(pointer: fine)").matches; // on a phone, one would cover the image

/**
 * `current()` is the image's path, if there is one, and `isSeen()` whether it is on screen yet.
 * `move(step)` goes on to another image.
 */
export function picker({labels, current, isSeen, move, imageOf}) {
  const field = el("input.answer", {
    ariaLabel: "Label", maxLength: LONGEST_NAME, autocomplete: "off", autocapitalize: "none",
    spellcheck: false, enterKeyHint: "done", oninput: typed,
  });
  const list = el("div.classes", {role: "group", ariaLabel: "Classes"});
  let highlighted = -1;
  let literal = false; // the user has asked to type a name, so even its first digit is text
  let afterDigit = false; // the last key answered, and went on

  const answerTo = tag => cellsOf(labels.table, current())[tagColumn(tag)] ?? "";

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
    if (labels.tagged) return labels.tag(path, [[name, byName ? "yes" : NEXT_ANSWER[answerTo(name)]]]);
    labels.label(path, name);
    move(step);
  }

  function denyTheRest() {
    const open = labels.table.tags.filter(tag => !answerTo(tag));
    if (open.length) labels.tag(current(), open.map(tag => [tag, "no"]));
    move(1);
  }

  /** Take what is typed or highlighted as the answer. Returns whether there was any. */
  function commit(step) {
    const chosen = choices()[highlighted];
    if (chosen && isSeen()) choose(chosen.name, step);
    return Boolean(chosen);
  }

  function highlight(step) {
    const size = choices().length;
    highlighted = highlighted < 0 && step < 0 ? size - 1 : (highlighted + step + size) % size;
    render();
    list.querySelector(".highlighted")?.scrollIntoView({block: "nearest"});
    return true;
  }

  /** A digit is always a key. One that no class has does nothing. */
  function onDigit(digit) {
    const found = labels.classes.find(({key}) => key === digit);
    const denies = labels.tagged && digit === "0";
    if (current() && isSeen() && (found || denies)) found ? choose(found.name) : denyTheRest();
    afterDigit = !labels.tagged || denies;
  }

  function startName() {
    literal = true;
    render();
    field.focus({preventScroll: true});
    return true;
  }

  /** Returns whether the key was used. With `arrows` false, ↑ and ↓ are ours only while typing. */
  function onKey(event, {arrows = true} = {}) {
    if (["Shift", "Alt", "AltGraph", "CapsLock"].includes(event.key)) return false;
    const isText = /^.$/u.test(event.key) && !event.ctrlKey && !event.metaKey;
    const isEnter = event.key === "Enter" && !event.shiftKey && !event.ctrlKey && !event.metaKey;
    const [confirms, isKey] = [isEnter && afterDigit, !field.value && !literal];
    afterDigit = false;
    if (confirms) return true; // it is meant for the digit, and not for the next image
    if (isKey && digitOf(event)) return event.repeat || (onDigit(digitOf(event)), true);
    if (!current()) return false;
    if (isKey && isText && event.key === "+") return startName();
    const step = {ArrowDown: 1, ArrowUp: -1}[event.key];
    if (step && (arrows || field.value) && choices().length) return highlight(step);
    if (event.key === "Enter") return commit(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") reset();
    if (isText && event.key !== " ") field.focus({preventScroll: true});
    return false;
  }

  function row(choice, index) {
    const {name, key, count, blind} = choice;
    const known = count !== undefined;
    const answer = labels.tagged ? answerTo(name) : "";
    const chosen = labels.tagged ? answer === "yes" : cellsOf(labels.table, current()).label === name;
    const example = choice.example && imageOf(choice.example, "small");
    const pick = () => isSeen() && choose(name);
    const onclick = labels.tagged && known ? pick : singleClick(pick);
    return el(index === highlighted ? "div.class.highlighted" : "div.class", {},
      el("button.choose", {name: `choose ${name}`, ariaPressed: chosen, onclick},
        key && kbd(key),
        example && el("img", {src: example, alt: ""}),
        !known && el("span.quiet", {}, labels.tagged ? "New tag" : "New class"),
        className(name),
        labels.tagged ? el(`span.mark.${answer || "open"}`, {}, answer || "unknown") : known && !blind && el("span.count", {}, count)),
      count + labels.tagged > 0 && button("✎", () => openRename(labels, choice), {
        style: ".rename", name: `rename ${name}`, ariaLabel: `Rename or merge ${name}`, title: "Rename or merge",
      }));
  }

  function render() {
    const kind = labels.tagged ? "tag" : "class";
    field.placeholder = literal ? "Type the name, then Enter" : labels.classes.length ? `Type a ${kind} or its key` : "Type its class, then Enter";
    field.disabled = !current();
    fill(list, choices().map(row),
      labels.tagged && current() && !field.value && el("div.class", {},
        el("button.choose", {name: "rest", onclick: singleClick(() => isSeen() && denyTheRest())},
          kbd("0"), el("span.name", {}, "No to the rest, and go on"))));
  }

  const add = button("+", startName, {
    ariaLabel: "New name", title: "Type a new name, also one that starts with a digit",
  });
  const element = el("div.picker", {}, el("div.entry", {}, field, add), list);
  addEventListener("pointerdown", () => { afterDigit = false; });
  return {element, render, reset, onKey, isTyping: () => field.value !== ""};
}
