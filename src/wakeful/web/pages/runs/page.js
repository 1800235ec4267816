// A result is read once it has been on screen. That is a change, so no GET may make it.
function markRead() {
  const form = document.getElementById("mark-read");
  if (form && !document.hidden) form.requestSubmit();
}

document.addEventListener("visibilitychange", markRead);
document.addEventListener("wakeful:updated", markRead);
markRead();
