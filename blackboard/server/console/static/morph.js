// Make an element match a newer copy of it, leaving alone what the reader has typed, opened or focused.

const idOf = (node) => node.getAttribute?.("id") || null;

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  const theirs = old.localName === "details" ? ["open"] : ["aria-busy"];
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !theirs.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !theirs.includes(name)) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

// Children pair up by id, or else in order among those of the same tag and class.
// Options pair up by value, or the one that is chosen would turn into its neighbour.
function kind(node) {
  if (node.nodeName === "OPTION") return `OPTION=${node.value}`;
  return idOf(node) ?? `${node.nodeName}.${node.getAttribute?.("class") ?? ""}`;
}

function morphChildren(old, fresh) {
  const unused = Map.groupBy([...old.childNodes].reverse(), kind);
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unused.get(kind(child))?.pop();
    if (match?.nodeName !== child.nodeName) return match?.remove() ?? child;
    morph(match, child);
    return match;
  });
  for (const node of [...unused.values()].flat()) {
    if (!node.hasAttribute?.("data-keep")) node.remove();
  }
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}
