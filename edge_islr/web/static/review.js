// The review page. Its state is in the module variables below, and `renderPage` renders all of it.
import { $, createElement, fitText } from "./dom.js";
import { countOutcomesByLabel, createComparisonElements, createLabelTable } from "./review-tables.js";
import { getText } from "./review-texts.js";
import { toggleLanguage, translatePage } from "./texts.js";

const PAGE_SIZE = 12;
const REFRESH_INTERVAL_MS = 1500;
const HOLDOUT_STRIDE = 4; // One visitor in this many is held out for testing.
const USAGE_WARNING_FRACTION = 0.95;
const CAUSES_WITH_DETAILS = ["failed", "not_taught", "not_reloaded", "erased_partly", "replaced_by_starter"];

const isUntaughtSign = ({ label, taught }) => label && !taught;
const isConfirmed = ({ label, recognised }) => label && label === recognised;
const PREDICATES_BY_KIND = {
  all: () => true,
  mistakes: (event) => isUntaughtSign(event) && !isConfirmed(event),
  untaught: isUntaughtSign,
  confirmed: isConfirmed,
  no_sign: ({ label }) => !label,
  taught: ({ taught }) => taught,
};

let overview = null;
let currentError = null;
let isChangePending = false;
let refreshTimer;
let labelFilter = "";
let kindFilter = "all";
let pageIndex = 0;
/** What the results panel shows: `{ trial }`, a batch's `{ id }`, `{ rolledBack }`, or `{}` for the latest batch. */
let resultView = {};
let selectedIds = new Set();

/** Sends a GET, or a POST if `body` is given. Returns `{ result }` or `{ error }`. */
async function sendRequest(path, body) {
  try {
    const response = await fetch(`/review/${path}`, body ? { method: "POST", body: JSON.stringify(body) } : {});
    const content = await response.json();
    return response.ok ? { result: content } : { error: content };
  } catch {
    return { error: { cause: "offline" } };
  }
}

const getIds = (events) => events.map(({ id }) => id);
const getSelectedEvents = (events) => events.filter(({ id }) => selectedIds.has(id));
const getTeachableIds = () => getIds(getSelectedEvents(overview.events).filter(isUntaughtSign));
const getVisitors = (events) => [...new Set(events.map(({ signer }) => signer))];
/** A trial's figures apply only to the events and labels that it taught. */
const getTrialKey = () => JSON.stringify(getSelectedEvents(overview.events).filter(isUntaughtSign).map(({ id, label }) => [id, label]).sort());
const isBusy = () => isChangePending || overview.busy;

function getFilteredEvents() {
  const matchesLabel = (event) => !labelFilter || [event.label, event.recognised].includes(labelFilter);
  return overview.events.filter(matchesLabel).filter(PREDICATES_BY_KIND[kindFilter]);
}

function setSelection(events) {
  selectedIds = new Set(getIds(events));
  renderPage();
}

async function loadOverview() {
  clearTimeout(refreshTimer);
  const { result, error } = await sendRequest(`overview?version=${overview?.version ?? ""}`);
  clearTimeout(refreshTimer);
  if (!document.hidden) refreshTimer = setTimeout(loadOverview, REFRESH_INTERVAL_MS);
  if (result === null) return; // The overview is unchanged.
  if (result) {
    result.events.reverse().sort((a, b) => b.date.localeCompare(a.date));
    selectedIds = new Set(getIds(getSelectedEvents(result.events)));
    if (!overview || currentError?.cause === "offline") currentError = null;
  }
  overview = result ?? null;
  currentError = error ?? currentError;
  renderPage();
}

function getErasureWarning({ replaced_by_starter: isReplaced, warnings }) {
  if (!isReplaced && !warnings?.length) return null;
  return { cause: isReplaced ? "replaced_by_starter" : "erased_partly", message: warnings.join(" ") };
}

/** Sends `change`, and calls `onSuccess` with the result before reloading. Returns whether it succeeded. */
async function submitChange(change, onSuccess) {
  isChangePending = true;
  currentError = null;
  renderPage();
  const { result, error } = await sendRequest("change", change);
  if (result) onSuccess(result);
  isChangePending = false;
  currentError = error ?? getErasureWarning(result);
  await loadOverview();
  renderPage();
  return Boolean(result);
}

function applyFilters(label, kind) {
  labelFilter = label;
  kindFilter = kind;
  pageIndex = 0;
  // Events that the filters hide are deselected, so that they cannot be deleted unseen.
  setSelection(getSelectedEvents(getFilteredEvents()));
}

