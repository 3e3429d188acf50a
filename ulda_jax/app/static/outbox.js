// Changes that are not saved yet, kept in the browser across reloads and restarts of the app.

const home = new URL("..", location).pathname; // the address without its token, the same at each start
const prefix = `ulda_jax:${home.split("/").at(-2)}:`;
const COOKIE_LENGTH = 3500;
const MOST_COOKIES = 16;
const COOKIE_SECONDS = 400 * 24 * 3600; // the most that browsers allow

/** A browser may refuse to store anything, or be full. */
function attempt(action, otherwise) {
  try {
    return action();
  } catch {
    return otherwise;
  }
}

const recall = (name, otherwise) => attempt(() => JSON.parse(localStorage.getItem(prefix + name)), null) ?? otherwise;
const remember = (name, value) => attempt(() => localStorage.setItem(prefix + name, JSON.stringify(value)) ?? true, false);

// Local storage belongs to one port, and cookies to all, so they reach an app that comes back on
// another. Their path keeps them from other programs' servers. Behind a proxy the origin never changes.
const usesCookies = home.split("/").length === 3;
const cookiesOf = start => document.cookie.split("; ").map(cookie => cookie.split("=")).filter(([name]) => name.startsWith(start));
const setCookie = (name, value, seconds) => { document.cookie = `${name}=${value}; path=${home}; max-age=${seconds}; samesite=strict`; };

function inCookies(tab) {
  const parts = cookiesOf(`outbox.${tab}.`).sort(([a], [b]) => a.localeCompare(b, "en", {numeric: true}));
  return attempt(() => JSON.parse(decodeURIComponent(parts.map(([, value]) => value).join(""))), []);
}

function toCookies(tab, changes) {
  for (const [name] of cookiesOf(`outbox.${tab}.`)) setCookie(name, "", 0);
  const parts = changes.length ? encodeURIComponent(JSON.stringify(changes)).match(RegExp(`.{1,${COOKIE_LENGTH}}`, "g")) : [];
  if (parts.length <= MOST_COOKIES) parts.forEach((part, index) => setCookie(`outbox.${tab}.${index}`, part, COOKIE_SECONDS));
}

function forget(tab) {
  attempt(() => localStorage.removeItem(`${prefix}outbox:${tab}`));
  toCookies(tab, []);
}

/** Keeps the store's unsaved changes in the browser, and sends those that earlier tabs left there. */
export class Outbox {
  isSafe = true; // whether the tab could be closed now
  #tab = Math.random().toString(36).slice(2);
  #store;

  constructor(store) {
    this.#store = store;
    store.listen(() => this.#keep());
  }

  /** A tab that is still open may send them too. The server takes each once. */
  resend() {
    const stored = attempt(() => Object.keys(localStorage), []).filter(key => key.startsWith(`${prefix}outbox:`));
    const tabs = new Set([...stored.map(key => key.split(":").at(-1)), ...cookiesOf("outbox.").map(([name]) => name.split(".")[1])]);
    tabs.delete(this.#tab);
    const changes = new Map([...tabs].flatMap(tab => [...recall(`outbox:${tab}`, []), ...inCookies(tab)]).map(change => [change.id, change]));
    for (const id of [...changes.keys()].sort()) this.#store.send({...changes.get(id), late: true});
    if (this.isSafe) tabs.forEach(forget);
  }

  #keep() {
    const {pending, failure} = this.#store;
    if (failure) for (const change of pending) change.late = true;
    if (!pending.length) forget(this.#tab);
    this.isSafe = !pending.length || remember(`outbox:${this.#tab}`, pending);
    if (usesCookies && pending.some(({late}) => late)) toCookies(this.#tab, pending);
  }
}
