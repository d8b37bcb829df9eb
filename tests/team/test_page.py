"""The page, in real Chromium."""

import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.data import HARD
from tests.support.upstream import Stream, chunk, error, streamed

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    installed = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if installed is None:
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed)


@pytest.fixture
def page(browser):
    opened = browser.new_page()
    problems, addresses = [], []
    opened.on("pageerror", lambda problem: problems.append(problem))
    opened.on("request", lambda request: addresses.append(request.url))
    yield opened
    opened.close()
    assert problems == []
    assert all(address.startswith("http://127.0.0.1:") for address in addresses)


def test_the_playground_works_by_keyboard_and_shows_markup_as_text(page, gateway, upstream):
    upstream.script("small", streamed(MARKUP[:9], MARKUP[9:]))
    page.goto(gateway.url)
    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.insert_text(f"{MARKUP}\n\n{HARD}")
    page.keyboard.press("Tab")
    for key, model in (("Home", "large"), ("End", "small")):
        page.keyboard.press(key)
        expect(page.locator("#choice b")).to_have_text(model)
        expect(page.locator("#plot text.chosen")).to_have_text(model)
    assert upstream.calls == []

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#answer-note")).to_have_text("small, 18 tokens")
    expect(page.locator("#answer")).to_have_text(MARKUP)
    assert upstream.calls[0].body["messages"][0]["content"].startswith(MARKUP)
    assert page.locator("img, #answer *").count() == 0


def test_a_broken_stream_is_shown_as_an_error(page, gateway, upstream):
    upstream.default = lambda _: Stream(chunk(content="Hel"), error(500, MARKUP).body)
    page.goto(gateway.url)
    expect(page.locator("#choice b")).to_be_visible()
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)


def test_the_overview_needs_a_key_and_fits_a_phone(page, team, upstream):
    key = team.new_key(budget=2)
    upstream.script("large", error(429, headers={"retry-after": "600"}))
    team.feedback(team.chat(headers=key), 1, key)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{team.url}/#overview")
    expect(page.get_by_role("alert")).to_contain_text("Enter a key")
    page.get_by_label("Key").fill(key["authorization"].split()[1])
    page.keyboard.press("Enter")

    for place, text in (
        ("figures", "against large"),
        ("figures", "of $2.00"),
        ("shares", "medium100%"),
        ("quality", "1.00"),
        ("health", "largeresting"),
    ):
        expect(page.locator(f"#{place}")).to_contain_text(text)
    expect(page.locator("#recent")).to_contain_text("over medium")
    expect(page.locator("#recent")).to_contain_text("large: rate limited")
    for view in ("Overview", "Playground"):
        page.get_by_role("link", name=view).click()
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
