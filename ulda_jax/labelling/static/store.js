// The table as the page knows it: what is safely kept, with the commands on their way on top.

import {applied} from "shared/table.js";

const RETRY_MS = 1000;

export class Store {
  pending = [];
  failure = ""; // why the pending commands wait
  refusal = ""; // why the last one was dropped
  #keeper;
  #listeners = [];

  /** `keeper.table` is what is kept, and `keeper.keep(command)` resolves once a command is in it. */
  constructor(keeper) {
    this.#keeper = keeper;
    this.update();
  }

  listen(listener) { this.#listeners.push(listener); }

  /** Its id lets the server apply a command once, however often it arrives. */
  send(command) {
    const id = [...crypto.getRandomValues(new Uint8Array(7))].map(byte => byte.toString(16).padStart(2, "0")).join("");
    this.refusal = "";
    const first = this.pending.push({id, time: Date.now(), ...this.#keeper.context?.(command), ...command}) === 1;
    this.update();
    if (first) this.#drain();
  }

  update() {
    const kept = this.#keeper.table;
    this.table = applied(kept, this.pending.filter(({id}) => kept.actions.every(action => action.id !== id)));
    for (const listener of this.#listeners) listener();
  }

  async #drain() {
    while (this.pending.length) {
      try {
        await this.#keeper.keep(this.pending[0]);
        this.pending.shift();
        this.failure = "";
      } catch (error) {
        if (error.final) {
          this.pending.shift();
          this.refusal = `Not saved: ${error.message}`;
        }
        this.failure = error.final ? "" : error.message;
      }
      this.update();
      if (this.failure) await new Promise(resolve => setTimeout(resolve, RETRY_MS));
    }
  }
}
