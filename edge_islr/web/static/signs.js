// The list of editable signs, and the editor that shows one sign's recordings.
import { $, createElement, createTextElement, updateChildren } from "./dom.js";
import { enableTeaching, recordSign } from "./lesson.js";
import { enableLexicon } from "./lexicon.js";
import { sendRequest, showError, showNotice, showQuestion } from "./messages.js";
import { bindText } from "./texts.js";
import { renderSignList } from "./vocabulary.js";

const editor = $("#editor");
let signs = [];
let editedLabel = null;
let isEditorNewlyOpened = false;
let isChangePending = false;
// Request counters, with which a response is discarded if a later request has been sent.
let signsRequestCount = 0;
let recordingsRequestCount = 0;

/** Does nothing while a change is pending: `postChange` reloads the list when it completes. */
export async function loadSigns() {
  if (isChangePending) return;
  const requestNumber = ++signsRequestCount;
  const { result, error } = await sendRequest("signs");
  if (requestNumber !== signsRequestCount) return;
  if (error) return showError(error);
  signs = result.signs;
  enableTeaching(result.limits);
  enableLexicon(postChange);
  bindText($("#video-limits"), "video_limits", result.limits);
  $("#signers").replaceChildren(...result.signers.map((value) => createElement("option", { value })));
  renderUndoButton(result.undo);
  updatePreservingFocus(renderSigns);
  await loadEditor();
}

// If `update` removes the focused button, the focus moves to its replacement (the button with the same value), or
// else to a heading. Any other button would receive an Enter that was not intended for it.
function updatePreservingFocus(update) {
  const focused = document.activeElement;
  update();
  if (focused.checkVisibility()) return;
  const buttons = [...document.querySelectorAll("li > button[value]")];
  const replacement = buttons.find((button) => button.value === focused.value && button.checkVisibility());
  (replacement ?? $(editor.hidden ? "#taught-signs h2" : "#editor-title")).focus();
}

const getSummaryValues = ({ action, labels }) =>
  action === "rename" ? { label: labels[0], other: labels[1] } : { label: labels.join(", ") };

function renderUndoButton(summary) {
  $("#undo").hidden = !summary;
  if (!summary) return;
  updateChildren($("#undo"), [
    createTextElement("span", summary.undone ? "redo" : "undo"),
    new Text(" "),
    createTextElement("span", `change_${summary.action}`, getSummaryValues(summary)),
  ]);
}

function getCountTextKey(exemplarCount, isTrained) {
  if (exemplarCount === 0) return isTrained ? "trained" : "untaught";
  return exemplarCount === 1 ? "one_recording" : "recordings";
}

function createSignItem({ label, trained, takes: exemplarCount, signers }) {
  const count = createTextElement("span", getCountTextKey(exemplarCount, trained), { count: exemplarCount });
  const details = createElement("small", {}, count, ...signers.flatMap((name) => [" · ", createElement("bdi", {}, name)]));
  const properties = { value: label, ariaCurrent: label === editedLabel, onclick: () => openEditor(label) };
  return createElement("li", {}, createElement("button", properties, createElement("bdi", {}, label), " ", details));
}

function renderSigns() {
  const taughtSigns = signs.filter((sign) => sign.takes || !sign.trained);
  const trainedSigns = signs.filter((sign) => sign.trained && !sign.takes);
  renderSignList($("#taught"), taughtSigns, $("#sign-search").value, createSignItem);
  renderSignList($("#trained"), trainedSigns, $("#sign-search").value, createSignItem);
  $("#no-signs").hidden = taughtSigns.length > 0;
  $("#trained-signs").hidden = !trainedSigns.length;
  $("#teach-dataset").hidden = !taughtSigns.some((sign) => sign.rows > sign.takes);
}

/** A null `label` closes the editor. */
function openEditor(label) {
  editedLabel = label;
  isEditorNewlyOpened = true;
  updatePreservingFocus(renderSigns);
  loadEditor();
}

