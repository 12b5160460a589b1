"""The page in a real browser. `make test-page` runs this, with the Chromium on PATH or under CHROMIUM."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from nettrain import load, train
from tests.mixed import listings
from tests.serving.clients import RELEASED, ROW, SHOP, serving, shop_rows

MARKUP = "</script><img src=x onerror=document.title=1>\"'&amp;"


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "Install Chromium, or set CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, request):
    """Each test leaves a screenshot under SCREENSHOTS, if that names a folder."""
    page, faults = browser.new_page(viewport={"width": 980, "height": 620}), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    yield page
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)
    page.close()
    assert not faults


def submit(page, cells):
    for name, cell in cells.items():
        field = page.get_by_label(name).first
        field.set_input_files(cell) if isinstance(cell, Path) else field.fill(str(cell))
    page.locator("#send").click()


def assert_shows(page, table):
    expect(page.locator("tbody tr")).to_have_count(len(table))
    assert page.locator("th").all_text_contents() == table.column_names
    expected = [cell for row in table.to_pylist() for cell in row.values()]
    for shown, cell in zip(page.locator("td").all_text_contents(), expected, strict=True):
        assert shown == cell if isinstance(cell, str) else float(shown) == pytest.approx(cell, rel=1e-4)


def test_a_form_and_a_table_behind_a_token(page, shop):
    shop_rows(3).to_csv("rows.csv", index=False)
    with serving(shop.path, "secret") as client:
        page.goto(f"http://127.0.0.1:{client.port}/")
        for token, error in (("wrong", "token is missing or wrong"), ("secret", None)):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Open").click()
            expect(page.locator("#error")).to_contain_text(error or "")
        submit(page, ROW | {"price": "cheap"})
        expect(page.locator("#error")).to_contain_text("'price' holds 'cheap'")
        expect(page.get_by_label("price")).to_have_attribute("aria-invalid", "true")
        submit(page, ROW | {"stock": ""})
        assert_shows(page, shop.predict([ROW | {"stock": None}]))
        page.get_by_label("upload").set_input_files("rows.csv")
        assert_shows(page, shop.predict("rows.csv"))


def test_users_text_stays_text(page):
    rows = shop_rows(40).rename(columns={"price": MARKUP}).replace({"yes": MARKUP, "red": MARKUP})
    model = train(SHOP | {"data": SHOP["data"] | {"train": rows}}, out="run", device="cpu")
    with serving("run") as client:
        page.goto(f"http://127.0.0.1:{client.port}/")
        submit(page, {MARKUP: MARKUP})
        expect(page.locator("#error")).to_contain_text("<img src=x")
        submit(page, row := {MARKUP: 7, "stock": 1, "day": "2024-05-01", "colour": MARKUP, "id": MARKUP})
        assert_shows(page, model.predict([row]))
        assert MARKUP in page.locator("option").all_text_contents()
        assert (page.locator("img").count(), page.title()) == (0, "Try the model")


def test_a_photo_a_sound_a_text_and_a_vector(page):
    rows = listings.write(count=32).drop(columns=["kind", "price"])
    model = train("net.yaml", "train.epochs=1", out="run", device="cpu")
    row = rows.iloc[0].to_dict()
    with serving("run") as client:
        page.goto(f"http://127.0.0.1:{client.port}/")
        submit(page, row | {name: Path(row[name]) for name in ("front", "ring")})
        assert_shows(page, model.predict([row]))


def test_running_text_is_continued(page):
    with serving(model := RELEASED / "running-text" / "finished") as client:
        page.goto(f"http://127.0.0.1:{client.port}/")
        submit(page, {"prompt": "the", "length": 30})
        expect(page.locator("#answer")).not_to_be_empty()
        assert page.locator("#answer").text_content() == load(model).generate("the", length=30)
