// The personal page works without this script. With it, nothing reloads or loses your place.

const toast = document.getElementById("toast");
let toastTimer;

function say(text) {
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), 6000);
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

// Forms go one after another, or a quick second click could overtake the first.
let lastSent = Promise.resolve();

function send(form, button) {
  const body = new URLSearchParams(new FormData(form));
  if (button?.name) body.set(button.name, button.value);
  const options = { method: "POST", body, keepalive: true, headers: { "X-In-Place": "1" } };
  return (lastSent = lastSent.then(() => load(form.action, options)));
}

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

async function toggle(button) {
  const isOn = button.value === "1";
  const { entry, covers } = button.closest(".card").dataset;
  // Reading a story reads all its entries, and any of them may be on the page a second time.
  const ids = button.name === "read" ? covers.split(" ") : [entry];
  const cards = [...document.querySelectorAll(".card")].filter(({ dataset }) =>
    (button.name === "read" ? dataset.covers.split(" ") : [dataset.entry]).every((id) => ids.includes(id)),
  );
  const answer = send(button.form, button);
  show(cards, button.name, isOn);
  const page = await answer;
  if (page) copyCounts(page);
  else show(cards, button.name, !isOn);
}

async function readAll(form) {
  const page = await send(form);
  if (!page) return;
  show(document.querySelectorAll(".card"), "read", true);
  copyCounts(page);
  say(form.dataset.done);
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

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (form.matches(".marks")) toggle(button);
  else if (form.matches(".read-all")) readAll(form);
  else if (form.dataset.swap) swap(form, button);
  else return form.dataset.slow && say(form.dataset.slow);
  event.preventDefault();
});

function readOnOpening(event) {
  const card = event.target.closest("a[target]")?.closest(".card");
  const button = card?.querySelector(".marks [name=read][value='1']");
  if (button && event.button < 2) toggle(button);
}
document.addEventListener("click", readOnOpening);
document.addEventListener("auxclick", readOnOpening);

// The next page of a list

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-more]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const page = await load(link.href);
  if (!page || !link.isConnected) return;
  const added = [...page.querySelectorAll(`#${link.dataset.more} > *`)];
  // What was in the column of the latest moves over, so that the page has it once.
  const covered = added.flatMap((card) => card.dataset.covers?.split(" ") ?? []);
  for (const card of document.querySelectorAll(".brief")) {
    if (covered.includes(card.dataset.entry)) card.remove();
  }
  document.getElementById(link.dataset.more).append(...added);
  link.replaceWith(page.querySelector("a[data-more]") ?? "");
  added[0]?.querySelector(".headline a, a")?.focus({ preventScroll: true });
});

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

// A link can fill in the sign-in form. What follows its # is sent to no server.
const door = document.querySelector("form[action='/me/sign-in']");
if (door && location.hash) {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of ["user", "password"]) door.elements[name].value ||= given.get(name) ?? "";
  history.replaceState(null, "", location.pathname + location.search);
}
