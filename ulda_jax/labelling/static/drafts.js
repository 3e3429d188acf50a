// The offline page's commands in the browser's storage, which its tabs share.

import {applied} from "shared/table.js";

export class Drafts {
  /** Whether the browser lets a local file store anything. */
  works = true;
  found = false;
  #name;
  #blank;
  #commands = [];

  constructor(pageId, blank) {
    [this.#name, this.#blank] = [`ulda_jax:${pageId}:commands`, blank];
    this.#try(() => {
      localStorage.setItem(`${this.#name}:trial`, "");
      localStorage.removeItem(`${this.#name}:trial`);
    });
  }

  /** The latest table of any tab. If the storage has been cleared, this tab's own. */
  get table() {
    this.#try(() => {
      const stored = JSON.parse(localStorage.getItem(this.#name));
      this.found ||= stored !== null;
      this.#commands = stored ?? this.#commands;
    });
    return applied(this.#blank, this.#commands);
  }

  keep(command) {
    this.#commands = [...this.#commands, command];
    this.#try(() => localStorage.setItem(this.#name, JSON.stringify(this.#commands)));
  }

  #try(action) {
    try {
      if (this.works) action();
    } catch {
      this.works = false;
    }
  }
}
