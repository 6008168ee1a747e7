// The review page's tables: outcome counts per label, and the before/after comparison of a feedback batch.
import { createElement } from "./dom.js";
import { getText } from "./review-texts.js";

const COMPARISON_GROUPS = ["other_visitors", "same_visitors", "no_sign"];

function createTableHead(...textKeys) {
  const cells = textKeys.map((key) => createElement("th", { scope: "col" }, getText(key)));
  return createElement("thead", {}, createElement("tr", {}, ...cells));
}

const createRow = (header, cells) => createElement("tr", {}, createElement("th", { scope: "row" }, ...header), ...cells);
const createNote = (textKey, values) => createElement("p", { className: "note" }, getText(textKey, values));

/** Returns the outcome counts of each label, in descending order of errors. */
export function countOutcomesByLabel(events) {
  const countsByLabel = new Map();
  const getCounts = (label) => {
    if (!countsByLabel.has(label)) countsByLabel.set(label, { label, confirmed: 0, corrected: 0, missed: 0, confusions: new Map() });
    return countsByLabel.get(label);
  };
  for (const { label, recognised } of events) {
    if (label && label === recognised) {
      getCounts(label).confirmed++;
      continue;
    }
    if (label) getCounts(label).missed++;
    if (recognised) getCounts(recognised).corrected++;
    if (label && recognised) {
      const { confusions } = getCounts(label);
      confusions.set(recognised, (confusions.get(recognised) ?? 0) + 1);
    }
  }
  const countErrors = ({ corrected, missed }) => corrected + missed;
  return [...countsByLabel.values()].sort((a, b) => countErrors(b) - countErrors(a) || a.label.localeCompare(b.label));
}

/** Returns a <thead> and a <tbody> for the result of `countOutcomesByLabel`. */
export function createLabelTable(outcomeCounts, modelLabels, selectedLabel, onSelect) {
  const createLabelRow = ({ label, confirmed, corrected, missed, confusions }) => {
    const properties = { dir: "auto", ariaCurrent: label === selectedLabel, onclick: () => onSelect(label) };
    const header = [createElement("button", properties, label)];
    const [mostConfusedLabel, count] = [...confusions].sort((a, b) => b[1] - a[1])[0] ?? [];
    if (!modelLabels.has(label)) header.push(createElement("small", {}, getText("not_in_model")));
    if (mostConfusedLabel) header.push(createElement("small", {}, getText("confused_with", { label: mostConfusedLabel, count })));
    return createRow(header, [confirmed, corrected, missed].map((value) => createElement("td", {}, String(value))));
  };
  const body = createElement("tbody", {}, ...outcomeCounts.map(createLabelRow));
  return [createTableHead("word", "confirmed", "corrected", "missed"), body];
}

const countEvents = ({ before }) => before.right + before.wrong + before.none;
const computeNetGain = ({ before, after }) => after.right - before.right - (after.wrong - before.wrong);

/** `improvementSign` is 1 if a higher count of `outcome` is better, and -1 if it is worse. */
function createChangeCell(change, outcome, improvementSign) {
  const before = change.before[outcome];
  const after = change.after[outcome];
  const toPercent = (count) => Math.round((100 * count) / countEvents(change));
  const cell = createElement("td", {}, `${toPercent(before)} → ${toPercent(after)}%`);
  if (before !== after) cell.className = Math.sign(after - before) === improvementSign ? "better" : "worse";
  return cell;
}

function createChangeRow(name, change, { isNegativeGroup = false } = {}) {
  const correctCell = isNegativeGroup ? createElement("td", {}) : createChangeCell(change, "right", 1);
  const header = [createElement("bdi", {}, name), ` (${countEvents(change)})`];
  return createRow(header, [correctCell, createChangeCell(change, "wrong", -1)]);
}

const createChangeTable = (headerKey, rows) =>
  createElement("table", {}, createTableHead(headerKey, "right", "wrong"), createElement("tbody", {}, ...rows));

/** Returns the elements that compare the models before and after a batch. */
export function createComparisonElements({ comparison, takes: addedCount, picked: selectedCount }) {
  const omissionNotes = addedCount < selectedCount ? [createNote("left_out", { addedCount, selectedCount })] : [];
  if (!comparison) return [createNote("no_comparison"), ...omissionNotes];
  const groups = COMPARISON_GROUPS.filter((group) => countEvents(comparison[group]));
  const elements = [];
  if (groups.some((group) => comparison[group].after.wrong > comparison[group].before.wrong)) {
    elements.push(createElement("p", { className: "worse" }, getText("more_wrong")));
  }
  if (groups.length) {
    const rows = groups.map((group) => createChangeRow(getText(group), comparison[group], { isNegativeGroup: group === "no_sign" }));
    elements.push(createChangeTable("held_out_events", rows));
  }
  if (!groups.includes("other_visitors")) elements.push(createNote("no_other_visitors"));
  const labelChanges = Object.entries(comparison.words).sort(([, a], [, b]) => computeNetGain(a) - computeNetGain(b));
  if (labelChanges.length) {
    const table = createChangeTable("word", labelChanges.map(([label, change]) => createChangeRow(label, change)));
    const summary = createElement("summary", {}, getText("by_word"));
    elements.push(createElement("details", {}, summary, createElement("div", { className: "rows" }, table)));
  }
  return [...elements, ...omissionNotes];
}
