// The label table, and what commands make of it before they are saved, as pure functions.
//
// A table is {rowOf(path), tags, classes, actions}. A row is {cells, accepted, audit, dispute}: its
// `cells` are a label or "tag:NAME"s, or skipped; `accepted` lists those that are predictions; `audit`
// has the cells given for an audit; and `dispute` has each person's. One whose image is not in the folder
// is `absent`. A class or tag is {name, key, count, example}, and an action {id, said, path}.
//
// A command is {id, verb, said, …}. With label, accept, skip, confirm and "take back" it has `answers`,
// by path: a class, {tag: true | false | null}, or null. With rename it has `old` and `new`, and with
// undo an `action`.

const KEYS = [..."123456789"];

export const tagColumn = name => `tag:${name}`;
export const tidy = name => name.normalize("NFC").trim().replace(/\s+/g, " ");
export const folded = name => name.toUpperCase().toLowerCase();
export const cellsOf = (table, path) => table.rowOf(path).cells ?? {};

/** Some cells in words, or "" if they hold no answer. */
export function inWords(cells, tags) {
  const having = value => tags.filter(tag => cells[tagColumn(tag)] === value);
  return cells.label || having("yes").join(", ") || having("no").map(tag => `not ${tag}`).join(", ");
}

export const answerOf = (table, path) => inWords(cellsOf(table, path), table.tags);
export const isAccepted = (table, path) => table.rowOf(path).accepted?.length > 0;
export const isDone = (table, path) => Boolean(answerOf(table, path) || cellsOf(table, path).skipped);

const without = (cells, unwanted) => Object.fromEntries(Object.entries(cells).filter(([column, text]) => text && !unwanted.includes(column)));
const namesIn = cells => (cells.label ? [cells.label] : Object.keys(cells).filter(column => cells[column] === "yes" && column !== "skipped").map(column => column.slice(4)));

function asCells(answer) {
  if (typeof answer === "string") return {label: answer};
  return Object.fromEntries(Object.entries(answer ?? {}).map(([tag, said]) => [tagColumn(tag), said === null ? "" : said ? "yes" : "no"]));
}

function answered(row, answer, {verb, audit}) {
  const {cells = {}, accepted = []} = row;
  const given = asCells(answer);
  const onto = before => (answer === null ? {} : without({...before, ...given}, ["skipped"]));
  if (verb === "confirm") return {...row, accepted: []};
  if (verb === "take back") return {cells: without(cells, accepted)};
  if (verb === "skip") return {...row, cells: Object.keys(cells).length ? cells : {skipped: "yes"}, audit: audit ? {skipped: "yes"} : row.audit};
  const others = accepted.filter(column => !(column in given) && answer !== null);
  return {cells: onto(cells), accepted: verb === "accept" ? [...others, ...Object.keys(given)] : others, audit: (audit || row.audit) && onto(row.audit)};
}

function renamed(row, old, name) {
  const follow = cells => cells && Object.fromEntries(Object.entries(cells).map(([column, text]) =>
    [column === tagColumn(old) ? tagColumn(name) : column, column === "label" && text === old ? name : text]));
  return {...row, cells: follow(row.cells), audit: follow(row.audit)};
}

/** The table with `commands` on top. It copies no row, so a large table costs no more. */
export function applied(kept, commands) {
  const undone = new Set(commands.map(({action}) => action));
  let [rowOf, changed, classes] = [kept.rowOf, new Map(), kept.classes.map(each => ({...each}))];
  const [actions, tagged] = [kept.actions.filter(({id}) => !undone.has(id)), kept.tags.length > 0];

  function count(name, by, path) {
    const key = KEYS.find(free => classes.every(other => other.key !== free)) ?? "";
    const found = classes.find(other => other.name === name) ?? classes[classes.push({name, key, count: 0}) - 1];
    found.count += by;
    if (by > 0) found.example ??= path;
    classes = classes.filter(each => each.count > 0 || each.earlier || tagged);
  }

  for (const command of commands.filter(({id, verb}) => verb !== "undo" && !undone.has(id))) {
    const {id, said, old, new: name, answers = {}} = command;
    if (command.verb === "rename") {
      const [before, rows, from] = [rowOf, changed, classes.find(each => each.name === old)];
      [rowOf, changed] = [path => renamed(rows.get(path) ?? before(path), old, name), new Map()];
      if (from && classes.some(each => each.name === name)) count(name, classes.splice(classes.indexOf(from), 1)[0].count);
      else if (from) from.name = name;
    }
    for (const [path, answer] of Object.entries(answers)) {
      const before = changed.get(path) ?? rowOf(path);
      changed.set(path, answered(before, answer, command));
      const [were, are] = [namesIn(before.cells ?? {}), namesIn(changed.get(path).cells ?? {})];
      for (const each of were.filter(other => !are.includes(other))) count(each, -1);
      for (const each of are.filter(other => !were.includes(other))) count(each, 1, path);
    }
    actions.push({id, said, path: Object.keys(answers).length === 1 ? Object.keys(answers)[0] : null});
  }
  if (!tagged) classes.sort((a, b) => (a.key || 10) - (b.key || 10));
  return {...kept, rowOf: path => changed.get(path) ?? rowOf(path), classes, actions, tags: tagged ? classes.map(each => each.name) : []};
}
