// The table as `ulda_jax.importers.sheets` writes it.

import {cellsOf, tagColumn} from "shared/table.js";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$/;

/** `formula` matches what a spreadsheet would run, or take for an error. An apostrophe keeps it text. */
export const needsGuard = (text, formula) => RegExp(`^(?:${formula})`).test(text) && !NUMBER.test(text);

export function asCsv(table, paths, {audit, formula}) {
  const quoted = text => `"${needsGuard(text, formula) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  const keys = new Map(table.classes.map(({name, key}) => [name, key]));
  const rows = paths.map(path => ({...cellsOf(table, path), path, key: keys.get(cellsOf(table, path).label), audit: audit.includes(path) && "yes"}));
  const used = ["key", "audit", "skipped"].filter(column => rows.some(row => row[column]));
  const header = ["path", ...(table.tags.length ? table.tags : ["label"]), ...used];
  const columns = ["path", ...(table.tags.length ? table.tags.map(tagColumn) : ["label"]), ...used];
  const lines = [header, ...rows.map(row => columns.map(column => row[column] || ""))];
  return "\ufeff" + lines.map(cells => `${cells.map(quoted).join(",")}\r\n`).join("");
}
