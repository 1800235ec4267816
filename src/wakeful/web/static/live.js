// A page names what it shows, as in data-live="task run_5c1e", and is refreshed when that changes.
// A browser allows six connections to a host, so one visible tab listens and tells the others.
"use strict";

const tabs = new BroadcastChannel("live");
const EVERYTHING = "*";
let stale = false;
let refreshing = false;
let listening;

function onChange(message) {
  if (message === "signed-out") return refresh({ quietly: true }).catch(() => {});
  document.getElementById("offline").hidden = message !== "offline";
  if (message === "offline") return;
  const wanted = ["change", ...app().dataset.live.trim().split(" ")];
  const concerns = (key) => wanted.some((it) => key.startsWith(it) || it.startsWith(key));
  if (message === EVERYTHING || message.split(" ").some(concerns)) catchUp();
}

/** One refresh at a time, with a rest that grows with the host's load and with time spent busy. */
async function catchUp() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  for (let round = 1; stale && !document.hidden && !isSelecting(); round++) {
    stale = false;
    const began = performance.now();
    await refresh({ quietly: true }).catch(() => {}); // The stream reports a host that is gone.
    const rest = Math.max(Math.min(round * 200, 1000), (performance.now() - began) * 5);
    await new Promise((resolve) => setTimeout(resolve, Math.min(rest, 5000)));
  }
  refreshing = false;
}

const isSelecting = () => !getSelection().isCollapsed && !document.activeElement.matches(CONTROLS);

function listen(signal) {
  const tell = (message) => (onChange(message), tabs.postMessage(message));
  return new Promise((resolve) => {
    let source;
    const connect = () => {
      if (signal.aborted) return;
      source = new EventSource(app().dataset.stream);
      source.onopen = () => tell(EVERYTHING);
      source.onmessage = ({ data }) => {
        if (data === "signed-out") source.close(), setTimeout(connect, 2000);
        tell(data);
      };
      source.onerror = () => {
        setTimeout(() => signal.aborted || source.readyState === EventSource.OPEN || tell("offline"), 1000);
        // The browser gives up on an answer that is no stream, such as a proxy's error page.
        if (source.readyState === EventSource.CLOSED) catchUp(), setTimeout(connect, 3000);
      };
    };
    signal.addEventListener("abort", () => (source?.close(), resolve()));
    connect();
  });
}

function followChanges() {
  listening?.abort();
  if (document.hidden) return;
  const { signal } = (listening = new AbortController());
  // Locks need HTTPS or loopback. Elsewhere each visible tab listens, and hidden ones do not.
  if (!navigator.locks) return listen(signal);
  navigator.locks.request("live", { signal }, () => listen(signal)).catch(() => {});
  navigator.locks.query().then(({ pending }) => pending.length && catchUp());
}

if (app().dataset.live) {
  tabs.onmessage = ({ data }) => onChange(data);
  document.addEventListener("visibilitychange", followChanges);
  document.addEventListener("selectionchange", () => stale && catchUp());
  addEventListener("pagehide", () => listening?.abort());
  followChanges();
}
