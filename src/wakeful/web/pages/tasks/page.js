// Choosing tasks for a bulk action.
const boxes = () => [...document.querySelectorAll("[name=_each]")];

function count() {
  const label = document.getElementById("chosen");
  const all = document.getElementById("all");
  const chosen = boxes().filter((box) => box.checked).length;
  if (label) label.textContent = label.dataset.words.replace("#", chosen);
  if (all) Object.assign(all, { checked: chosen === boxes().length, indeterminate: chosen > 0 && chosen < boxes().length });
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "all") for (const box of boxes()) box.checked = target.checked;
  count();
});
document.addEventListener("reset", () => setTimeout(count));
document.addEventListener("wakeful:updated", count);
count();
