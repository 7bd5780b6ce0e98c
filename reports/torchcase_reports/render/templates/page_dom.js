// Builds elements. Results are untrusted: they reach the page only as text nodes, and as links to web addresses.

const byId = (id) => document.getElementById(id);
const present = (parts) => parts.flat(Infinity).filter(Boolean);
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value) node.setAttribute(name, value);
  }
  for (const child of present(children)) node.append(child);
  return node;
}

const fill = (id, ...children) => byId(id).replaceChildren(...present(children));
const classes = (...names) => present(names).join(" ");
const button = (text, onclick) => el("button", { type: "button", onclick }, text);
const message = (text) => el("code", { class: "message" }, text);
const joined = (parts, separator) => present(parts).map((part, place) => [place > 0 && separator, part]);

function link(text, url) {
  return text && /^https?:\/\//.test(url ?? "") ? el("a", { href: url, rel: "noreferrer" }, text) : text;
}

// A long name breaks between its words before it breaks within one.
function breakable(name) {
  return name.split(/(?<=[/_]|::)/).map((part) => [part, el("wbr", {})]);
}

// Draws the first `size` items, so that a large run opens as quickly as a small one, and returns a button
// for more. The item that `isWanted` is drawn however far down it is.
function inBatches(parent, items, draw, size, isWanted = () => false) {
  const wanted = items.findIndex(isWanted);
  let drawn = 0;
  let outOfTurn;
  function extend(count) {
    outOfTurn?.remove();
    const nodes = items.slice(drawn, drawn + count).map((item) => draw(item));
    parent.append(...nodes);
    drawn += nodes.length;
    outOfTurn = wanted >= drawn ? parent.appendChild(draw(items[wanted])) : undefined;
    const left = items.length - drawn - (outOfTurn ? 1 : 0);
    more.hidden = left === 0;
    more.textContent = `Show more (${left} left)`;
    return nodes;
  }
  const more = button("", () => {
    // The button moves down or disappears, so the reader goes on from the first new item.
    const [first] = extend(5 * size);
    first.tabIndex = -1;
    (first.querySelector("a, summary") ?? first).focus();
  });
  more.className = "more";
  extend(size);
  return more;
}

function list(items, draw, size, isWanted) {
  const node = el("ul", {});
  return [node, inBatches(node, items, (item) => el("li", {}, draw(item)), size, isWanted)];
}

function folded(summary, build) {
  const node = el("details", {}, el("summary", {}, summary));
  node.addEventListener("toggle", () => node.append(...present([build()])), { once: true });
  return node;
}

// Says how many the filter hides, so that a short list is never taken for the whole.
function heading(title, shown, total) {
  const count = shown === total ? `${total}` : `${shown} of ${total}`;
  return el("h2", {}, title, " ", el("span", { class: "count" }, count));
}
