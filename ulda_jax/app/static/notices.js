// What the user must be told: what stands in the way, and news that they can dismiss.

import {button, el, fill} from "shared/dom.js";

export function noticeBoard({store, connection, outbox}) {
  const element = el("div.notices", {role: "alert"});
  const dismissed = new Set(); // the server remembers them too, for other tabs
  let shown = "";

  function dismiss(id, undo) {
    dismissed.add(id);
    if (undo) store.send({verb: "undo", action: undo});
    connection.ask("dismiss", {id}).catch(() => {});
    render();
  }

  function problem() {
    const text = connection.failure || connection.state.problem || store.failure || store.refusal;
    if (!text || !store.failure) return text;
    return `${text} Your labels wait in this ${outbox.isSafe ? "browser" : "tab, so keep it open"}, and are saved as soon as they can be.`;
  }

  function render() {
    const news = (connection.state.notices ?? []).filter(({id}) => !dismissed.has(id));
    const summary = JSON.stringify([problem(), news.map(({id}) => id)]);
    if (summary === shown) return; // or a screen reader would read them out at every poll
    shown = summary;
    fill(element,
      problem() && el("p.notice.warning", {}, problem()),
      news.map(({id, text, undo}) => el("p.notice", {}, el("span", {}, text),
        undo && button("Put them back", () => dismiss(id, undo)),
        button("OK", () => dismiss(id), {name: `dismiss ${id}`}))));
  }

  return {element, render};
}
