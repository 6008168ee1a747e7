// The kiosk view's list of the model's signs, which the avatar makes in turn. It needs no touch screen.
import { $, createElement, fitText, showImage } from "./dom.js";
import { bindText } from "./texts.js";
import { createAnimationUrl } from "./vocabulary.js";

const MAX_PAGE_LENGTH = 60; // in characters
const GAP_LENGTH = 3;
const DEFAULT_DURATION_S = 2; // for a sign without an animation

/** Each has the `text` to show and the index of its `page`. */
let signs = [];
let currentIndex = 0;
let isPlaying = false;
let nextSignTimer;

function renderKnownSigns() {
  clearTimeout(nextSignTimer);
  const currentSign = isPlaying ? signs[currentIndex] : undefined;
  const items = signs
    .filter((sign) => sign.page === signs[currentIndex].page)
    .map((sign) => createElement("li", { dir: "auto", ariaCurrent: String(sign === currentSign) }, sign.text));
  bindText($("#known-signs h2"), "known_signs", { count: signs.length });
  $("#known-signs ul").replaceChildren(...items);
  fitText($("#known-signs ul"));
  showImage($("#known-signs"), currentSign ? createAnimationUrl(currentSign.label) : null);
  if (currentSign) nextSignTimer = setTimeout(showNextSign, 1000 * (currentSign.seconds ?? DEFAULT_DURATION_S));
}

function showNextSign() {
  currentIndex = (currentIndex + 1) % signs.length;
  renderKnownSigns();
}

export function setKnownSigns(newSigns) {
  let page = 0;
  let pageLength = 0;
  signs = newSigns.map((sign) => {
    const text = sign.display ?? sign.label;
    pageLength += text.length + GAP_LENGTH;
    if (pageLength > MAX_PAGE_LENGTH) {
      page++;
      pageLength = text.length + GAP_LENGTH;
    }
    return { ...sign, text, page };
  });
  currentIndex = 0;
  renderKnownSigns();
}

/** The daemon renders each animation on request, so the avatar plays only while a visitor can see it. */
export function setKnownSignsPlaying(shouldPlay) {
  if (shouldPlay === isPlaying) return;
  isPlaying = shouldPlay;
  renderKnownSigns();
}

new ResizeObserver(() => fitText($("#known-signs ul"))).observe($("#known-signs"));
