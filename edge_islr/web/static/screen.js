// The large-type area that a visitor reads from two metres: caption, history, illustration and hint.
import { $, createElement, fitText, hasOverflow, showImage } from "./dom.js";
import { bindText } from "./texts.js";

const CAPTION_FLASH_MS = 700;

let historyTexts = [];

export const getHintUrl = (name) => `/static/hints/${name}.svg`;

/** The caption flashes on every call, so that a repeated label or "?" is visibly a new event. */
export function showCaption(text, { highlighted = false } = {}) {
  const caption = $("#caption");
  caption.textContent = text;
  caption.className = highlighted ? "highlighted" : "";
  fitText(caption);
  if (text) caption.animate({ backgroundColor: ["#ffd35c66", "transparent"] }, CAPTION_FLASH_MS);
}

/** Shows the longest suffix of `texts` that fits. */
export function showHistory(texts) {
  historyTexts = texts;
  const list = $("#history");
  list.style.fontSize = "";
  list.replaceChildren(...texts.map((text) => createElement("li", { dir: "auto" }, text)));
  while (hasOverflow(list) && list.children.length > 1) list.firstChild.remove();
  fitText(list);
}

function showFigure(figure, imageUrl, textKey, values) {
  figure.hidden = !textKey;
  showImage(figure, imageUrl);
  if (!textKey) return;
  bindText(figure.querySelector("figcaption"), textKey, values);
  fitText(figure.querySelector("figcaption"));
}

/** Shows an image and a text below the caption. A null `textKey` hides both. */
export function showIllustration(imageUrl, textKey, values = undefined) {
  $("#illustration").classList.toggle("advice", !imageUrl?.startsWith("/console/"));
  showFigure($("#illustration"), imageUrl, textKey, values);
}

/** Shows a text below the skeleton, with the hint image `imageName` if it is set. */
export function showHint(textKey, imageName, { isError }) {
  $("#hint").classList.toggle("error", isError);
  showFigure($("#hint"), imageName ? getHintUrl(imageName) : null, textKey);
}

export function clearScreen() {
  showCaption("");
  showHistory([]);
  showIllustration(null, null);
}

export function refitScreen() {
  showHistory(historyTexts);
  document.querySelectorAll("#caption, #screen figcaption").forEach(fitText);
}

const resizeObserver = new ResizeObserver(refitScreen);
for (const box of [$("#caption"), $("#camera-panel")]) resizeObserver.observe(box);
