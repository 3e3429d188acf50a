// Talking to the server. Addresses are relative, so each carries the token and any proxy's prefix.

const GONE = "The app does not answer. If it has stopped, run the same command again.";
const RESTARTED = "The app was started again. Open the address that it printed.";

let renewal = null; // {secret, port}, from which the token of the next start follows

/** The response, or an error in the user's words. A `final` one is not worth trying again. */
export async function request(address, body) {
  const options = body && {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  const send = () => fetch(address, options).catch(() => null);
  let response = await send();
  if (response?.status === 403 && await renewToken(response.headers.get("X-Ulda-Salt"))) response = await send();
  if (response?.ok) return response;
  // A proxy answers for an app that has stopped.
  if (!response?.headers.has("X-Ulda-Salt")) throw new Error(GONE);
  if (response.status === 403) throw new Error(RESTARTED);
  throw Object.assign(new Error(await response.text()), {final: [400, 413].includes(response.status)});
}

export const ask = async (address, body) => (await request(address, body)).json();

/** The other side is `Access.token`, in access.py. */
async function renewToken(salt) {
  if (!salt || !renewal || !crypto.subtle) return false;
  const bytes = text => new TextEncoder().encode(text);
  const key = await crypto.subtle.importKey("raw", bytes(renewal.secret), {name: "HMAC", hash: "SHA-256"}, false, ["sign"]);
  const signed = new Uint8Array(await crypto.subtle.sign("HMAC", key, bytes(`${renewal.port} ${salt}`)));
  const token = [...signed.slice(0, 16)].map(byte => byte.toString(16).padStart(2, "0")).join("");
  history.replaceState(null, "", `../${token}/${location.hash}`);
  return true;
}

/** Follows the server's state, and so what other tabs and programs do to the table. */
export class Connection {
  state = {phase: "loading", task: "Starting", done: 0, total: 0};
  failure = "";
  table = {tags: [], rows: new Map(), audit: new Map(), missing: new Set()};
  #start = "";
  #version = -1;

  /** Changes whenever the predictions may have. */
  get stamp() { return `${this.#start} ${this.#version} ${this.state.embedded}`; }
  get tableStamp() { return `${this.#start} ${this.#version}`; }
  get isEmbedding() { return this.state.embedded < this.state.images; }

  async poll() {
    try {
      const state = await ask(`state?${new URLSearchParams({start: this.#start, version: this.#version})}`);
      renewal = state.renewal;
      this.#take(state.table);
      this.failure = "";
      if (state.phase === "ready" || this.state.phase !== "ready") this.state = state;
      else this.failure = state.problem || "The app is starting again.";
    } catch (error) {
      this.failure = error.message;
    }
  }

  /** Resolves to the table, once the change is in it. */
  async change(change, address = "change") {
    this.#take(await ask(address, change));
    return this.table;
  }

  imageOf = (path, size) => (this.table.missing.has(path) ? null : `image?${new URLSearchParams({path, size})}`);

  #take(table) {
    if (!table || (table.start === this.#start && table.version <= this.#version)) return; // answers may overtake each other
    [this.#start, this.#version] = [table.start, table.version];
    this.table = {tags: table.tags, rows: new Map(table.rows), audit: new Map(table.audit), missing: new Set(table.missing)};
  }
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
