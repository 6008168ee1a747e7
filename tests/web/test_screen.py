"""The console's visitor-facing layout and speech output, in Chromium."""

import pytest

from chromium import VIEWPORT_SIZES, expect, save_screenshots
from edge_islr.model.editing import rename_label, set_display_text
from edge_islr.model.model_file import read_model
from web_client import start_web_daemon

pytestmark = pytest.mark.slow

LONG_WORD = "otorrinolaringologista"
SENTENCE = "Preciso marcar uma consulta com o otorrinolaringologista, por favor"

# Headless Chromium has no voices, so speech synthesis is mocked.
MOCK_SPEECH_SCRIPT = """
window.utterances = [];
window.voices = [{ name: "online", lang: "pt-BR", localService: false, default: true }];
window.SpeechSynthesisUtterance = class { constructor(text) { this.text = text; } };
speechSynthesis.getVoices = () => voices;
speechSynthesis.speak = ({ text, voice }) => utterances.push([text, voice.name]);
"""
# After `freezeStatus`, the status is fixed and the page receives only the events passed to `sendMessage`.
INTERCEPT_EVENTS_SCRIPT = """
const addListener = EventSource.prototype.addEventListener;
const handlers = {};
EventSource.prototype.addEventListener = function (topic, handler) {
  handlers[topic] = handler;
  addListener.call(this, topic, (event) => {
    if (topic === "status") window.latestStatus = JSON.parse(event.data);
    if (!window.frozenStatus || topic === "landmarks") handler(event);
    else if (topic === "status") sendMessage("status", frozenStatus);
  });
};
window.sendMessage = (topic, message) => handlers[topic]({ data: JSON.stringify({ top: [], ...message }) });
window.freezeStatus = (overrides) => {
  window.frozenStatus = { ...latestStatus, ...overrides };
  sendMessage("status", frozenStatus);
};
"""
# Returns the texts that overflow their box or the viewport, or that wrap inside a word.
FIND_CLIPPED_TEXTS_SCRIPT = """async () => {
  await new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame));
  const boxes = [...document.querySelectorAll("#caption, #history, #screen figcaption, #known-signs ul")];
  return boxes.filter((box) => box.scrollHeight > box.clientHeight || box.scrollWidth > box.clientWidth
    || box.getBoundingClientRect().bottom > innerHeight || getComputedStyle(box).overflowWrap !== "normal"
  ).map((box) => box.textContent);
}"""
GET_FONT_SIZE_SCRIPT = "element => parseFloat(getComputedStyle(element).fontSize)"


