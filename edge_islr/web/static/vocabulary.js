// The model's signs as buttons, and the player that shows the avatar animation of the pressed one.
import { $, createElement, createTextElement, showImage, updateChildren } from "./dom.js";

const PLAYER_LOOP_COUNT = 2;
const MAX_LISTED_SIGNS = 60;

let signsByLabel = new Map();
let playerTimer;
let animationCount = 0;

/**
 * Returns a unique URL for the avatar animation of `label`, or null if it has none.
 * A unique URL restarts the animation at its first frame, and is never cached from an earlier model.
 */
export function createAnimationUrl(label) {
  if (!signsByLabel.get(label)?.seconds) return null;
  return `/console/sign?${new URLSearchParams({ label, play: `${performance.timeOrigin}-${animationCount++}` })}`;
}

const normalizeForSearch = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** Fills `list` with the first MAX_LISTED_SIGNS of `signs` that match `searchText`, and a count of the other matches. */
export function renderSignList(list, signs, searchText, createItem) {
  const query = normalizeForSearch(searchText.trim());
  const matches = signs.filter(({ label, display }) => normalizeForSearch(`${label} ${display ?? ""}`).includes(query));
  const items = matches.slice(0, MAX_LISTED_SIGNS).map(createItem);
  const omittedCount = matches.length - items.length;
  if (omittedCount) items.push(createTextElement("li", "more_signs", { count: omittedCount }, { className: "note" }));
  if (query && !matches.length) items.push(createTextElement("li", "none_found", {}, { className: "note" }));
  updateChildren(list, items);
}

export function setVocabulary(signs) {
  signsByLabel = new Map(signs.map((sign) => [sign.label, sign]));
  renderVocabulary();
}

function createPlayItem({ label, taught, seconds }) {
  const properties = { className: taught ? "play taught" : "play", dir: "auto", disabled: !seconds, onclick: () => playSign(label) };
  return createElement("li", {}, createElement("button", properties, label));
}

function renderVocabulary() {
  renderSignList($("#vocabulary"), [...signsByLabel.values()], $("#vocabulary-search").value, createPlayItem);
}

// The player is a fixed-position overlay, which live events do not update.
function playSign(label) {
  const { display, seconds } = signsByLabel.get(label);
  clearTimeout(playerTimer);
  $("#player figcaption").replaceChildren(
    createElement("strong", { dir: "auto" }, label),
    createElement("p", { dir: "auto" }, display ?? ""),
  );
  $("#player").hidden = false;
  const image = showImage($("#player"), createAnimationUrl(label));
  image.onload = () => {
    if (image.isConnected) playerTimer = setTimeout(closePlayer, 1000 * PLAYER_LOOP_COUNT * seconds);
  };
  image.onerror = () => {
    if (image.isConnected) closePlayer();
  };
}

function closePlayer() {
  clearTimeout(playerTimer);
  $("#player").hidden = true;
  showImage($("#player"), null);
}

$("#close-player").onclick = closePlayer;
$("#vocabulary-search").oninput = renderVocabulary;
addEventListener("keydown", ({ key }) => {
  if (key === "Escape") closePlayer();
});
