// Make the page like a freshly drawn one, leaving alone what has not changed: focus, scrolling and drafts.

const SET_BY_THE_BROWSER = ["open", "style"];

export function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!SET_BY_THE_BROWSER.includes(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (!old.hasAttribute("data-keep")) patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const left = [...old.childNodes];
  for (const node of [...fresh.childNodes]) {
    const alike = (other) => other.nodeName === node.nodeName && other.id === node.id;
    const index = (node.id ? left : left.slice(0, 1)).findIndex(alike);
    if (index < 0) {
      old.insertBefore(node, left[0] ?? null);
    } else {
      for (const skipped of left.splice(0, index)) skipped.remove();
      patch(left.shift(), node);
    }
  }
  for (const extra of left) extra.remove();
}
