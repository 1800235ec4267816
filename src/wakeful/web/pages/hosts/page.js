// A host that falls silent says nothing, so a fleet is looked at again now and then.
if (document.getElementById("fleet")) {
  setInterval(() => document.hidden || wakeful.refresh({ quietly: true }).catch(() => {}), 5000);
}
