// The dialog that renames a class or merges it into another.

import {button, count, el, showDialog} from "shared/dom.js";
import {tidy} from "shared/table.js";

export const LONGEST_NAME = 200;

export function openRename(labels, {name, count: images, earlier}) {
  const others = labels.classes.map(other => other.name).filter(other => other !== name);
  const field = el("input", {value: name, required: true, maxLength: LONGEST_NAME, oninput: check});
  const submit = el("button.primary", {}, "Rename");

  function check() {
    const taken = others.includes(tidy(field.value));
    field.setCustomValidity(taken && labels.tagged ? "Another tag has this name." : "");
    submit.textContent = taken && !labels.tagged ? "Merge" : "Rename";
  }

  function finish(chosen) {
    if (chosen && chosen !== name) labels.rename(name, chosen);
    dialog.close();
  }

  const dialog = el("dialog.form", {ariaLabel: "Rename"},
    el("form", {method: "dialog", onsubmit: () => finish(tidy(field.value))},
      el("h2", {}, `Rename ${name}`),
      el("p.quiet", {}, `It has ${count(images, "image")}`, earlier ? " here. Those of earlier rounds keep the old name." : ". You can undo this."),
      el("label", {}, "New name", field),
      el("div.actions", {}, submit, button("Cancel", () => dialog.close())),
      !labels.tagged && others.length > 0 && [
        el("p.quiet", {}, "Or merge it into:"),
        el("div.actions", {}, others.map(other => button(other, () => finish(other)))),
      ]));
  showDialog(dialog);
  field.select();
}
