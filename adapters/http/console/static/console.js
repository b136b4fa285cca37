// Keep a thread's page up to date, and say when any page has lost its server. All else works without a script.
// No request may take another's place under a pointer that is about to approve it, so lists stay as they are.

import { patch } from "./patch.js";

const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 3000;
const PATIENCE_MS = 10_000;
const SIGNED_OUT = "You are signed out.";
const CAUSES = {
  0: SIGNED_OUT, // A redirect, as to a proxy's sign-in page.
  401: SIGNED_OUT,
  403: "You may no longer see this page.",
  404: "What this page shows no longer exists.",
  409: "This thread can no longer be read.",
};

const notice = document.getElementById("connection");
const follows = Boolean(document.querySelector("[data-follow]"));
let updatedAt = new Date();

// Returns why the page is not up to date, if it is not.
async function refresh() {
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), PATIENCE_MS);
  try {
    const options = { redirect: "manual", signal: patience.signal };
    const response = await fetch(follows ? location.href : notice.dataset.check, options);
    if (!response.ok) return CAUSES[response.status] ?? `The server is failing (error ${response.status}).`;
    return follows ? redraw(await response.text()) : "";
  } catch {
    return patience.signal.aborted ? "The server is not answering." : "The server cannot be reached.";
  } finally {
    clearTimeout(timer);
  }
}

function redraw(text) {
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if (!fresh.querySelector("[data-follow]")) return "Something other than the console is answering.";
  if (document.querySelector(".request button:hover") && requests(document) !== requests(fresh)) {
    return "The requests have changed: move the pointer off the button to see them.";
  }
  // A row that was left out must stay so, even if its box is drawn anew.
  for (const { id } of document.querySelectorAll(".tick:not(:checked)")) {
    fresh.getElementById(id)?.removeAttribute("checked");
  }
  patch(document.body, fresh.body, discard);
  updatedAt = new Date();
  return "";
}

function requests(page) {
  return [...page.querySelectorAll(".request:not(.outdated, .outdated *)")].map((card) => card.id).join();
}

// What someone is writing in stays, with its buttons off, until they empty it or close its form.
function discard(node) {
  const fields = [...(node.querySelectorAll?.("textarea, input:not([type=hidden], [type=checkbox])") ?? [])];
  const draft = fields.find((field) => field.value !== field.defaultValue && !field.closest("details:not([open])"));
  if (!draft) return node.remove();
  node.classList.add("outdated");
  for (const button of node.querySelectorAll("button")) button.disabled = true;
  if (node.querySelector("output")) return;
  const note = Object.assign(document.createElement("output"), { className: "alert" });
  draft.closest("form").append(note);
  note.append("This no longer applies, and cannot be sent. It stays only so that you can copy what you wrote.");
}

function say(cause) {
  const time = updatedAt.toISOString().replace("T", " ").slice(0, 19);
  const text = cause && `${cause} This page was last updated at ${time} UTC. It keeps trying. `;
  if ((notice.firstChild?.nodeValue ?? "") === text) return; // A screen reader would say it again.
  notice.replaceChildren(...(text ? [text] : []));
  if (cause === SIGNED_OUT) {
    const link = { href: location.href, target: "_blank", textContent: "Sign in, in a new tab" };
    notice.append(Object.assign(document.createElement("a"), link));
  }
}

function watch(wait) {
  setTimeout(async () => {
    if (!document.hidden) say(await refresh());
    watch(Math.min(wait * 2, LONGEST_WAIT_MS));
  }, wait);
}

// On a phone the menu is one row that scrolls. `scrollIntoView` would also move where Tab begins.
const current = document.querySelector('#sidebar [aria-current="true"]');
current?.closest("#sidebar").scrollBy(current.getBoundingClientRect().left - (innerWidth - current.offsetWidth) / 2, 0);

if (notice) watch(follows ? FIRST_WAIT_MS : LONGEST_WAIT_MS);

addEventListener("keydown", ({ key }) => {
  const prompt = key === "Escape" && document.querySelector(".prompt[open]");
  if (!prompt) return;
  prompt.open = false;
  prompt.querySelector("summary").focus();
});
