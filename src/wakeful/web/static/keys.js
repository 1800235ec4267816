// Shortcuts. An element with data-key="n" or data-key="g t" is clicked, or if it is a field, focused.
"use strict";

let prefix = "";

function moveAlongRows(step) {
  const rows = [...document.querySelectorAll("main a.title")].filter((it) => it.offsetParent);
  rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const chord = event.ctrlKey || event.metaKey;
  if (key === "Escape") {
    const menu = document.querySelector(".menu[open]");
    menu?.removeAttribute("open");
    menu?.firstElementChild.focus();
  } else if (key === "Enter" && chord && target.matches("textarea")) {
    target.form?.querySelector("button.primary")?.click();
  }
  const isTyping = target.matches(CONTROLS) && target.type !== "checkbox";
  if (chord || event.altKey || isTyping || document.querySelector("dialog[open]")) return;
  const element = [...document.querySelectorAll("[data-key]")].find((it) => it.dataset.key === prefix + key);
  prefix = key === "g" && !prefix ? "g " : "";
  if (element) {
    event.preventDefault();
    element.matches(CONTROLS) ? element.focus() : element.click();
  } else if (key === "j" || key === "k") {
    moveAlongRows(key === "j" ? 1 : -1);
  }
});
