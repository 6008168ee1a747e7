// Teaching a sign from the camera or from uploaded videos. The daemon runs the lesson; this module renders its state.
import { $ } from "./dom.js";
import { clearNotice, closeQuestion, sendRequest, showError, showNotice, showQuestion } from "./messages.js";
import { clearScreen, getHintUrl, showCaption, showHistory, showIllustration } from "./screen.js";
import { createAnimationUrl } from "./vocabulary.js";

const HINT_IMAGE_BY_PROBLEM = { no_hands: "hands_cut_off", no_body: "nobody", too_far: "too_far" };
// The lesson's id stays in sessionStorage until its result has been shown, so that a reloaded page still shows it.
const LESSON_ID_KEY = "watched lesson";

/** The daemon aborts a recording when the page with this id disconnects. */
export const pageId = crypto.randomUUID();

const form = $("#lesson");
let currentLesson = null;
let isRequestPending = false;
/** Null on a read-only page, which only displays the lessons of other pages. */
let uploadLimits = null;

const RENDERERS_BY_ACTIVE_STATE = {
  asking({ step, ...question }) {
    showCaption("?", { highlighted: true });
    if (!uploadLimits) return;
    clearNotice();
    const imageUrl = createAnimationUrl(question.other ?? question.label);
    showQuestion({ ...question, imageUrl }, (choice) =>
      choice ? sendRequest("answer", "POST", { step, choice }) : cancelLesson(),
    );
  },

  countdown({ label, seconds }) {
    showCaption(`${seconds}`, { highlighted: true });
    showHistory([label]);
    showIllustration(getHintUrl("good"), "countdown");
    $("#screen").scrollIntoView({ block: "nearest" });
  },

  recording({ label, takes: recordedCount, wanted: targetCount, problem }) {
    showCaption("●".repeat(recordedCount) + "○".repeat(targetCount - recordedCount), { highlighted: true });
    showHistory([label]);
    const imageUrl = getHintUrl(HINT_IMAGE_BY_PROBLEM[problem] ?? "again");
    showIllustration(imageUrl, problem ?? "recording", { number: recordedCount + 1, total: targetCount });
  },

  teaching() {
    showCaption("…", { highlighted: true });
    showIllustration(null, "teaching");
    notifyOperator({ code: "teaching" });
  },
};

export const isLessonActive = (lesson = currentLesson) => Object.hasOwn(RENDERERS_BY_ACTIVE_STATE, lesson?.state);

export function enableTeaching(limits) {
  uploadLimits = limits;
}

function notifyOperator(messages, options) {
  if (uploadLimits) showNotice(messages, options);
}

export function showLesson(lesson) {
  if (lesson.id === currentLesson?.id && lesson.step <= currentLesson.step) return;
  if (isLessonActive(lesson)) {
    sessionStorage.setItem(LESSON_ID_KEY, lesson.id);
    if (!isLessonActive(currentLesson)) clearNotice();
  }
  currentLesson = lesson;
  updateControls();
  clearScreen();
  if (lesson.state !== "asking") closeQuestion();
  const render = RENDERERS_BY_ACTIVE_STATE[lesson.state] ?? showResult;
  render(lesson);
}

function showResult({ state, refusal: error, labels, added, offered, skipped = [] }) {
  sessionStorage.removeItem(LESSON_ID_KEY);
  showCaption(state === "done" ? "✓" : "✕", { highlighted: true });
  if (state !== "done") return notifyOperator([error ?? { code: state }, ...skipped], { isError: true });
  const omittedCount = offered - Object.values(added).reduce((sum, count) => sum + count);
  const warnings = omittedCount > 0 ? [{ code: "left_out", count: omittedCount }, ...skipped] : skipped;
  notifyOperator([{ code: "done", label: labels.join(", ") }, ...warnings], { autoDismiss: !warnings.length });
}

// With aria-disabled, Record keeps its position and the focus, so that a second click or Enter has no effect.
function updateControls() {
  $("#record").ariaDisabled = $("#choose-videos").ariaDisabled = isLessonActive();
  $("#cancel").hidden = !uploadLimits || !["countdown", "recording"].includes(currentLesson?.state);
}

/** Fetches and shows the lesson's state, which may have changed while this page was disconnected. */
export async function syncLesson() {
  const { result: lesson, error } = await sendRequest("lesson");
  if (error) return;
  const storedId = sessionStorage.getItem(LESSON_ID_KEY);
  if (lesson && (lesson.id === storedId || isLessonActive(lesson))) showLesson(lesson);
  else if (storedId && !isLessonActive()) showResult({ state: "interrupted" });
}

export function abandonLesson() {
  if (!isLessonActive()) return;
  notifyOperator({ code: "connection_lost" }, { isError: true });
  currentLesson = null;
  updateControls();
  closeQuestion();
}

async function startLesson(path, body) {
  isRequestPending = true;
  const { error } = await sendRequest(path, "POST", body);
  isRequestPending = false;
  if (error) showError(error);
}

function uploadVideos(files) {
  if (!uploadLimits || !files.length) return;
  if (isRequestPending || isLessonActive()) return showError({ code: "busy" });
  if (files.length > uploadLimits.files) return showError({ code: "too_many_videos", ...uploadLimits });
  const totalBytes = files.reduce((sum, file) => sum + file.size, 0);
  if (totalBytes > 1e6 * uploadLimits.megabytes) return showError({ code: "videos_too_large", ...uploadLimits });
  const body = new FormData();
  for (const file of files) body.append("video", file, encodeURIComponent(file.name));
  showNotice({ code: "sending" });
  startLesson(`videos?${new URLSearchParams({ signer: form.elements.signer.value })}`, body);
}

export function recordSign(label) {
  form.elements.label.value = label;
  form.requestSubmit();
}

const cancelLesson = () => sendRequest("lesson", "DELETE");

form.onsubmit = (event) => {
  event.preventDefault();
  if (isRequestPending || isLessonActive()) return;
  startLesson("lesson", { ...Object.fromEntries(new FormData(form)), page: pageId });
};
$("#cancel").onclick = cancelLesson;
addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && !$("#cancel").hidden) cancelLesson();
});

$("#choose-videos").onclick = () => {
  if (!isLessonActive()) $("#videos").click();
};
$("#videos").onchange = ({ target }) => {
  uploadVideos([...target.files]);
  target.value = "";
};

// The browser's default action would navigate from the console to the dropped file.
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover" && Boolean(uploadLimits));
    if (type === "drop") uploadVideos([...event.dataTransfer.files]);
  });
}
