// Refreshes the page in place. Open folds, scroll positions, a selection and the search box stay.
const every = 1000 * document.documentElement.dataset.refresh;

// Each element with a name that survives a refresh: its section, its words, and its place there.
function named(selector) {
  const counts = {};
  return [...document.querySelectorAll(selector)].map((element) => {
    const words = element.querySelector("summary")?.textContent.replace(/[\d,]+|s\b/g, "");
    const name = `${element.closest("[id]").id} ${words}`;
    counts[name] = (counts[name] || 0) + 1;
    return [`${name} ${counts[name]}`, element];
  });
}

function reopen() {
  for (const [name, fold] of named("details")) fold.open = history.state?.[name] ?? fold.open;
}

function show(fresh) {
  document.title = fresh.title;
  document.querySelector("header").replaceWith(fresh.querySelector("header"));
  if (!getSelection().isCollapsed) return;
  const offsets = new Map(named(".roll").map(([name, roll]) => [name, roll.scrollTop]));
  const top = scrollY;
  document.querySelector("main").replaceWith(fresh.querySelector("main"));
  reopen();
  for (const [name, roll] of named(".roll")) roll.scrollTop = offsets.get(name) ?? 0;
  scrollTo(scrollX, top);
}

async function refresh() {
  const silent = document.getElementById("silent");
  try {
    const address = new URL(location);
    address.searchParams.set("refresh", "1");
    const reply = await fetch(address, { signal: AbortSignal.timeout(every) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!fresh.querySelector("main")) throw new Error("not a page of healer's");
    show(fresh);
    silent.hidden = true;
  } catch {
    silent.hidden = false;
    document.title = "No answer from healer";
  }
  setTimeout(refresh, every);
}

document.addEventListener("toggle", () => {
  const folds = named("details").map(([name, fold]) => [name, fold.open]);
  history.replaceState({ ...history.state, ...Object.fromEntries(folds) }, "");
}, true);
reopen();
setTimeout(refresh, every);
