"""The console in a real browser, with the sandbox's invented history."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PHONE

pytestmark = pytest.mark.browser

PAGES = ("/", "/purchases", "/purchases/2", "/sellers", "/agents", "/agents/support", "/jobs", "/audit", "/wallet")


@pytest.fixture
def open_console(browser, spawn):
    def start(**context):
        page = browser.new_context(**{"viewport": DESKTOP} | context).new_page()
        page.goto(spawn("--sandbox", "console", "--port", "0").stdout.readline().decode().strip())
        return page

    yield start
    for context in browser.contexts:
        context.close()


def test_every_page_fits_a_phone_and_loads_nothing_from_elsewhere(open_console):
    page, problems, asked = open_console(viewport=PHONE), [], []
    origin = page.url.rstrip("/")
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: asked.append(request.url))
    question = page.get_by_role("link", name="rain.example.com/forecast", exact=True).get_attribute("href")

    for path in (*PAGES, question):
        page.goto(origin + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
        assert page.evaluate(
            "[...document.querySelectorAll('input:not([type=hidden]), select')].every(f => f.labels.length)"
        )

    assert (problems, [url for url in asked if not url.startswith(f"{origin}/")]) == ([], [])


def test_a_question_is_answered_by_keyboard_alone_without_javascript(open_console):
    page = open_console(java_script_enabled=False)

    for role, name in (("link", "rain.example.com/forecast"), ("button", "Approve once")):
        target = page.get_by_role(role, name=name, exact=True).and_(page.locator(":focus"))
        assert any(page.keyboard.press("Tab") or target.count() for _ in range(20)), name
        with page.expect_navigation():
            page.keyboard.press("Enter")

    expect(page.get_by_role("status").first).to_contain_text("Approved once")


def test_the_first_page_refreshes_itself_and_keeps_the_focus(open_console):
    page = open_console()
    (link := page.get_by_role("link", name="Change")).focus()
    (other := page.context.new_page()).goto(page.url)

    other.get_by_role("button", name="Freeze").click()

    expect(page.get_by_role("button", name="Unfreeze")).to_be_visible(timeout=30_000)
    expect(link).to_be_focused()


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE])
def test_the_second_click_of_a_double_click_does_not_lift_the_freeze(open_console, viewport):
    page = open_console(viewport=viewport)
    box = page.get_by_role("button", name="Freeze").bounding_box()
    place = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]

    page.mouse.click(*place)

    expect(page.get_by_role("button", name="Unfreeze")).to_be_visible()
    assert page.evaluate("place => document.elementFromPoint(...place).tagName", place) != "BUTTON"
