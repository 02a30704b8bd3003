// The personal page works without this script. With it, nothing reloads or loses your place.

const toast = document.getElementById("toast");
let toastTimer;

function say(...content) {
  toast.replaceChildren(...content);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), toast.querySelector("form") ? 20000 : 6000);
}

// Answers with a page, or with null after saying what went wrong.
async function load(url, options) {
  try {
    const response = await fetch(url, options);
    if (response.status === 401) location.reload(); // Signed out: this shows the form.
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) return page;
    say(page.querySelector("[role=alert]").textContent);
  } catch {
    say(toast.dataset.offline);
  }
  return null;
}

// Forms that are sent in place

// For each that is under way, the promise of its answer and its lane.
const pending = new Map();
let hurry;
let leaving = new Promise((resolve) => (hurry = resolve));

// A hidden page may never run again, so what waits for its turn goes now.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) hurry();
  else leaving = new Promise((resolve) => (hurry = resolve));
});

// A form waits for those of its lane, which it must not overtake. One without a lane is in all.
function send(form, button, lane) {
  const body = new URLSearchParams(new FormData(form));
  if (button?.name) body.set(button.name, button.value);
  const options = { method: "POST", body, keepalive: true, headers: { "X-In-Place": "1" } };
  const earlier = [...pending].filter(([, other]) => !lane || !other || other === lane);
  const answer = Promise.race([Promise.all(earlier.map(([one]) => one)), leaving])
    // Following a site takes as long as the site does.
    .then(() => load(form.action, { ...options, signal: AbortSignal.timeout(lane ? 20000 : 120000) }))
    .then((page) => {
      pending.delete(answer);
      if (page) copyCounts(page);
      const done = page?.getElementById("done");
      if (done) say(...done.children);
      return page;
    });
  pending.set(answer, lane);
  return answer;
}

// The next page must show what was tapped on this one. If that fails, we stay and say so.
let departure;

async function leaveOnceStored(go) {
  departure = go;
  while (pending.size) if ((await Promise.all(pending.keys())).includes(null)) return;
  if (departure === go) go();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/']:not([target], [data-more])");
  if (!link || !pending.size || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  leaveOnceStored(() => link.click());
});

function copyCounts(page) {
  for (const count of document.querySelectorAll(".sections [data-count]")) {
    const fresh = page.querySelector(`[data-count="${CSS.escape(count.dataset.count)}"]`);
    if (fresh) count.replaceChildren(...fresh.childNodes);
  }
}

// Marks

function show(cards, mark, isOn) {
  for (const card of cards) {
    const button = card.querySelector(`.marks [name=${mark}]`);
    button?.setAttribute("aria-pressed", isOn);
    button?.setAttribute("value", isOn ? "0" : "1");
    card.classList.toggle(mark, isOn);
  }
}

// For each lane with marks under way, what is known to be stored.
const stored = new Map();

async function toggle(button) {
  const { name } = button;
  const isOn = button.value === "1";
  const { entry, covers } = button.closest(".card").dataset;
  // Only saving is of one entry. Any of a story's entries may be on the page a second time.
  const ids = name === "saved" && isOn ? [entry] : covers.split(" ");
  const cards = [...document.querySelectorAll(".card")].filter(({ dataset }) =>
    (name === "read" ? dataset.covers.split(" ") : [dataset.entry]).every((id) => ids.includes(id)),
  );
  const lane = `${name} ${entry}`;
  if (!stored.has(lane)) stored.set(lane, !isOn);
  const answer = send(button.form, button, lane);
  show(cards, name, isOn);
  if (await answer) stored.set(lane, isOn);
  if ([...pending.values()].includes(lane)) return;
  show(cards, name, stored.get(lane));
  stored.delete(lane);
}

async function readAll(form) {
  if (await send(form)) show(document.querySelectorAll(".card"), "read", true);
}

async function undo(form) {
  if (await send(form)) location.reload();
}

// Sends a form, and takes the parts that it names from the page that comes back.
async function swap(form, button) {
  const page = await send(form, button);
  if (!page) return;
  const ids = form.dataset.swap.split(" ");
  for (const id of ids) {
    const fresh = page.getElementById(id);
    if (fresh) document.getElementById(id)?.replaceWith(fresh);
  }
  document.getElementById(ids[0])?.querySelector("button")?.focus({ preventScroll: true });
}

