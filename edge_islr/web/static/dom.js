// Element construction and text fitting.
import { bindText } from "./texts.js";

const MIN_FONT_SIZE_PX = 14;
const FONT_SHRINK_FACTOR = 0.92;

export const $ = (selector) => document.querySelector(selector);

// The server has moved the link's token into a cookie, so it need not stay in the address bar or the history.
const pageUrl = new URL(location);
if (pageUrl.searchParams.has("token")) {
  pageUrl.searchParams.delete("token");
  history.replaceState(null, "", pageUrl);
}

// Labels are user input, so elements are always constructed and never parsed from HTML.
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Creates an element whose content is the localized text `key`. */
export function createTextElement(tag, key, values, properties = {}) {
  const element = createElement(tag, properties);
  bindText(element, key, values);
  return element;
}

/** Replaces only the children that differ, so that a button keeps the focus and any click in progress. */
export function updateChildren(parent, children) {
  const oldChildren = [...parent.childNodes];
  const newChildren = children.map((child) => oldChildren.find((oldChild) => oldChild.isEqualNode(child)) ?? child);
  for (const child of oldChildren) {
    if (!newChildren.includes(child)) child.remove();
  }
  for (const [index, child] of newChildren.entries()) {
    if (parent.childNodes[index] !== child) parent.insertBefore(child, parent.childNodes[index]);
  }
}

export const hasOverflow = (box) => box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight;

/** Reduces the font size until `box` has no overflow. Words are broken only at MIN_FONT_SIZE_PX. */
export function fitText(box) {
  Object.assign(box.style, { fontSize: "", overflowWrap: "" });
  let fontSize = parseFloat(getComputedStyle(box).fontSize);
  while (hasOverflow(box) && fontSize > MIN_FONT_SIZE_PX) {
    fontSize = Math.max(FONT_SHRINK_FACTOR * fontSize, MIN_FONT_SIZE_PX);
    box.style.fontSize = `${fontSize}px`;
  }
  if (hasOverflow(box)) box.style.overflowWrap = "anywhere";
}

/** Replaces the figure's <img> and returns it. A reused element would show its old image while `url` loads. */
export function showImage(figure, url) {
  const oldImage = figure.querySelector("img");
  if (oldImage.getAttribute("src") !== url) {
    oldImage.replaceWith(createElement("img", url ? { src: url, alt: "" } : { hidden: true }));
  }
  return figure.querySelector("img");
}