function renderPage() {
  for (const element of document.querySelectorAll("[data-review]")) element.textContent = getText(element.dataset.review);
  document.title = `${getText("title")} · edge-islr`;
  $("#to-console").search = new URLSearchParams({ lang: document.documentElement.lang });
  renderError();
  $("main").hidden = $("#usage").hidden = !overview;
  if (!overview) return;
  renderUsage();
  renderLabels();
  renderResults();
  renderEvents();
  renderSelection();
}

function renderError() {
  $("#error").hidden = !currentError;
  if (!currentError) return;
  $("#error").replaceChildren(getText(currentError.cause));
  if (currentError.message && CAUSES_WITH_DETAILS.includes(currentError.cause)) {
    $("#error").append(createElement("small", {}, `${getText("details")} ${currentError.message}`));
  }
}

function renderUsage() {
  const { events, used_bytes, max_bytes } = overview;
  const isNearlyFull = used_bytes > USAGE_WARNING_FRACTION * max_bytes;
  const usage = getText("usage", { events: events.length, used: Math.round(used_bytes / 1e5) / 10, limit: max_bytes / 1e6 });
  $("#usage").textContent = isNearlyFull ? `${usage}. ${getText("nearly_full")}` : usage;
  $("#usage").className = isNearlyFull ? "full" : "";
}

function selectLabel(label) {
  applyFilters(label, "all");
  $("#label-filter").focus({ preventScroll: true });
  $("#stored").scrollIntoView();
}

function renderLabels() {
  const outcomeCounts = countOutcomesByLabel(overview.events.filter(({ stored }) => stored));
  const labels = outcomeCounts.map(({ label }) => label).sort((a, b) => a.localeCompare(b));
  if (!labels.includes(labelFilter)) labelFilter = "";
  $("#label-counts").replaceChildren(...createLabelTable(outcomeCounts, new Set(overview.labels), labelFilter, selectLabel));
  $("#label-filter").replaceChildren(new Option(getText("every_word"), ""), ...labels.map((label) => new Option(label, label)));
  $("#label-filter").value = labelFilter;
  $("#kind-filter").replaceChildren(...Object.keys(PREDICATES_BY_KIND).map((kind) => new Option(getText(`kind_${kind}`), kind)));
  $("#kind-filter").value = kindFilter;
}

function renderResults() {
  const batches = overview.rounds;
  if (resultView.trial && resultView.key !== getTrialKey()) resultView = {};
  const { trial, id, rolledBack } = resultView;
  const shownBatch = rolledBack ? null : (trial ?? batches.find((batch) => batch.id === id) ?? batches[0]);
  if (shownBatch) {
    const heading = createElement("h3", {}, getText(trial ? "tried" : "taught", shownBatch));
    $("#result").replaceChildren(heading, ...createComparisonElements(shownBatch));
  } else {
    $("#result").replaceChildren(createElement("p", {}, getText(rolledBack ? "rolled_back" : "no_results")));
  }
  $("#batches").replaceChildren(...batches.map((batch) => createBatchItem(batch, batch === shownBatch)));
}

function createBatchItem({ id, date, takes: exemplarCount }, isShown) {
  return createElement(
    "li",
    {},
    createElement("span", {}, getText("batch", { date, count: exemplarCount })),
    createElement("button", { ariaCurrent: isShown, onclick: () => showBatch(id) }, getText("show_results")),
    createElement("button", { disabled: isBusy(), onclick: () => rollBackBatch(id) }, getText("roll_back")),
  );
}

function showBatch(id) {
  resultView = { id };
  renderPage();
  focusResults();
}

function rollBackBatch(id) {
  askForConfirmation("roll_back", async () => {
    await submitChange({ action: "roll_back", round: id }, () => {
      resultView = { rolledBack: true };
    });
    focusResults();
  });
}

function focusResults() {
  $("#results").focus({ preventScroll: true });
  $("#results").scrollIntoView({ block: "nearest" });
}

function createOutcomeElement(event) {
  if (!event.stored) return createElement("span", {}, getText("model_only"));
  if (isConfirmed(event)) return createElement("span", { className: "better" }, getText("was_confirmed"));
  if (!event.recognised) return createElement("span", {}, getText("was_unknown"));
  return createElement("span", { className: "worse" }, getText("was_confused_with", { label: event.recognised }));
}

function createEventCard(event) {
  const toggleSelection = ({ target }) => {
    if (target.checked) selectedIds.add(event.id);
    else selectedIds.delete(event.id);
    renderResults();
    renderSelection();
  };
  const src = `/review/events/${event.id}`;
  // An existing <img> is reused, so that the daemon does not render the animation again.
  const image = $(`img[src="${src}"]`) ?? createElement("img", { src, alt: "", width: 320, height: 240 });
  const children = [
    createElement("input", { type: "checkbox", checked: selectedIds.has(event.id), onchange: toggleSelection }),
    image,
    createElement("strong", { dir: "auto" }, event.label ?? getText("no_sign")),
    createOutcomeElement(event),
    createElement("small", {}, [event.date, event.signer].filter(Boolean).join(" · ")),
    createElement("b", { hidden: !event.taught }, getText("is_taught")),
  ];
  return createElement("li", {}, createElement("label", {}, ...children));
}

