// Review's menu of lists, and the heading of the one that is open.

import {button, className, el, fill} from "shared/dom.js";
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

export function listToolbar(list, {surest}, show) {
  const order = (text, wanted) => button(text, () => show({surest: wanted}), {ariaPressed: surest === wanted});
  const targets = TARGETS.map(target => [`target:${target}`, `${Math.round(100 * target)}% right`]);
  return [
    el("h2", {}, list.title),
    list.predicts && el("div.choice", {}, order("Surest first", true), order("Least sure first", false)),
    list.id.startsWith("target:") && el("div.choice", {}, dropDown("Target accuracy", targets, list.id, id => show({list: id}))),
    list.about && el("p.quiet", {}, list.about),
  ];
}
