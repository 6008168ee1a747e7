import shutil
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from edge_islr.web.operator_token import COOKIE_NAME, load_token
from helpers import EXAMPLES


@pytest.fixture(scope="module")  # Playwright runs an event loop on this thread, which blocks asyncio.run().
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--no-proxy-server"])


@contextmanager
def _open_page(browser, locale):
    """Fail the test if the page throws an exception or requests a URL outside loopback."""
    errors = []
    urls = []
    with browser.new_page(viewport={"width": 1280, "height": 900}, locale=locale) as page:
        page.context.add_cookies([{"name": COOKIE_NAME, "value": load_token(), "url": "http://127.0.0.1/"}])
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert not errors
    assert not [url for url in urls if not url.startswith("http://127.0.0.1:")]


@pytest.fixture
def page(browser):
    with _open_page(browser, "en-GB") as page:
        yield page


@pytest.fixture
def portuguese_page(browser):
    with _open_page(browser, "pt-BR") as page:
        yield page


@pytest.fixture
def serve_examples():
    """A function that serves examples/ on a new port, and returns that origin."""
    with ExitStack() as stack:

        def start_server():
            handler = partial(SimpleHTTPRequestHandler, directory=EXAMPLES)
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield start_server