@pytest.fixture
def url(write_realtime_config, model, tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(rename_label(read_model(model), "olá", LONG_WORD))
    path.write_bytes(set_display_text(read_model(path), LONG_WORD, SENTENCE))
    with start_web_daemon(
        write_realtime_config, ["olá"] * 40, {"model": path, "feedback": {"folder": "feedback"}}, console=True
    ) as (_, url):
        yield url


def assert_readable_at_each_size(page, name):
    for width, height in VIEWPORT_SIZES:
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate(FIND_CLIPPED_TEXTS_SCRIPT) == []
        view, hint = (page.locator(selector).bounding_box() for selector in ("#view", "#hint"))
        assert view["y"] + view["height"] <= hint["y"] + 1
    save_screenshots(page, name)


def test_all_texts_are_readable_and_only_a_local_voice_speaks(portuguese_page, url):
    page = portuguese_page
    page.add_init_script(MOCK_SPEECH_SCRIPT + INTERCEPT_EVENTS_SCRIPT)
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(url)
    page.get_by_role("button", name="Falar").press("Enter")
    expect(page.locator("#notice")).to_contain_text("não tem voz própria")
    page.evaluate(
        "voices.push(...['en-GB', 'pt-PT'].map(lang => ({ name: lang, lang, localService: true })))"
    )
    page.get_by_role("button", name="Falar").press("Enter")
    expect(page.locator("#notice")).to_be_empty()
    expect(page.locator("#caption")).to_have_text(SENTENCE)
    page.wait_for_function("() => utterances.length")
    assert page.evaluate("utterances[0]") == [SENTENCE, "pt-PT"]
    expect(page.get_by_role("link", name="Revisão")).to_have_attribute("href", "/review")
    save_screenshots(page, "console")

    expect(page.get_by_text("Aperte uma palavra para ver o avatar")).to_be_visible()
    page.get_by_role("button", name="maçã").click()
    expect(page.locator("#player img")).to_be_in_viewport(ratio=1)
    page.evaluate("sendMessage('sign', { label: 'sim', display: 'sim' })")
    expect(page.locator("#player")).to_contain_text("maçã")
    save_screenshots(page, "player", "#vocabulary")
    expect(page.locator("#player")).to_be_hidden()

    page.goto(f"{url}?kiosk")
    expect(page.locator("#history li").first).to_have_text(SENTENCE)
    expect(page.locator("button:visible, a:visible")).to_have_text(["English"])
    page.evaluate("freezeStatus({ state: 'badly_framed', framing: 'upside_down' })")
    assert_readable_at_each_size(page, "kiosk-sentence")
    for label in ["maçã", "sim"] * 4 + [LONG_WORD]:
        page.evaluate("label => sendMessage('sign', { label, display: label })", label)
    assert_readable_at_each_size(page, "kiosk-long-word")
    assert page.evaluate("utterances") == []

    expect(page.locator("#illustration img")).to_have_js_property("naturalWidth", 320)
    page.route("**/console/sign?*", lambda route: None)
    page.evaluate("sendMessage('sign', { label: 'sim', display: 'sim' })")
    assert page.locator("#illustration img").evaluate("image => image.naturalWidth") == 0

    page.evaluate("freezeStatus({ state: 'resting' })")
    shown_texts = set()
    for reason in ("nobody", "hands_lost", "badly_framed", "unknown_sign", "ambiguous"):
        page.evaluate("reason => sendMessage('unknown', { reason })", reason)
        for _ in ("pt", "en"):
            shown_texts.add(
                (page.locator("#caption").inner_text(), page.locator("#illustration").inner_text())
            )
            page.locator("#language").press("Enter")
    assert (
        len({caption for caption, _ in shown_texts}) == 5 and len({advice for _, advice in shown_texts}) == 10
    )
    assert_readable_at_each_size(page, "kiosk-unknown")
    page.set_viewport_size({"width": 1080, "height": 1920})
    assert (
        page.evaluate(FIND_CLIPPED_TEXTS_SCRIPT) == []
        and page.locator("#illustration figcaption").evaluate(GET_FONT_SIZE_SCRIPT) >= 60
    )
    page.unroute_all(behavior="ignoreErrors")


def test_kiosk_view_lists_known_signs_hints_at_lost_hands_and_resets_language(portuguese_page, url):
    page = portuguese_page
    page.add_init_script(INTERCEPT_EVENTS_SCRIPT)
    page.goto(f"{url}?kiosk")
    expect(page.locator("#known-signs h2")).to_have_text("Sinais que eu conheço (3)")
    for text in (SENTENCE, "sim"):
        expect(page.locator("#known-signs [aria-current=true]")).to_have_text(text)
    expect(page.locator("#known-signs img")).to_have_js_property("naturalWidth", 320)

    page.evaluate("freezeStatus({ state: 'badly_framed', framing: 'hands_lost' })")
    expect(page.locator("#hint")).to_contain_text("Não vejo suas mãos")
    page.wait_for_function("() => document.querySelector('#hint img').naturalWidth")
    assert_readable_at_each_size(page, "kiosk-hands-lost")

    page.locator("#language").click()
    page.evaluate("sendMessage('status', frozenStatus)")
    expect(page.locator("#hint")).to_contain_text("I cannot see your hands")
    page.evaluate("freezeStatus({ state: 'nobody', in_visit: false })")
    assert page.locator("#hint").inner_text() == "Fique em frente à câmera"
    expect(page.locator("#known-signs img")).to_be_hidden()


def test_speech_waits_for_voices_that_load_late(portuguese_page, url):
    page = portuguese_page
    page.add_init_script(MOCK_SPEECH_SCRIPT + INTERCEPT_EVENTS_SCRIPT + "voices = [];")
    page.clock.install()
    load_voices_script = """names => {
      voices = names.map((name) => ({ name, lang: "pt-BR", localService: true }));
      speechSynthesis.dispatchEvent(new Event("voiceschanged"));
    }"""
    page.goto(f"{url}?kiosk&speak")
    page.wait_for_function("() => window.latestStatus?.in_visit")
    page.evaluate("freezeStatus({})")
    page.clock.fast_forward(5000)
    expect(page.locator("#notice")).to_contain_text("--enable-speech-dispatcher")
    save_screenshots(page, "kiosk-no-voice")
    page.evaluate(load_voices_script, ["Portuguese+Adam", "Portuguese"])
    expect(page.locator("#notice")).to_be_empty()
    page.evaluate("sendMessage('sign', { label: 'sim', display: 'Sim!' })")
    assert page.evaluate("utterances") == [["Sim!", "Portuguese"]]

    page.evaluate(load_voices_script, [])
    page.evaluate("sendMessage('sign', { label: 'maçã', display: 'Maçã!' })")
    page.evaluate(load_voices_script, ["Portuguese"])
    assert page.evaluate("utterances.map(([text]) => text)") == ["Sim!", "Maçã!"]
