// What a user can do to the labels, or to the audit's answers, and undo again.

import {baseName, count} from "shared/dom.js";
import {acceptedIn, answerOf, cellsOf, changeOf, classesOf, inverse, isAnswer, tagColumn} from "shared/table.js";

export class Labels {
  #store;
  #audit;
  #steps = [];
  #said = "";

  /** With `audit`, `table` holds the audit's answers, and of the labels only the classes' names. */
  constructor(store, {audit = false} = {}) {
    [this.#store, this.#audit] = [store, audit];
    store.listen(() => this.#update());
    this.#update();
  }

  get tagged() { return this.table.tags.length > 0; }
  get steps() { return this.#steps.length; }
  get lastStep() { return this.#store.refusal ? "" : this.#said; }
  get saving() { return this.#store.pending.length > 0; }
  isPending(path) { return this.#store.pending.some(change => change.rows.some(row => row.path === path)); }

  /** To give an image its own label again is to confirm it. */
  label(path, label, origin) {
    const confirmed = cellsOf(this.table, path).label === label ? "yes" : "";
    this.edit([[path, {label, skipped: "", origin, confirmed}]], `${baseName(path)} is ${label}.`, {force: true});
  }

  /** `answers` is a list of [tag, "yes" | "no" | ""]. Its first tag may be a new one. */
  tag(path, answers, origin) {
    const cells = Object.fromEntries(answers.map(([name, value]) => [tagColumn(name), value]));
    const said = answers.map(([name, value]) => `${name} ${value || "unknown"}`).join(", ");
    const tag = this.table.tags.includes(answers[0][0]) ? undefined : ["", answers[0][0]];
    this.edit([[path, {...cells, skipped: "", origin}]], `${baseName(path)}: ${said}.`, {force: true, tag});
  }

  /** An answer is never skipped away, even one that this tab has not heard of yet. */
  skip(path) {
    if (answerOf(this.table, path)) return;
    this.edit([[path, {...this.#blank(), skipped: "yes"}]], `Skipped ${baseName(path)}. It will not be asked again.`);
  }

  clear(path) { this.edit([[path, {...this.#blank(), skipped: "", origin: ""}]], `Cleared ${baseName(path)}.`); }

  confirm(path) {
    const answers = Object.entries(cellsOf(this.table, path)).filter(([column]) => isAnswer(column));
    const said = `Confirmed ${baseName(path)} as ${answerOf(this.table, path)}.`;
    this.edit([[path, {...Object.fromEntries(answers), origin: "typed", confirmed: "yes"}]], said);
  }

  /** Clears the accepted predictions of these images. Tags that the user answered stay. */
  takeBack(paths) {
    const cleared = path => Object.fromEntries(acceptedIn(cellsOf(this.table, path)).map(column => [column, ""]));
    this.edit(paths.map(path => [path, {...cleared(path), origin: ""}]), `Took back ${count(paths.length, "accepted prediction")}.`);
  }

  /** Renaming a class to another's name merges the two. The audit's answers follow. */
  rename(old, name) {
    const merges = this.classes.some(other => other.name === name);
    const said = merges ? `Merged ${old} into ${name}.` : `Renamed ${old} to ${name}.`;
    if (this.tagged) return this.edit([], said, {tag: [old, name]});
    const {table} = this.#store;
    const members = rows => [...rows].filter(([, {label}]) => label === old).map(([path]) => [path, {label: name}]);
    const rows = [...changeOf(table, members(table.rows)), ...changeOf(table, members(table.audit), true)];
    this.#do({rows}, said);
  }

  /** `edits` is a list of [path, cells]. */
  edit(edits, said, options) {
    const rows = changeOf(this.#store.table, edits, this.#audit);
    this.#do({rows, ...options}, said, edits.length === 1 ? edits[0][0] : null);
  }

  /** Returns the image that the step was about, if there was just one. */
  undo({silently = false} = {}) {
    const step = this.#steps.pop();
    if (!step) return null;
    this.#said = silently ? "" : `Undone: ${step.said}`;
    this.#store.send(inverse(step.change));
    return step.path;
  }

  #do(change, said, path) {
    this.#steps.push({change, said, path});
    this.#said = said;
    this.#store.send(change);
  }

  #blank() {
    const columns = this.tagged ? this.table.tags.map(tagColumn) : ["label"];
    return Object.fromEntries(columns.map(column => [column, ""]));
  }

  #update() {
    const {table} = this.#store;
    const earlier = this.#audit && classesOf(table).map(({name, key}) => ({label: name, key}));
    this.table = this.#audit ? {tags: table.tags, rows: table.audit, earlier} : table;
    this.classes = classesOf(this.table);
  }
}
