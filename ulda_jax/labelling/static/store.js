// The table as the page knows it: what is safely kept, with the changes on their way on top.

import {applied} from "shared/table.js";

const RETRY_MS = 1000;

export class Store {
  pending = [];
  failure = ""; // why the pending changes wait
  refusal = ""; // why the last one was dropped
  #kept;
  #keep;
  #listeners = [];

  /** `keep(change)` resolves to the whole table, once the change is safe in it. */
  constructor(table, keep) {
    this.#keep = keep;
    this.receive(table);
  }

  isAt(table) { return this.#kept === table; }
  listen(listener) { this.#listeners.push(listener); }

  receive(table) {
    this.#kept = table;
    this.#update();
  }

  send(change) {
    this.refusal = "";
    // Ids sort by time, and let the server apply a change once however often it arrives.
    const id = `${Date.now()}-${String(this.pending.length).padStart(4, "0")}-${Math.random().toString(36).slice(2)}`;
    const first = this.pending.push({id, ...change}) === 1;
    this.#update();
    if (first) this.#drain();
  }

  async #drain() {
    while (this.pending.length) {
      try {
        this.#kept = await this.#keep(this.pending[0]);
        this.pending.shift();
        this.failure = "";
      } catch (error) {
        if (error.final) {
          this.pending.shift();
          this.refusal = `Not saved: ${error.message}`;
        }
        this.failure = error.final ? "" : error.message;
      }
      this.#update();
      if (this.failure) await new Promise(resolve => setTimeout(resolve, RETRY_MS));
    }
  }

  #update() {
    this.table = this.pending.reduce(applied, this.#kept);
    for (const listener of this.#listeners) listener();
  }
}
