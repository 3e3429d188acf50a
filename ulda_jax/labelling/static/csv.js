// The table as `ulda_jax.labels.tables` writes it.

import {cellsOf, classesOf, tagColumn} from "shared/table.js";

const FORMULA = /^'*[=+\-@\t\r\n]/;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$/;

/** An apostrophe keeps a spreadsheet from running a cell. Our reader takes it off again. */
export const needsGuard = text => FORMULA.test(text) && !NUMBER.test(text);

const quoted = text => `"${needsGuard(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;

export function asCsv(table, paths) {
  const keys = new Map(classesOf(table).map(({name, key}) => [name, key]));
  const rows = paths.map(path => ({...cellsOf(table, path), path, key: keys.get(cellsOf(table, path).label)}));
  const last = new Map(rows.map(row => [row.path, row]));
  for (const row of rows) if (row !== last.get(row.path)) row.audit = ""; // a pick that the audit holds too
  const used = ["key", "audit", "skipped"].filter(column => rows.some(row => row[column]));
  const header = ["path", ...(table.tags.length ? table.tags : ["label"]), ...used];
  const columns = ["path", ...(table.tags.length ? table.tags.map(tagColumn) : ["label"]), ...used];
  const lines = [header, ...rows.map(row => columns.map(column => row[column] ?? ""))];
  return "\ufeff" + lines.map(cells => `${cells.map(quoted).join(",")}\r\n`).join("");
}
