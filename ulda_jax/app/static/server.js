// Talking to the server. Addresses are relative, so each carries the token and any proxy's prefix.

const GONE = "The app does not answer. If it has stopped, run the same command again.";
const RESTARTED = "The app was started again. Open the address that it printed.";

/** The response, or an error in the user's words. A `final` one is not worth trying again. */
export async function request(address, body) {
  const options = body && {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  const response = await fetch(address, options).catch(() => null);
  if (response?.ok) return response;
  if (!response?.headers.has("X-Ulda")) throw new Error(GONE);
  if (response.status === 403) throw new Error(RESTARTED);
  throw Object.assign(new Error(await response.text()), {final: [400, 413].includes(response.status)});
}

export const ask = async (address, body) => (await request(address, body)).json();

/** Follows the server's state, and so what other tabs and programs do to the table and the folder. */
export class Connection {
  state = {phase: "loading", task: "Starting", done: 0, total: 0};
  failure = "";
  rows = new Map();
  table = {rowOf: path => this.rows.get(path) ?? {}, tags: [], classes: [], actions: [], audit: [], tally: {}, revision: 0};
  #pictures = new Map(); // the digest of each image that a screen has been given

  /** Changes whenever the predictions may have. */
  get stamp() { return `${this.tableStamp} ${this.state.embedded} ${this.state.tuning}`; }
  get tableStamp() { return String(this.table.revision); }
  get isEmbedding() { return this.state.tuning || this.state.embedded < this.state.images; }

  async poll() {
    try {
      const state = await this.ask("state");
      if (state.phase === "ready" || this.state.phase !== "ready") this.state = state;
      this.failure = "";
    } catch (error) {
      this.failure = error.message;
    }
  }

  /** As `ask`, and takes in whatever the answer tells of the table and the pictures. */
  async ask(address, body) {
    const answer = await ask(`${address}?revision=${this.table.revision}`, body);
    const table = answer.table?.revision > this.table.revision ? answer.table : null; // answers may overtake each other
    if (table) {
      for (const [path, row] of table.rows) this.rows.set(path, row);
      this.table = {...this.table, ...table, rows: null};
    }
    for (const [path, digest] of Object.entries({...table?.pictures, ...answer.pictures})) this.#pictures.set(path, digest);
    return answer;
  }

  /** What a command was given in view of, so that it means the same however long it waits. */
  context({answers = {}}) {
    return {seen: this.table.version, pictures: Object.fromEntries(Object.keys(answers).map(path => [path, this.#pictures.get(path)]))};
  }

  keep(command) { return this.ask("command", {...command, age: Math.max(0, Date.now() - command.time) / 1000}); }

  /** After files were renamed, changed or removed. Resolves to the paths that no longer mean the pictures that they did. */
  async lostPaths(shown) {
    const before = new Map(this.#pictures);
    const paths = [...new Set([...shown, ...before.keys()])];
    const {pictures} = await this.ask("pictures", {paths});
    const lost = paths.filter(path => !Object.hasOwn(pictures, path) || (before.get(path) ?? pictures[path]) !== pictures[path]);
    for (const path of lost) if (!Object.hasOwn(pictures, path)) this.#pictures.delete(path);
    return new Set(lost);
  }

  about = path => ({path, ...(this.#pictures.has(path) ? {picture: this.#pictures.get(path)} : {losses: this.state.losses})});

  /** Null if there is no such image. Only a region has the sizes "within" and "small within". */
  imageOf = (path, size) => {
    if (this.rows.get(path)?.absent || (size.endsWith("within") && !this.state.hasRegions)) return null;
    return `image?${new URLSearchParams({...this.about(path), size})}`;
  };
}

/** Runs `load` one call at a time. Calls made meanwhile become one more, so the last word is fresh. */
export function oneAtATime(load) {
  let [running, again] = [false, false];
  return async () => {
    again = true;
    if (running) return;
    running = true;
    while (again) {
      again = false;
      await load();
    }
    running = false;
  };
}
