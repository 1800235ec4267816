// When a secret arrives to be shown once, the dialog that asked for it is emptied and closed.
document.addEventListener("wakeful:updated", () => {
  const fresh = document.querySelector("[data-fresh]");
  if (!fresh) return;
  delete fresh.dataset.fresh;
  const dialog = document.querySelector("dialog[open]");
  dialog?.querySelector("form").reset();
  dialog?.close();
  fresh.focus();
});
