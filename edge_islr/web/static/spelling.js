// The console's spelling panel. While it is open, it replaces the sign captions and has a context of its own.
import { $, createElement, fitText } from "./dom.js";
import { Subscriber } from "./edge-islr.js";
import { isLessonActive } from "./lesson.js";
import { clearScreen } from "./screen.js";

const CHARACTERS_BY_ALPHABET = { letters: "ABCÇDEFGHIJKLMNOPQRSTUVWXYZ", digits: "0123456789" };
// [English, Portuguese] pairs. spelling.css shows the one in the page's language.
const TEXTS = {
  spell: ["Spell", "Soletrar"],
  letters: ["Letters", "Letras"],
  digits: ["Digits", "Números"],
  prompt: ["Spell in LIBRAS, then lower your hand", "Soletre em LIBRAS e depois abaixe a mão"],
  spelling: ["Lower your hand to finish", "Abaixe a mão para terminar"],
  text: ["This is what I understood", "Foi isto que eu entendi"],
  unknown: ["I did not understand. Spell again", "Não entendi. Soletre de novo"],
  suggestions: ["I am not sure. It may be: ", "Não tenho certeza. Pode ser: "],
  refused: ["Spelling is not available: ", "Não é possível soletrar: "],
};

const createTexts = (key) => ["en", "pt"].map((lang, index) => createElement("span", { lang }, TEXTS[key][index]));
const createButton = (key, onclick) =>
  createElement("button", { id: `spelling-${key}`, ariaPressed: false, onclick }, ...createTexts(key));

const toggleButton = createButton("spell", () => setAlphabet(alphabet ? null : "letters"));
const alphabetButtons = new Map(
  Object.keys(CHARACTERS_BY_ALPHABET).map((name) => [name, createButton(name, () => setAlphabet(name))]),
);
const echo = createElement("p", { id: "spelling-echo", ariaLive: "polite" });
const message = createElement("p", { id: "spelling-message", role: "status" });
const chart = createElement("ul", { id: "spelling-chart" });
const toolbar = createElement("div", { className: "actions" }, ...alphabetButtons.values());
const panel = createElement("section", { id: "spelling-panel", hidden: true }, echo, message, chart, toolbar);

/** The open panel's alphabet, or null. */
let alphabet = null;
let subscriber = null;

function showEntry(state, text = "", detail = "") {
  panel.dataset.state = state;
  echo.textContent = text;
  fitText(echo);
  message.replaceChildren(...createTexts(state), detail);
  const current = state === "spelling" ? text.at(-1) : null;
  for (const tile of chart.children) tile.ariaCurrent = tile.textContent === current;
}

function createTile(character) {
  const image = createElement("img", { src: `/alphabet/${encodeURIComponent(character)}`, alt: "" });
  return createElement("li", {}, image, createElement("b", {}, character));
}

// A hidden tab stays disconnected, as in console.js.
function reconnectSubscriber() {
  subscriber?.close();
  subscriber = null;
  showEntry("prompt");
  if (!alphabet || document.hidden) return;
  subscriber = new Subscriber(location.origin, { spell: alphabet })
    .on("spelling", ({ text }) => showEntry("spelling", text))
    .on("text", ({ text }) => showEntry("text", text))
    .on("unknown", ({ suggestions }) => showEntry(suggestions.length ? "suggestions" : "unknown", "?", suggestions.join(", ")))
    .on("visit_ended", () => showEntry("prompt"))
    .on("error", (error) => showEntry("refused", "!", error.message))
    .on("status", () => {
      if (isLessonActive()) setAlphabet(null); // A lesson shows its prompts in the captions.
    });
}

function setAlphabet(name) {
  alphabet = name;
  panel.hidden = !alphabet;
  toggleButton.ariaPressed = Boolean(alphabet);
  for (const [other, button] of alphabetButtons) button.ariaPressed = other === alphabet;
  chart.className = alphabet ?? "";
  chart.replaceChildren(...[...(CHARACTERS_BY_ALPHABET[alphabet] ?? "")].map(createTile));
  if (!alphabet && !isLessonActive()) clearScreen();
  reconnectSubscriber();
}

// At /?kiosk, a visitor must not leave the panel open for the next one.
if (!new URLSearchParams(location.search).has("kiosk")) {
  $("#speak").before(toggleButton);
  $("#result-panel").after(panel);
  document.addEventListener("visibilitychange", reconnectSubscriber);
}
