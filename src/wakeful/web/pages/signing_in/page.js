// The link's secret is in the fragment. It is spent only in a page that a person is looking at.
const form = document.getElementById("by-link");

function spendLink() {
  if (!location.hash || document.hidden || document.prerendering) return;
  form.elements.link.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.requestSubmit();
}

addEventListener("hashchange", spendLink);
document.addEventListener("visibilitychange", spendLink);
document.addEventListener("prerenderingchange", spendLink);
spendLink();