// A second tap is dropped. After a while it counts, as the reader may have stopped the first.
const sentAt = new WeakMap();

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (form.matches(".marks")) toggle(button);
  else if (form.matches(".read-all")) readAll(form);
  else if (form.matches("#toast .undo")) undo(form);
  else if (form.dataset.swap) swap(form, button);
  else if (pending.size) leaveOnceStored(() => form.requestSubmit(button));
  else if (form.method === "get" || Date.now() - (sentAt.get(form) ?? 0) > 5000) {
    sentAt.set(form, Date.now());
    return form.dataset.slow && say(form.dataset.slow);
  }
  event.preventDefault();
});

// Going back to a refused form must not ask to send it again.
if (toast.dataset.refused) history.replaceState(null, "", toast.dataset.refused);

// A page that the browser has kept whole has the marks and counts of then.
addEventListener("pageshow", (event) => event.persisted && location.reload());

function readOnOpening(event) {
  const card = event.target.closest("a[target]")?.closest(".card");
  const button = card?.querySelector(".marks [name=read][value='1']");
  if (button && event.button < 2) toggle(button);
}
document.addEventListener("click", readOnOpening);
document.addEventListener("auxclick", readOnOpening);

// Sharing: by the device's own sheet, or else the clipboard, or else the link is shown.

document.addEventListener("click", async (event) => {
  const link = event.target.closest(".share")?.closest(".card").querySelector(".headline a");
  if (!link) return;
  try {
    if (navigator.share) return await navigator.share({ title: link.textContent, url: link.href });
    await navigator.clipboard.writeText(link.href);
    say(toast.dataset.copied);
  } catch (error) {
    if (error.name !== "AbortError") say(link.href);
  }
});

// The next page of a list

let pagesAdded = 0;
let isRestoring = false;

// Answers with what it has added, or with null.
async function showMore(link) {
  const page = link && (await load(link.href));
  if (!page || !link.isConnected) return null;
  const added = [...page.querySelectorAll(`#${link.dataset.more} > *`)];
  document.getElementById(link.dataset.more).append(...added);
  link.replaceWith(page.querySelector("a[data-more]") ?? "");
  pagesAdded++;
  return added;
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-more]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  (await showMore(link))?.[0]?.querySelector(".headline a, a")?.focus({ preventScroll: true });
  notePlace();
});

// The browser cannot come back to a place in the added pages. News may have arrived or been read
// by then, so the place is told by the cards from the top of the screen on.
function notePlace() {
  if (!pagesAdded || isRestoring) return;
  const cards = [...document.querySelectorAll(".card:not(.brief)")]
    .map((card) => ({ entry: card.dataset.entry, top: card.getBoundingClientRect().top }))
    .filter(({ top }) => top >= 0);
  history.scrollRestoration = "manual";
  history.replaceState({ pagesAdded, scrollY, cards: cards.slice(0, 30) }, "");
}

async function restorePlace(place) {
  const find = ({ entry }) => document.querySelector(`.card:not(.brief)[data-covers~="${entry}"]`);
  const isShort = () => pagesAdded < place.pagesAdded + (place.cards.length && !place.cards.some(find));
  isRestoring = true;
  while (isShort() && (await showMore(document.querySelector("a[data-more]"))));
  const card = place.cards.find(find);
  scrollTo(0, card ? scrollY + find(card).getBoundingClientRect().top - card.top : place.scrollY);
  isRestoring = false;
}

let scrollTimer;
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(notePlace, 400);
});
document.addEventListener("click", notePlace);
if (history.state?.pagesAdded) restorePlace(history.state);

// Pictures: one that fails, or is a tracking pixel, takes its frame with it.

function checkPicture(image) {
  if (image.complete && image.naturalWidth < 32) image.closest(".picture")?.remove();
}
for (const type of ["load", "error"]) {
  document.addEventListener(type, (event) => event.target.tagName === "IMG" && checkPicture(event.target), true);
}
for (const image of document.images) checkPicture(image);

// Keys: j and k move through the headlines, m marks as read, s saves.

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, textarea, select")) return;
  const card = event.target.closest(".card");
  const step = { j: 1, k: -1 }[event.key];
  const mark = { m: "read", s: "saved" }[event.key];
  if (step) {
    const cards = [...document.querySelectorAll(".card")];
    const next = cards[cards.indexOf(card) + step];
    next?.querySelector(".headline a, button")?.focus({ preventScroll: true });
    next?.scrollIntoView({ block: "nearest" });
  } else if (mark) card?.querySelector(`.marks [name=${mark}]`)?.click();
});

// On a phone, the open folder may lie beyond the edge of its row.
const section = document.querySelector(".sections .folder [aria-current]");
section?.closest("ul").scrollTo({ left: section.offsetLeft - innerWidth / 3 });

// Only the browser knows the reader's time zone.
const today = document.querySelector(".today");
if (today) today.textContent = new Date().toLocaleDateString(today.dataset.locale, { dateStyle: "full" });
