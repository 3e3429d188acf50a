// The label table and changes to it, as pure functions.
//
// A table is {tags, rows, audit, earlier}. `rows` maps a path to its cells: label, "tag:NAME", skipped
// and key, and how they came about: origin, confirmed and "accepted:COLUMN". `audit` does the same
// for the audit's answers. `earlier` holds the label and key of each row of earlier rounds.
// A change is {rows: [{path, audit, from, to}], tag: [from, to], force}. Unless forced, it leaves a
// row alone that no longer holds `from`, so that it cannot undo what another tab did.

const KEYS = [..."123456789"];

export const tagColumn = name => `tag:${name}`;
export const isAnswer = column => column === "label" || column.startsWith("tag:");
export const tidy = name => name.normalize("NFC").trim().replace(/\s+/g, " ");
export const folded = name => name.toUpperCase().toLowerCase();
export const cellsOf = (table, path) => table.rows.get(path) ?? {};

/** A row's answer in words, or "" if it has none. */
export function answerOf(table, path) {
  const cells = cellsOf(table, path);
  const having = value => table.tags.filter(tag => cells[tagColumn(tag)] === value);
  return cells.label || having("yes").join(", ") || having("no").map(tag => `not ${tag}`).join(", ");
}

/** The columns of a row that hold predictions which the user let stand. */
export const acceptedIn = cells => Object.keys(cells).filter(column => cells[column] && cells[`accepted:${column}`]);
export const isAccepted = (table, path) => acceptedIn(cellsOf(table, path)).length > 0;
export const isDone = (table, path) => Boolean(answerOf(table, path) || cellsOf(table, path).skipped);

/** Each class or tag as {name, key, paths}, in order of key. The rows remember a class's key. */
export function classesOf(table) {
  if (table.tags.length) {
    const having = tag => [...table.rows.keys()].filter(path => cellsOf(table, path)[tagColumn(tag)] === "yes");
    return table.tags.map((name, index) => ({name, key: KEYS[index] ?? "", paths: having(name)}));
  }
  const classes = new Map();
  const claims = new Map();
  for (const [path, {label, key}] of [...(table.earlier ?? []).map(cells => [null, cells]), ...table.rows]) {
    if (!label) continue;
    if (!classes.has(label)) classes.set(label, {name: label, key: "", paths: []});
    if (path === null) classes.get(label).earlier = true;
    else classes.get(label).paths.push(path);
    if (KEYS.includes(key)) claims.set(key + label, (claims.get(key + label) ?? 0) + 1);
  }
  // A label edited in a spreadsheet keeps its old key beside it, so the commonest claim wins.
  const free = new Set(KEYS);
  for (const [claim] of [...claims].sort((a, b) => b[1] - a[1])) {
    const claimant = classes.get(claim.slice(1));
    if (!claimant.key && free.delete(claim[0])) claimant.key = claim[0];
  }
  for (const found of classes.values()) free.delete(found.key ||= [...free][0] ?? "");
  return [...classes.values()].sort((a, b) => (a.key || 10) - (b.key || 10));
}

export function applied(table, {rows: edits, tag, force}) {
  const [rows, audit] = [new Map(table.rows), new Map(table.audit)];
  let tags = table.tags;
  const [old, name] = tag ?? [];
  if (name && !tags.includes(name)) {
    tags = old ? tags.map(other => (other === old ? name : other)) : [...tags, name];
    for (const part of [rows, audit]) {
      for (const [path, {[tagColumn(old)]: value, ...rest}] of part) {
        if (value) part.set(path, {...rest, [tagColumn(name)]: value});
      }
    }
  }
  for (const edit of edits) {
    const part = edit.audit ? audit : rows;
    const cells = part.get(edit.path) ?? {};
    const holds = ([column, value]) => !(isAnswer(column) || column === "skipped") || (cells[column] ?? "") === value;
    if (force || Object.entries(edit.from).every(holds)) part.set(edit.path, {...cells, ...edit.to});
  }
  if (old && !name && ![...rows.values(), ...audit.values()].some(cells => cells[tagColumn(old)])) {
    tags = tags.filter(other => other !== old);
  }
  return {...table, tags, rows, audit};
}

export const inverse = ({rows, tag}) =>
  ({rows: rows.map(({from, to, ...row}) => ({...row, from: to, to: from})), tag: tag?.toReversed()});

/** The rows of the change that writes `edits`, a list of [path, cells]. */
export function changeOf(table, edits, audit = false) {
  const before = audit ? table.audit : table.rows;
  return [...(audit ? edits : withKeys(table, edits))].map(([path, cells]) => {
    const to = {...cells, ...provenance(cells), ...(before.get(path)?.row ? {} : {row: "yes"})}; // undoing a new row removes it
    const from = Object.keys(to).map(column => [column, before.get(path)?.[column] ?? ""]);
    return {path, audit, from: Object.fromEntries(from), to};
  });
}

/** An answer comes with its origin. An edit without one, such as a renaming, leaves that as it was. */
function provenance({origin, confirmed = "", ...cells}) {
  const marks = Object.keys(cells).filter(isAnswer).map(column => [`accepted:${column}`, origin === "accepted" ? "yes" : ""]);
  return origin === undefined ? {} : {...Object.fromEntries(marks), confirmed};
}

/** `edits`, and those that keep each class's key in one of its rows at least, and no other key. */
function withKeys(table, edits) {
  const wanted = new Map(edits);
  const keys = new Map(classesOf(table).map(({name, key}) => [name, key]));
  const after = applied(table, {rows: edits.map(([path, to]) => ({path, to})), force: true});
  const surviving = classesOf(after).map(({name}) => keys.get(name));
  const free = new Set(KEYS.filter(key => !surviving.includes(key)));
  const recorded = new Set([...after.rows.values()].filter(({label, key}) => key && key === keys.get(label)).map(({label}) => label));
  for (const [path, {label, key = ""}] of after.rows) {
    if (label && !keys.has(label)) {
      // A corrected name takes over the key of the name that it replaces.
      const choices = [keys.get(cellsOf(table, path).label), label, ...free];
      keys.set(label, choices.find(choice => free.delete(choice)) ?? "");
    }
    const proper = label ? keys.get(label) : "";
    if (key !== proper && (key || wanted.has(path) || !recorded.has(label))) wanted.set(path, {...wanted.get(path), key: proper});
    recorded.add(label);
  }
  return wanted;
}
