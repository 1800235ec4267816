const chosen = document.getElementById("chosen");

// Too large a file is refused here, before minutes are spent on sending it.
document.addEventListener("change", ({ target }) => {
  if (target.type !== "file") return;
  if (target.files[0]?.size > Number(target.dataset.largest)) {
    target.value = "";
    wakeful.toast(target.dataset.tooLarge, "bad");
  }
  chosen.value = target.files[0]?.name ?? "";
});

document.addEventListener("click", ({ target }) => {
  const record = target.closest("[data-record]")?.dataset.record;
  if (record) document.getElementById("to-task-record").value = record;
});