function renderEvents() {
  const events = getFilteredEvents();
  const pageCount = Math.max(Math.ceil(events.length / PAGE_SIZE), 1);
  pageIndex = Math.min(pageIndex, pageCount - 1);
  const items = events.slice(pageIndex * PAGE_SIZE, (pageIndex + 1) * PAGE_SIZE).map(createEventCard);
  if (!items.length) {
    items.push(createElement("li", { className: "note" }, getText(overview.events.length ? "none_shown" : "no_events")));
  }
  $("#events").replaceChildren(...items);
  document.querySelectorAll("#events strong").forEach(fitText);
  $("#pages").hidden = pageCount === 1;
  $("#page").textContent = getText("page", { page: pageIndex + 1, pages: pageCount });
  $("#previous").disabled = pageIndex === 0;
  $("#next").disabled = pageIndex === pageCount - 1;
  $("#select-all").textContent = getText("select_all", { count: events.length });
  $("#select-all").disabled = !events.length;
  $("#select-training-split").disabled = getVisitors(events).length < 2;
}

function renderSelection() {
  $("#selection-status").textContent = isBusy() ? getText("working") : getText("selected", { count: selectedIds.size });
  $("#try").disabled = $("#teach").disabled = isBusy() || !getTeachableIds().length;
  $("#relabel").disabled = $("#delete").disabled = $("#erase-visits").disabled = isBusy() || !selectedIds.size;
  $("#select-none").disabled = !selectedIds.size;
}

/** Applies `action` ("relabel", "delete" or "erase_visits") to the selected events, once it is confirmed. */
function confirmAndSubmit(action) {
  const events = [...selectedIds];
  askForConfirmation(action, (label) => submitChange({ action, events, label }, finishChange));
}

/** `onConfirm` receives the label that was typed, or null for no sign. */
function askForConfirmation(action, onConfirm) {
  const dialog = $("#question");
  const input = $("#new-label input");
  const needsLabel = action === "relabel";
  $("#question-text").textContent = getText(`confirm_${action}`, { count: selectedIds.size });
  $("#yes").textContent = getText(action);
  $("#new-label").hidden = $("#no-sign").hidden = !needsLabel;
  input.required = needsLabel;
  input.value = "";
  $("#labels").replaceChildren(...overview.labels.map((label) => new Option(label)));
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue) onConfirm(dialog.returnValue === "no_sign" ? null : input.value);
  };
  dialog.showModal();
  (needsLabel ? input : $("#no")).focus();
}

/** Only a "teach" result has a batch `id`. After other changes, the latest batch is shown. */
function finishChange({ id }) {
  resultView = { id };
  selectedIds.clear();
}

function trySelection() {
  const key = getTrialKey();
  teachSelection("try", (trial) => {
    resultView = { trial, key };
  });
}

async function teachSelection(action, onSuccess) {
  if (await submitChange({ action, events: getTeachableIds() }, onSuccess)) focusResults();
}

function selectTrainingSplit() {
  const events = getFilteredEvents();
  const heldOutVisitors = new Set(getVisitors(events).filter((_, index) => index % HOLDOUT_STRIDE === 0));
  setSelection(events.filter(({ signer }) => !heldOutVisitors.has(signer)));
}

function advancePage(offset) {
  pageIndex += offset;
  renderPage();
  $("#stored").scrollIntoView();
}

$("#label-filter").onchange = ({ target }) => applyFilters(target.value, kindFilter);
$("#kind-filter").onchange = ({ target }) => applyFilters(labelFilter, target.value);
$("#previous").onclick = () => advancePage(-1);
$("#next").onclick = () => advancePage(1);
$("#select-all").onclick = () => setSelection([...getSelectedEvents(overview.events), ...getFilteredEvents()]);
$("#select-training-split").onclick = selectTrainingSplit;
$("#select-none").onclick = () => setSelection([]);
$("#try").onclick = trySelection;
$("#teach").onclick = () => teachSelection("teach", finishChange);
$("#relabel").onclick = () => confirmAndSubmit("relabel");
$("#delete").onclick = () => confirmAndSubmit("delete");
$("#erase-visits").onclick = () => confirmAndSubmit("erase_visits");
$("#language").onclick = () => {
  toggleLanguage();
  renderPage();
};
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) loadOverview();
});

translatePage();
renderPage();
loadOverview();