async function loadEditor() {
  const requestNumber = ++recordingsRequestCount;
  const label = editedLabel;
  const sign = signs.find((candidate) => candidate.label === label);
  const { result: recordings = [], error } = sign ? await sendRequest(`takes?${new URLSearchParams({ label })}`) : {};
  if (requestNumber !== recordingsRequestCount || label !== editedLabel) return;
  if (error) showError(error);
  updatePreservingFocus(() => {
    editor.hidden = !sign;
    updateChildren($("#recordings"), recordings.map((recording, index) => createRecordingCard(label, recording, index + 1)));
  });
  if (!sign) return;
  $("#editor-title").textContent = label;
  // A reload keeps unsaved input, unless the stored value has changed.
  for (const [field, value] of [[$("[name=name]"), label], [$("[name=display]"), sign.display]]) {
    if (isEditorNewlyOpened || field.defaultValue !== value) field.value = field.defaultValue = value;
  }
  $("#no-recordings").hidden = recordings.length > 0;
  if (!isEditorNewlyOpened) return;
  isEditorNewlyOpened = false;
  $("#editor-title").focus();
  editor.scrollIntoView({ block: "nearest" });
}

function createRecordingCard(label, { id, signer, taught, playable, lexicon }, number) {
  const url = `/console/take?${new URLSearchParams({ label, id })}`;
  const preview = playable
    ? createElement("img", { loading: "lazy", alt: "", width: 320, height: 240, src: url })
    : createTextElement("p", "recording_unreadable");
  const signerName = signer ? createElement("bdi", {}, signer) : createTextElement("span", lexicon ? "from_lexicon" : "unnamed");
  const deleteRecording = () => submitChange({ action: "delete_take", label, value: id });
  return createElement(
    "li",
    { className: taught ? "" : "unused" },
    preview,
    createElement("p", {}, `${number} · `, signerName),
    ...(taught ? [] : [createTextElement("small", "recording_unused")]),
    createTextElement("button", "delete_recording", { number }, { value: url, onclick: deleteRecording }),
  );
}

function setChangePending(isPending) {
  isChangePending = isPending;
  $("#taught-signs").ariaBusy = editor.ariaBusy = isPending;
}

/** Posts a change and reloads the list. Returns `{ result }`, `{ error }`, or `{}` if another change is pending. */
async function postChange(path, body) {
  if (isChangePending) return {};
  setChangePending(true);
  showNotice({ code: "saving" });
  const { result, error } = await sendRequest(path, "POST", body);
  if (result?.action === "rename" && result.labels.includes(editedLabel)) editedLabel = result.labels[result.undone ? 0 : 1];
  setChangePending(false);
  await loadSigns();
  return { result, error };
}

async function submitChange(change) {
  const { result, error } = await postChange("change", change);
  if (error) showError(error);
  if (error?.code === "name_taken") {
    showQuestion({ ...error, question: "name_taken", choices: ["join"] }, (choice) => {
      if (choice) submitChange({ ...change, join: true });
    });
  }
  if (result) {
    const code = result.undone ? "undone" : `saved_${result.action}`;
    showNotice({ code, ...getSummaryValues(result) }, { autoDismiss: true });
  }
}

for (const action of ["rename", "display"]) {
  $(`#${action}`).onsubmit = (event) => {
    event.preventDefault();
    const { value, defaultValue } = event.target.elements[0];
    if (value !== defaultValue) submitChange({ action, label: editedLabel, value });
  };
}
$("#record-again").onclick = () => recordSign(editedLabel);
$("#remove").onclick = () => {
  const label = editedLabel;
  showQuestion({ question: "confirm_remove", choices: ["remove"], label }, (choice) => {
    if (choice) submitChange({ action: "remove", label });
  });
};
async function eraseSigner(signer) {
  const { result, error } = await postChange("erase", { signer });
  if (!result) return showError(error ?? { code: "busy" });
  if (!(result.models.length || result.rows || result.events)) return showError({ code: "nothing_erased", signer });
  $("#erase").reset();
  const summary = { code: result.warnings.length ? "erased_partly" : "erased", signer, details: result.warnings.join(" ") };
  showNotice([summary, ...(result.replaced_by_starter ? [{ code: "replaced_by_starter" }] : [])]);
}

$("#erase").onsubmit = (event) => {
  event.preventDefault();
  const signer = event.target.elements.erased.value;
  showQuestion({ question: "confirm_erase", choices: ["erase"], signer }, (choice) => {
    if (choice) eraseSigner(signer);
  });
};
$("#close-editor").onclick = () => {
  $("#taught-signs [aria-current=true]")?.focus();
  openEditor(null);
};
$("#undo").onclick = () => submitChange({ action: "undo" });
$("#teach-dataset").onclick = () => submitChange({ action: "teach" });
$("#sign-search").oninput = renderSigns;
