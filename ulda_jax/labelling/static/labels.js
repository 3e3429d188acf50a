// What a user can do to the labels, each as one command.

import {baseName} from "shared/dom.js";
import {answerOf, cellsOf} from "shared/table.js";

const SAID = {yes: true, no: false, "": null};

export class Labels {
  checks = false; // whether the answers now given are for a target's rows
  #store;
  #audit;
  #said = "";
  #texts = new Map(); // what this tab said of each of its actions

  /** With `audit`, `table` shows only the audit's answers, and of the labels only the classes' names. */
  constructor(store, {audit = false} = {}) {
    [this.#store, this.#audit] = [store, audit];
  }

  get table() {
    const {table} = this.#store;
    return this.#audit ? {...table, rowOf: path => ({cells: table.rowOf(path).audit})} : table;
  }

  get classes() { return this.#store.table.classes.map(each => (this.#audit ? {...each, example: null, blind: true} : each)); }
  get tagged() { return this.#store.table.tags.length > 0; }
  get steps() { return this.#store.table.actions.length; }
  get lastStep() { return this.#store.refusal ? "" : this.#said; }
  get saving() { return this.#store.pending.length > 0; }
  isPending(path) { return this.#store.pending.some(({answers = {}}) => Object.hasOwn(answers, path)); }

  /** To give an image its own label again is to confirm it. */
  label(path, label) {
    const undoing = this.#store.pending.some(({verb}) => verb === "undo"); // the table may still show what it takes back
    if (!this.#audit && !undoing && cellsOf(this.table, path).label === label) return this.confirm(path);
    this.do("label", `${baseName(path)} is ${label}.`, {answers: {[path]: label}});
  }

  /** `answers` is a list of [tag, "yes" | "no" | ""]. */
  tag(path, answers) {
    const said = answers.map(([name, value]) => `${name} ${value || "unknown"}`).join(", ");
    this.do("label", `${baseName(path)}: ${said}.`, {answers: {[path]: Object.fromEntries(answers.map(([name, value]) => [name, SAID[value]]))}});
  }

  skip(path) {
    if (!answerOf(this.table, path)) this.do("skip", `Skipped ${baseName(path)}. It will not be asked again.`, {answers: {[path]: null}});
  }

  clear(path) { this.do("label", `Cleared ${baseName(path)}.`, {answers: {[path]: null}}); }
  confirm(path) { this.do("confirm", `Confirmed ${baseName(path)} as ${answerOf(this.table, path)}.`, {answers: {[path]: null}}); }

  /** Renaming a class to another's name merges the two. */
  rename(old, name) {
    const merges = this.classes.some(other => other.name === name);
    this.do("rename", merges ? `Merged ${old} into ${name}.` : `Renamed ${old} to ${name}.`, {old, new: name});
  }

  /** Returns the image that the action was about, if there was just one. */
  undo() {
    const action = this.#store.table.actions.at(-1);
    if (action) this.do("undo", `Undone: ${this.#texts.get(action.id) ?? action.said}`, {action: action.id});
    return action?.path ?? null;
  }

  do(verb, said, details) {
    this.#said = said;
    this.#store.send({verb, said, audit: this.#audit, checks: this.checks, ...details});
    this.#texts.set(this.#store.pending.at(-1)?.id, said);
  }
}
