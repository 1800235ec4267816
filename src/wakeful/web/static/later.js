// A part of a page that waits on another machine comes after the rest, and is kept up to date:
//   <div id="…" data-keep data-later="/its/address">
const EVERY = 15000;
const place = document.querySelector("[data-later]");
let loading = false;
let stale = false;
let showing = false;

async function load() {
  stale = true;
  if (loading || document.hidden) return;
  loading = true;
  try {
    stale = false;
    const response = await wakeful.request(place.dataset.later);
    const text = await response.text();
    if (response.headers.get("content-type").startsWith("text/html")) {
      showing = true;
      wakeful.show(text, place);
      showing = false;
    } else place.textContent = JSON.parse(text).error;
  } catch {
    // The live stream reports a host that is gone.
  }
  loading = false;
  if (stale) load();
}

if (place) {
  document.addEventListener("wakeful:updated", () => showing || load());
  document.addEventListener("visibilitychange", () => stale && load());
  setInterval(load, EVERY); // Nobody tells us when a device comes or goes.
  load();
}
