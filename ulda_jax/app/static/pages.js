// Paging through a list that shrinks and changes its order with every answer.
//
// A page's images stay in place. The next page is the start of the list, less the pages before it.

export class Pages {
  query = {list: null, surest: true};
  view = null; // the server's last answer
  items = []; // {path, prediction: {text, answer, confidence}, note, changed}
  turning = true; // `items` are still those of the page before
  #passed = []; // the paths of each earlier page
  #held = null; // the paths of this one, once they are known
  #first = new Map(); // each image's prediction when the page was opened
  #turns = 0;

  get number() { return this.#passed.length + 1; }
  get count() { return this.number + (this.view?.more ?? 0); }

  open(query) {
    this.query = {...this.query, ...query};
    this.#passed = [];
    this.#turn(null);
  }

  refill() { this.#turn(null); }
  previous() { if (this.#passed.length) this.#turn(this.#passed.pop()); }

  next() {
    if (this.turning || this.number >= this.count) return;
    this.#passed.push(this.#held);
    this.#turn(null);
  }

  /** Resolves to whether another page has arrived, and not just news of this one. */
  async load(connection) {
    const turns = this.#turns;
    const view = await connection.ask("review", {...this.query, passed: this.#passed.flat(), held: this.#held});
    if (turns !== this.#turns) return false;
    if (!view.items.length && this.#passed.length) {
      this.previous();
      return this.load(connection);
    }
    const turned = this.turning || !this.#held;
    if (turned) this.#first = new Map(view.items.map(({path, prediction}) => [path, prediction?.text]));
    const expected = path => (view.list.predicts ? view.list.title : this.#first.get(path));
    this.items = view.items.map(item => ({...item, changed: Boolean(item.prediction) && item.prediction.text !== expected(item.path)}));
    this.#held = view.items.length ? view.items.map(({path}) => path) : null;
    [this.view, this.turning, this.query.list] = [view, false, view.list.id];
    return turned;
  }

  #turn(held) {
    [this.#held, this.turning] = [held, true];
    this.#turns += 1;
  }
}
