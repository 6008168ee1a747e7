// The notice bar, the question dialog, and requests whose errors are formatted for the notice bar.
import { $, createElement, createTextElement, showImage } from "./dom.js";

const AUTO_DISMISS_MS = 15000;

const dialog = $("#question");
let dismissTimer;

function createMessageLine({ code, ...values }) {
  const prefix = values.file === undefined ? [] : [createElement("bdi", {}, values.file), ": "];
  return createElement("p", {}, ...prefix, createTextElement("span", code, values));
}

/** Shows one message or an array of them. Each has the `code` of a text, and values for its placeholders. */
export function showNotice(messages, { isError = false, autoDismiss = false } = {}) {
  clearTimeout(dismissTimer);
  if (autoDismiss) dismissTimer = setTimeout(clearNotice, AUTO_DISMISS_MS);
  $("#notice").replaceChildren(...[messages].flat().map(createMessageLine));
  $("#notice-bar").className = isError ? "shown error" : "shown";
}

export function clearNotice() {
  $("#notice").replaceChildren();
  $("#notice-bar").className = "";
}

export function showError(error) {
  showNotice(error, { isError: true });
  if (error.field) $(`input[name=${error.field}]`)?.focus();
}

/** Opens the dialog. `onAnswer` receives one of `choices`, or null for Cancel. `closeQuestion` does not call it. */
export function showQuestion({ question, choices, imageUrl = null, ...values }, onAnswer) {
  const submitAnswer = (choice) => {
    closeQuestion();
    onAnswer(choice);
  };
  const createButton = (choice) =>
    createTextElement("button", choice ? `choice_${choice}` : "cancel", values, { onclick: () => submitAnswer(choice) });
  $("#question-text").replaceChildren(createTextElement("span", question, values));
  $("#choices").replaceChildren(...[...choices, null].map(createButton));
  showImage(dialog, imageUrl);
  dialog.oncancel = () => submitAnswer(null);
  if (!dialog.open) dialog.showModal();
  $("#question-text").focus(); // An Enter intended for the form must not activate a choice.
}

export const closeQuestion = () => dialog.close();

/** Returns `{ result }`, or `{ error }` with a message for `showError`. */
export async function sendRequest(path, method = "GET", payload = undefined) {
  try {
    const body = payload instanceof FormData ? payload : JSON.stringify(payload);
    const response = await fetch(`/console/${path}`, { method, body });
    const content = response.headers.get("Content-Type")?.includes("json") ? await response.json() : null;
    if (response.ok) return { result: content };
    return { error: content ?? { code: response.status === 413 ? "far_too_long" : "see_log" } };
  } catch {
    return { error: { code: "connection_lost" } };
  }
}

$("#dismiss").onclick = clearNotice;
