// The cookie alone opens no page, as servers on other ports are sent it too. A link therefore
// leads to this script, which asks again with the key. It blocks the parser on purpose: the last
// page then stays on screen, and anchors, scroll positions and scripts work as on any load.
{
  const asked = new XMLHttpRequest();
  asked.open("GET", location.href, false);
  asked.setRequestHeader("Accept", "text/html");
  asked.setRequestHeader("Wakeful-Key", localStorage.getItem("key") || "none");
  asked.send();
  if (new URL(asked.responseURL).pathname !== location.pathname) location.replace(asked.responseURL);
  else if (asked.getResponseHeader("Content-Type")?.startsWith("text/html")) document.write(asked.responseText);
  else document.write("<body><pre></pre>"), (document.querySelector("pre").textContent = asked.responseText);
}
