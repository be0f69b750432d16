// The search box, which the address always agrees with, so that it can be sent to a colleague.

/** @import { KeyState } from "./snapshot.d.ts" */
import { byId } from "./dom.js";

const box = /** @type {HTMLInputElement} */ (byId("search"));

export const query = () => (box.value ? `?${new URLSearchParams({ search: box.value })}` : "");

/** The manager's own rule, for when it does not answer. @param {KeyState} key */
export function matches({ controller, key, state, contested, error, waitingFor }) {
  const texts = [controller, key, state, contested ? "contested" : "", error, waitingFor];
  const text = texts.join(" ").toLowerCase();
  return box.value
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/** @param {() => void} changed */
export function followSearch(changed) {
  const fromAddress = () => {
    box.value = new URLSearchParams(location.search).get("search")?.slice(0, box.maxLength) ?? "";
  };
  const toAddress = () => {
    changed();
    history.replaceState(null, "", `${location.pathname}${query()}${location.hash}`);
  };
  fromAddress();
  box.addEventListener("input", toAddress);
  addEventListener("popstate", () => {
    fromAddress();
    changed();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && event.target === box) {
      box.value = "";
      toAddress();
    } else if (event.key === "/" && event.target !== box && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      box.focus();
    }
  });
}
