// Review's menu of lists, and the heading of the one that is open.

import {button, className, el, fill} from "shared/dom.js";
import {openViewer} from "shared/viewer.js";
import {dropDown, number} from "./parts.js";

const TARGETS = [0.8, 0.9, 0.95, 0.98, 0.99];

export function searchBox(onOpen) {
  const text = el("input", {type: "search", placeholder: "Describe what to find", ariaLabel: "Describe what to find", maxLength: 200});

  function onsubmit(event) {
    event.preventDefault();
    text.blur(); // so that the next number is an answer
    if (text.value.trim()) onOpen(`text:${text.value.trim()}`);
  }

  return el("form", {role: "search", onsubmit}, text);
}

export function listMenu({connection, onOpen}) {
  const entries = el("div.entries");
  const element = el("nav.lists", {ariaLabel: "Lists"}, connection.state.searchesText && searchBox(onOpen), entries);
  let [ids, openId] = [[], null];

  function render(lists, open) {
    [ids, openId] = [lists.map(({id}) => id), open.id];
    const entry = ({id, title, size}) => el("button", {name: id, ariaCurrent: id === open.id, onclick: () => onOpen(id)},
      className(title), size !== null && el("span.count", {}, number(size)));
    fill(entries, ...[...Map.groupBy(lists, ({section}) => section)].map(([section, some]) => [el("h3", {}, section), ...some.map(entry)]));
  }

  return {
    element, render,
    step(by) { onOpen(openId = ids.at((ids.indexOf(openId) + by) % ids.length)); },
    reveal: () => element.querySelector("[aria-current=true]")?.scrollIntoView({block: "nearest", inline: "nearest"}),
  };
}

export function listToolbar({imageOf, show}) {
  const element = el("div.toolbar");
  const target = dropDown("Target accuracy", list => show({list}));
  const targets = TARGETS.map(each => [`target:${each}`, `${Math.round(100 * each)}% right`]);

  function render(list, {surest}) {
    const order = (text, wanted) => button(text, () => show({surest: wanted}), {ariaPressed: surest === wanted});
    const enlarge = () => openViewer(list.example, imageOf(list.example, "full"));
    fill(element,
      list.example && el("img.example", {src: imageOf(list.example, "small"), alt: list.example, onclick: enlarge}),
      el("h2", {}, list.title),
      list.predicts && el("div.choice", {}, order("Surest first", true), order("Least sure first", false)),
      list.id.startsWith("target:") && target(targets, list.id),
      list.about && el("p.quiet", {}, list.about));
  }

  return {element, render};
}
