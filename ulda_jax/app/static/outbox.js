// Commands that are not saved yet, kept in the browser across reloads and restarts of the app.

/** A browser may refuse to store anything, or be full. */
function attempt(action, otherwise) {
  try {
    return action();
  } catch {
    return otherwise;
  }
}

export class Outbox {
  isSafe = true; // whether the tab could be closed now
  #tab = Math.random().toString(36).slice(2);

  /** Sends what other tabs left for the table of this `name`. If one is still open, the server takes each once. */
  start(store, name) {
    const prefix = `ulda_jax:${name}:outbox:`;
    const left = attempt(() => Object.keys(localStorage), []).filter(key => key.startsWith(prefix));
    const commands = left.flatMap(key => attempt(() => JSON.parse(localStorage.getItem(key)), null) ?? []);
    store.listen(() => {
      const key = prefix + this.#tab;
      this.isSafe = attempt(() => (store.pending.length ? localStorage.setItem(key, JSON.stringify(store.pending)) : localStorage.removeItem(key)) ?? true, false);
    });
    for (const command of commands.sort((a, b) => a.time - b.time)) store.send(command);
    if (this.isSafe) left.forEach(key => localStorage.removeItem(key));
  }
}
