// Shortcuts that hold on a Mac and on every keyboard layout.

const mac = /Mac|iPhone|iPad/.test(navigator.platform);
export const CTRL = mac ? "⌘" : "Ctrl+";
export const ALT = mac ? "⌥" : "Alt+";

/** Ctrl or ⌘ with a letter. A layout without Latin letters goes by the key's place. */
export function isCommand(event, letter) {
  if (!(event.ctrlKey || event.metaKey) || event.altKey || event.shiftKey) return false;
  const latin = /^[\x20-\x7e]$/.test(event.key);
  return latin ? event.key.toLowerCase() === letter : event.code === `Key${letter.toUpperCase()}`;
}

/** The digit pressed, in any script, or "". With Alt a Mac types a symbol, so the place counts. */
export function digitOf(event) {
  if (event.ctrlKey || event.metaKey) return "";
  if (/^\d$/.test(event.key)) return event.key;
  const place = event.code.match(/^Digit(\d)$/)?.[1] ?? "";
  return event.altKey || /^\p{Nd}$/u.test(event.key) ? place : "";
}

/** Give `handle` each key that no dialog or control needs. It returns whether it used the key. */
export function onKeys(handle) {
  addEventListener("keydown", event => {
    if (event.isComposing || event.keyCode === 229 || document.querySelector("dialog[open]")) return;
    const plain = !event.ctrlKey && !event.metaKey;
    const activates = plain && ["Enter", " "].includes(event.key);
    if (activates && event.target.matches("button, a, summary")) {
      if (event.repeat) event.preventDefault(); // or a held key would answer image after image
      return;
    }
    if (event.target.matches("input:not(.answer)") || (event.target.matches("select") && plain && !digitOf(event))) return;
    if (handle(event)) event.preventDefault();
  });
}
