"""Pages in real Chromium."""

import os
from pathlib import Path

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

VIEWPORT_SIZES = [(390, 844), (1080, 1920), (1366, 650)]


def save_screenshots(page, name, focus=None):
    """If $SCREENSHOTS names a directory, save a screenshot at each viewport size, scrolled to `focus`."""
    if directory := os.environ.get("SCREENSHOTS"):
        original_size = page.viewport_size
        for width, height in VIEWPORT_SIZES:
            page.set_viewport_size({"width": width, "height": height})
            page.locator(focus or "body").evaluate("element => element.scrollIntoView()")
            page.screenshot(path=Path(directory) / f"{name}-{width}.png")
        page.set_viewport_size(original_size)


def accept_keep_both_prompts(page):
    """Answer the prompt that appears when a network confuses a new sign with a trained one."""
    page.add_locator_handler(page.locator("[data-text=choice_keep_both]:visible"), lambda keep: keep.click())
