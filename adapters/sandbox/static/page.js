// The server draws everything. This keeps the page current, and sends its links and forms without a reload.

import { adopt } from "./frames.js";
import { patch } from "./patch.js";

const GONE = "The sandbox has stopped. Run sayso dev again, and this page will follow.";
const one = (selector) => document.querySelector(selector);
const sent = new WeakSet();
let watching = new AbortController();

function alertWith(text) {
  (one("dialog [data-keep].alert") ?? one("#alerts .alert")).textContent = text;
}

// Not scrollIntoView, which would also move the page, and the place where Tab starts.
function reveal(item) {
  const [inner, outer] = [item, item.parentElement].map((each) => each.getBoundingClientRect());
  const beyond = (start, end) => Math.min(inner[start] - outer[start], 0) || Math.max(inner[end] - outer[end], 0);
  item.parentElement.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html").body;
  const moved = fresh.dataset.here !== document.body.dataset.here;
  const followers = () => [...document.querySelectorAll("[data-follow]")];
  const scrolledUp = followers().filter((list) => list.scrollHeight - list.scrollTop - list.clientHeight > 40);
  const focused = document.activeElement;
  const fallback = focused.closest("article");

  patch(document.body, fresh);

  for (const list of followers()) {
    if (moved || !scrolledUp.includes(list)) list.scrollTop = list.scrollHeight;
  }
  if (moved) document.querySelectorAll(':is(.person, .request)[aria-current="true"]').forEach(reveal);
  if (!focused.isConnected) (fallback?.isConnected ? fallback : one("#guide, #text, #home")).focus({ preventScroll: true });
  one("dialog:not([open])")?.showModal();
  const unasked = one("form[data-send]");
  if (unasked && !sent.has(unasked)) {
    sent.add(unasked);
    send(unasked);
  }
}

async function watch() {
  watching.abort();
  const { signal } = (watching = new AbortController());
  const url = new URL(location);
  while (!signal.aborted) {
    try {
      const response = await fetch(url, { signal });
      if (!response.ok) throw new Error(response.statusText);
      show(await response.text());
      if (!url.searchParams.has("since") && one("#alerts").innerText === GONE) alertWith("");
      url.searchParams.set("since", document.body.dataset.version);
    } catch {
      if (signal.aborted) return;
      alertWith(GONE);
      url.searchParams.delete("since");
      await new Promise((resume) => setTimeout(resume, 1000));
    }
  }
}

function go(url) {
  history.pushState(null, "", url);
  alertWith("");
  watch();
}

async function send(form, button) {
  const here = new URL(document.body.dataset.here, location).searchParams;
  const body = new FormData(form, button);
  for (const [name, value] of here) body.set(name, value);
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const draft = form.id === "composer" ? one("#text").value : "";
  if (draft) one("#text").value = "";
  alertWith("");
  const response = await fetch(action, { method: "POST", body }).catch(() => null);
  if (response?.ok) {
    if (form.id === "composer") attach([]);
    const next = (await response.json()).go;
    if (next) go(next);
  } else {
    if (draft) one("#text").value = draft + one("#text").value;
    alertWith(response ? await response.text() : GONE);
  }
}

function attach(files) {
  if (!one("#attach")) return;
  if (!files.length) one("#attach input").value = "";
  one("#attached").textContent = [...files].map((file) => file.name).join(", ");
}

document.addEventListener("change", (event) => event.target.type === "file" && attach(event.target.files));

document.addEventListener("submit", (event) => {
  event.preventDefault();
  send(event.target, event.submitter);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="/?"]');
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    go(link.href);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.target.id === "text" && event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    event.target.form.requestSubmit();
  } else if (event.key === "Escape" && one("dialog[open]")) {
    event.preventDefault();
    one('[formaction="/dismiss"]').click();
  }
});

// A browser opens only six connections to a server, so a tab that nobody sees gives its one up.
document.addEventListener("visibilitychange", () => (document.hidden ? watching.abort() : watch()));
addEventListener("popstate", watch);
document.addEventListener("load", (event) => event.target.matches("iframe") && adopt(event.target), true);

document.querySelectorAll("iframe").forEach(adopt);
for (const list of document.querySelectorAll("[data-follow]")) list.scrollTop = list.scrollHeight;
watch();
