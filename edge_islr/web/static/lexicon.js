// Searches the lexicon, plays an entry with the avatar, and adds it to the model. It builds its own section.
import { $, createElement, createTextElement } from "./dom.js";
import { sendRequest, showError, showNotice, showQuestion } from "./messages.js";

const createInput = (name) => createElement("input", { name, dir: "auto", autocomplete: "off" });
const createField = (key, input) => createElement("label", {}, createTextElement("span", key), input);
const createMessage = ({ code, ...values }) => createTextElement("p", code, values);

const wordInput = createInput("word");
const labelInput = createInput("sense_label");
const status = createElement("div", { id: "lexicon-status", role: "status" });
const player = createElement("div", { id: "sense-player", role: "status" });
const glossTitle = createElement("p", { id: "sense-gloss" });
const senseList = createElement("ul", { id: "senses" });
const similarList = createElement("ul", { id: "similar-entries" });
const attribution = createElement("small", {});
const slowButton = createTextElement("button", "slow_motion", {}, { ariaPressed: false });
const addButton = createTextElement("button", "add_sense", {}, { id: "add-sense", className: "main" });
const searchForm = createElement(
  "form",
  { id: "lexicon-search" },
  createField("lexicon_word", wordInput),
  createTextElement("button", "find"),
);
const addForm = createElement("form", {}, createField("sense_label", labelInput), addButton);
const resultPanel = createElement(
  "div",
  { id: "lexicon-result", hidden: true },
  player,
  createElement(
    "div",
    { id: "sense-controls" },
    glossTitle,
    createElement("div", { className: "actions" }, slowButton),
    createElement("div", {}, createTextElement("h3", "senses"), senseList),
    createElement("div", {}, createTextElement("h3", "similar_entries"), similarList),
    addForm,
    attribution,
  ),
);
const section = createElement(
  "section",
  { id: "lexicon", className: "detail wide" },
  createTextElement("h2", "lexicon"),
  searchForm,
  status,
  resultPanel,
);

let selectedGloss = null;
let searchCount = 0;
/** The function of signs.js that posts a change and reloads the sign list. */
let postChange;

/** Inserts the section, once. */
export function enableLexicon(postChangeFunction) {
  if (section.isConnected) return;
  postChange = postChangeFunction;
  document.head.append(createElement("link", { rel: "stylesheet", href: "/static/lexicon.css" }));
  $("#editor").after(section);
}

/** Converts a gloss such as POR_FAVOR or BANCO&SENTAR to a label without its sense. */
const getHeadword = (gloss) => gloss.split(/[&([{]/)[0].replaceAll("_", " ").trim().toLowerCase();

function playSelectedEntry() {
  const path = `sense?${new URLSearchParams({ gloss: selectedGloss, slow: slowButton.ariaPressed })}`;
  const image = createElement("img", { alt: selectedGloss, hidden: true, src: `/console/${path}` });
  // An image that a later selection has replaced is no longer connected.
  image.onload = () => {
    if (!image.isConnected) return;
    image.previousSibling.remove();
    image.hidden = addButton.disabled = false;
  };
  image.onerror = async () => {
    if (!image.isConnected) return;
    const { error = { code: "failed" } } = await sendRequest(path); // An <img> does not expose the response.
    if (image.isConnected) player.replaceChildren(createMessage(error));
  };
  player.querySelector("img")?.removeAttribute("src"); // Aborts its request.
  player.replaceChildren(createMessage({ code: "loading_sense" }), image);
  player.scrollIntoView({ block: "nearest" });
}

function selectEntry(gloss) {
  selectedGloss = glossTitle.textContent = gloss;
  for (const button of resultPanel.querySelectorAll("li > button")) button.ariaCurrent = button.textContent === gloss;
  // A label that the operator has typed is kept while they compare the senses.
  const isEdited = labelInput.value !== labelInput.defaultValue;
  labelInput.defaultValue = getHeadword(gloss);
  if (!isEdited) labelInput.value = labelInput.defaultValue;
  addButton.disabled = true; // An entry cannot be added unseen.
  playSelectedEntry();
}

function createEntryItem({ gloss }) {
  return createElement("li", {}, createElement("button", { onclick: () => selectEntry(gloss) }, gloss));
}

async function searchWord(word) {
  const searchNumber = ++searchCount;
  status.replaceChildren(createMessage({ code: "searching" }));
  const { result, error } = await sendRequest(`senses?${new URLSearchParams({ word })}`);
  if (searchNumber !== searchCount) return;
  resultPanel.hidden = !result?.entries.length;
  if (error) return status.replaceChildren(createMessage(error));
  const senses = result.entries.filter((entry) => entry.is_sense);
  status.replaceChildren(...(senses.length ? [] : [createMessage({ code: "no_such_word", word })]));
  if (resultPanel.hidden) return;
  senseList.replaceChildren(...senses.map(createEntryItem));
  similarList.replaceChildren(...result.entries.filter((entry) => !entry.is_sense).map(createEntryItem));
  const { source, licence } = result;
  attribution.replaceChildren(createTextElement("span", "lexicon_source", { source, licence: licence || "?" }));
  addForm.reset();
  selectEntry(result.entries[0].gloss);
}

async function addEntry(change) {
  const { result, error } = await postChange("sense", change);
  if (error?.code === "name_known") {
    showQuestion({ ...error, question: "name_known", choices: ["add_form"] }, (choice) => {
      if (choice) addEntry({ ...change, join: true });
    });
  }
  if (error) showError(error);
  if (!result) return;
  const [label] = result.labels;
  const warnings = result.synonym ? [{ code: "synonym_of", label, other: result.synonym }] : [];
  showNotice([{ code: "done", label }, ...warnings], { autoDismiss: !warnings.length });
}

slowButton.onclick = () => {
  slowButton.ariaPressed = slowButton.ariaPressed !== "true";
  playSelectedEntry();
};
searchForm.onsubmit = (event) => {
  event.preventDefault();
  searchWord(wordInput.value);
};
addForm.onsubmit = (event) => {
  event.preventDefault();
  addEntry({ gloss: selectedGloss, label: labelInput.value });
};
