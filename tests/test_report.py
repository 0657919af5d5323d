import re
from contextlib import contextmanager

import pytest

import treecomp
from tests import oracles
from tests.support import EXAMPLES, need_module, need_tool, random_model, random_records

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# One round trip for a whole record: it types each value, as a user's edit would.
FILL = """(values) =>
  document.querySelectorAll("#record input, #record select").forEach((field, n) => {
    field.value = values[n];
    field.dispatchEvent(new Event("input", { bubbles: true }));
})"""


@pytest.fixture(scope="module")
def browser():
    chromium = need_tool("chromium")
    with need_module("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched
        launched.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a model's report, and then checks that it asked for nothing and logged nothing."""

    @contextmanager
    def open_report(model):
        (path,) = model.write(tmp_path / "report.html")
        page, events = browser.new_page(), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(error.message))
        page.goto(path.as_uri())
        page.wait_for_selector("#answer:not(:empty)")
        yield page
        page.close()
        assert events == [path.as_uri()]

    return open_report


def enter(page, model, record):
    def typed(feature):
        value = record[feature.name]
        if feature.is_categorical:
            return feature.code(value)
        return "" if value is None else repr(value).replace("inf", "Infinity")

    page.evaluate(FILL, [typed(model.forest.features[index]) for index in model.forest.used])


def lit(page, pane):
    return page.locator(f"#{pane} .lit").all_text_contents()


@pytest.mark.parametrize(("seed", "regress"), [(3, False), (5, True)])
def test_the_form_gives_the_models_answer_and_lights_its_path_and_line(opened, seed, regress):
    model = random_model(seed, regress=regress)
    with opened(model) as page:
        for number, record in enumerate(random_records(seed, 18)):
            if number % 6 == 0:
                page.locator("#languages button").nth(number // 6).click()
            enter(page, model, record)
            explanation, answer = model.explain(record), page.text_content("#answer")
            assert (float(answer) if regress else answer) == model.predict_one(record)
            path = lit(page, "tree")
            assert len(path) == len(explanation.steps) + 1
            for text in (path[-1], *lit(page, "rules"), lit(page, "code")[0]):
                assert f"rule {explanation.rule}:" in text


def test_typing_folding_and_filtering(opened):
    model = treecomp.train(EXAMPLES / "penguins.csv", "species", algorithm="id3", max_depth=2)
    with opened(model) as page:
        record = {"flipper_length_mm": "220", "bill_length_mm": "50", "island": "Biscoe"}
        for name in ("flipper_length_mm", "bill_length_mm"):
            page.get_by_label(name).fill(record[name])
        page.get_by_label("island").select_option(label="Biscoe")
        assert page.text_content("#answer") == model.predict_one(record) == "Gentoo"
        page.get_by_label("bill_length_mm").fill("long")
        assert (page.text_content("#answer"), lit(page, "tree")) == ("No answer", [])

        everything = page.locator(".node").count()
        page.click("#fold")
        assert page.locator(".node").count() == 3 < everything
        page.locator(".node").first.click()
        assert page.locator(".node").count() == 1
        page.click("#unfold")
        assert page.locator(".node").count() == everything

        page.click("#show-rules")
        page.fill("#filter", "gentoo")
        assert page.locator(".rule").count() == len(model.rules(label="Gentoo"))
        assert next(iter(model.importances())) in page.text_content("#importances")


def test_the_form_runs_the_generated_javascript(browser, tmp_path):
    (path,) = treecomp.from_dict({"a": {"p": "no", "q": "no"}}).write(tmp_path / "report.html")
    before, code = path.read_text(encoding="utf-8").split('"JavaScript":')
    edited = code.replace('return \\"no\\"', 'return \\"edited\\"')
    path.write_text(f'{before}"JavaScript":{edited}', encoding="utf-8")
    page = browser.new_page()
    page.goto(path.as_uri())
    assert page.wait_for_selector("#answer:not(:empty)").text_content() == "edited"
    page.close()


def test_markup_in_names_stays_text(opened):
    values = ["</script>", "<!--<script>", "<img src=x>", "{{x}}", "\u2028", "# rule 1: x", "纹理"]
    nested = {"__proto__": {value: f"<b>{value}" for value in values}}
    model = treecomp.from_dict(nested, target="</title><img src=y>")
    with opened(model) as page:
        assert page.text_content("h1").endswith("</title><img src=y>")
        assert "</script>" in page.locator("option").all_text_contents()
        for value in values:
            enter(page, model, {"__proto__": value})
            assert page.text_content("#answer") == f"<b>{value}"
            (line,) = lit(page, "code")
            assert re.findall(r"rule (\d+):", line)[-1] == str(
                model.explain({"__proto__": value}).rule
            )
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 3)


@pytest.mark.parametrize("categories", [(False, True), (0.5, 2, 2**60 + 1), ("1", "01", "true")])
def test_categories_of_every_type_reach_the_code(opened, categories):
    model = treecomp.from_dict({"a": {each: f"is {each!r}" for each in categories}})
    with opened(model) as page:
        for value in (*categories, None, "other"):
            enter(page, model, {"a": value})
            assert page.text_content("#answer") == model.predict_one({"a": value})


def test_a_chain_2000_deep(opened):
    model = oracles.chain(2000)
    with opened(model) as page:
        enter(page, model, {"x": 1900})
        assert page.text_content("#answer") == "even"
        assert "rule 1901:" in lit(page, "code")[0]
        assert len(lit(page, "tree")) == 1902
