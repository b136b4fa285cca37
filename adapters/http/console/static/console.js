// Keep a thread's page up to date. Everything else works without a script.
// No request may take another's place under a pointer that is about to approve it, so lists stay as they are.

import { patch } from "./patch.js";

const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 3000;

async function refresh() {
  const response = await fetch(location.href).catch(() => null);
  if (response?.status === 401) location.reload();
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").body;
  const isAiming = document.querySelector(".request button:hover");
  if (isAiming && requests(document) !== requests(fresh)) return;
  // A row that was left out must stay so, even if its box is drawn anew.
  for (const { id } of document.querySelectorAll(".tick:not(:checked)")) {
    fresh.ownerDocument.getElementById(id)?.removeAttribute("checked");
  }
  patch(document.body, fresh);
}

function requests(page) {
  return [...page.querySelectorAll(".request")].map((card) => card.id).join();
}

function follow(wait) {
  setTimeout(async () => {
    try {
      if (!document.hidden) await refresh();
    } finally {
      follow(Math.min(wait * 2, LONGEST_WAIT_MS));
    }
  }, wait);
}

if (document.querySelector("[data-follow]")) follow(FIRST_WAIT_MS);

addEventListener("keydown", ({ key }) => {
  const prompt = key === "Escape" && document.querySelector(".prompt[open]");
  if (!prompt) return;
  prompt.open = false;
  prompt.querySelector("summary").focus();
});
