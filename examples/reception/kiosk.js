// Draws the reception dialogue in index.html.
import { Reception } from "./reception.js";

const RELOAD_DELAY_MS = 2000;

const $ = (selector) => document.querySelector(selector);
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
const fetchJson = (url) => fetch(url).then((response) => response.json());

const query = new URLSearchParams(location.search);
const daemonUrl = `http://127.0.0.1:${Number(query.get("port") ?? 5580)}`;
const language = query.get("lang")?.startsWith("en") ? "en" : "pt";
const texts = await fetchJson("texts.json");
const scriptName = query.get("script") ?? "clinic.json";
const script = await fetchJson(encodeURIComponent(scriptName)).catch((error) => {
  $("#title").textContent = `${scriptName}: ${error.message}`;
  throw error;
});
let modelHash;

/** Replace this with a request to your own queue or staff system. `outcome` is "done" or "staff_called". */
function notifyStaff(outcome, answers) {
  dispatchEvent(new CustomEvent("finished", { detail: { outcome, answers } }));
}

function createButton({ text, label }) {
  const button = createElement("button", { textContent: text, dir: "auto" });
  if (!label) return button;
  const src = `${daemonUrl}/avatar?${new URLSearchParams({ label, model: modelHash })}`;
  // Without `crossOrigin` the request has no Origin header, and the daemon refuses it.
  const image = createElement("img", { crossOrigin: "anonymous", src, alt: "", onerror: () => image.remove() });
  button.prepend(image);
  return button;
}

/** Unchanged buttons are kept, with their running animation and any touch in progress. */
function renderButtons(container, buttons) {
  const oldElements = new Map([...container.children].map((element) => [element.dataset.key, element]));
  const elements = buttons.map((button) => {
    const key = JSON.stringify([button.text, button.label, modelHash]);
    const element = oldElements.get(key) ?? createButton(button);
    oldElements.delete(key);
    element.dataset.key = key;
    return Object.assign(element, { onclick: button.onPress, disabled: !button.isEnabled });
  });
  for (const element of [...container.children].filter((child) => !elements.includes(child))) element.remove();
  for (const [index, element] of elements.entries()) {
    if (container.children[index] !== element) container.insertBefore(element, container.children[index]);
  }
}

function renderText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function renderPage() {
  const view = reception.buildView();
  document.documentElement.lang = reception.language;
  renderText($("#title"), view.title);
  renderText($("#notice"), view.notice);
  renderText($("#consent-text"), view.consentText);
  $("header").className = view.isError ? "error" : "";
  document.body.className = view.isSummary ? "summary" : "";
  $("#consent-text").className = view.isConsentError ? "error" : "";
  $("#answers").replaceChildren(...view.answers.map((text) => createElement("li", { textContent: text, dir: "auto" })));
  renderText($("#entry"), view.entry);
  renderButtons($("#keys"), view.keys);
  renderButtons($("#choices"), view.choices);
  renderButtons($("#buttons"), view.buttons);
  renderButtons($("#consent-buttons"), view.consentButtons);
}

async function loadDisplayTexts(status) {
  if (status?.model?.sha256 === modelHash) return;
  modelHash = status?.model?.sha256;
  if (!modelHash) return;
  reception.displayTexts = new Map(Object.entries(await fetchJson(`${daemonUrl}/signs`).catch(() => ({}))));
  renderPage();
}

// The daemon serves its client. A failed import is cached, so the page reloads until the daemon is up.
const { Subscriber } = await import(`${daemonUrl}/edge-islr.js`).catch(() => {
  $("header").className = "error";
  $("#title").textContent = texts.offline[language];
  $("#notice").textContent = texts.ask_staff[language];
  return new Promise(() => setTimeout(() => location.reload(), RELOAD_DELAY_MS));
});
const client = new Subscriber(daemonUrl).on("status", loadDisplayTexts);
const reception = new Reception(client, { script, texts, language, onFinished: notifyStaff, onChange: renderPage });
renderPage();
