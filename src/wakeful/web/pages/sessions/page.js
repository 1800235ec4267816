// The chat. Whole messages come as on any live page. The reply that is still arriving is in no
// ledger, so it is asked for: often while it grows, and less often while it does not.
const QUICKEST = 80;
const SLOWEST = 600;
const REMOTE = { running: 1000, otherwise: 15000 };

const chat = () => document.getElementById("chat");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const next = (event) => new Promise((resolve) => document.addEventListener(event, resolve, { once: true }));

let updates = 0;
document.addEventListener("wakeful:updated", () => updates++);

async function followReply() {
  for (let shown = "", rest = QUICKEST; ; await pause(rest)) {
    while (chat().dataset.state !== "running") await next("wakeful:updated");
    while (document.hidden) await next("visibilitychange");
    const [began, before] = [performance.now(), updates];
    const response = await wakeful.request(`${location.pathname}/arriving`).catch(() => null);
    const html = response?.headers.get("content-type").startsWith("text/html") && (await response.text().catch(() => "")).trim();
    // Once it is whole it is blank here, and stays on view until the page brings the message.
    const grew = html && html !== shown && updates === before;
    if (grew) wakeful.show((shown = html), document.getElementById("arriving"));
    rest = Math.max(grew ? QUICKEST : Math.min(rest * 1.3, SLOWEST), (performance.now() - began) * 2);
  }
}

/** A paired device tells this host of no change. */
async function followDevice() {
  for (;;) {
    const isIdle = chat().dataset.state === "idle";
    await (isIdle ? Promise.race([pause(REMOTE.otherwise), next("wakeful:updated")]) : pause(REMOTE.running));
    if (!document.hidden) await wakeful.refresh({ quietly: true }).catch(() => {});
  }
}

const hasKeyboard = matchMedia("(pointer: fine)").matches;

document.addEventListener("keydown", (event) => {
  const isPlainEnter = event.key === "Enter" && !(event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing);
  if (!hasKeyboard || !isPlainEnter || !event.target.matches("#say textarea")) return;
  event.preventDefault();
  event.target.form.requestSubmit(event.target.form.querySelector("button"));
});

document.addEventListener("submit", ({ target }) => {
  if (target.id === "say") chat().querySelector(".transcript").lastElementChild.scrollIntoView(false);
});

if (document.getElementById("arriving")) {
  followReply();
  if ("remote" in chat().dataset) followDevice();
  if (hasKeyboard) document.querySelector("#say textarea")?.focus();
}
