// Make the page like a freshly drawn one, leaving alone what has not changed: focus, scrolling and drafts.

const SET_BY_THE_BROWSER = ["open", "style"];

// `discard` is given each node that the fresh page lacks.
export function patch(old, fresh, discard = (node) => node.remove()) {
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
  if (!old.hasAttribute("data-keep")) patchChildren(old, fresh, discard);
}

function patchChildren(old, fresh, discard) {
  const present = childrenByKey(old);
  const wanted = childrenByKey(fresh);
  for (const [key, node] of present) {
    if (!wanted.has(key)) discard(node);
  }
  let next = old.firstChild;
  for (const [key, node] of wanted) {
    const kept = present.get(key);
    // An element that is moved loses its focus, so one that lies further on stays where it is.
    const isFurtherOn = kept?.tagName && next?.compareDocumentPosition(kept) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (kept === next || isFurtherOn) next = kept.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) patch(kept, node, discard);
  }
}

// A node is known by its id or its name, or else by its place among those of its kind.
function childrenByKey(parent) {
  const counts = new Map();
  return new Map(
    [...parent.childNodes].map((node) => {
      const kind = `${node.nodeName} ${node.getAttribute?.("id") ?? node.getAttribute?.("name")}`;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      return [`${kind} ${counts.get(kind)}`, node];
    }),
  );
}
