import re
import subprocess
import warnings
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import treecomp
from tests import oracles
from tests.support import (
    EXAMPLES,
    FEATURES,
    calibrated_model,
    need_module,
    need_tool,
    random_model,
    random_records,
)
from treecomp.core.fingerprint import fingerprint
from treecomp.features import Feature
from treecomp.pictures import report
from treecomp.support.dates import DateForm
from treecomp.support.notation import Notation

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# One round trip, and one redraw, for a whole record.
FILL = """(values) => {
  const fields = [...document.querySelectorAll("#record input, #record select")];
  fields.forEach((field, n) => (field.value = values[n]));
  fields[0].dispatchEvent(new Event("input", { bubbles: true }));
}"""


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
    def open_report(model, **options):
        (path,) = model.write(tmp_path / "report.html", **options)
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


# One round trip for all that the page says of a record.
SAID = """() => {
  const texts = (selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent);
  const rows = [...document.querySelectorAll("#contributions > div")];
  return {
    answer: texts("#answer")[0], chances: texts("#chances")[0], steps: texts("#steps li"),
    path: texts("#tree .lit"), code: texts("#code .lit"), goal: texts("#contributions-title")[0],
    amounts: Object.fromEntries(
      rows.map((row) => [row.dataset.column ?? row.className, Number(row.dataset.amount)])),
  };
}"""


def check_contributions(said, model, record):
    with warnings.catch_warnings(action="ignore"):
        expected = model.contributions([record])
    values, base = expected.values[0], expected.base
    if values.ndim == 2:
        output = model.classes.index(said["goal"].rstrip(")")[-1])
        values, base = values[:, output], base[output]
    found = [said["amounts"].get(name, 0) for name in model.features]
    assert found == pytest.approx(values, abs=1e-12)
    assert (said["amounts"]["base"], said["amounts"]["total"]) == pytest.approx(
        (base, base + values.sum()), abs=1e-12
    )


@pytest.mark.parametrize(
    ("seed", "regress", "by"), [(4, False, "label"), (5, True, "label"), (8, False, "probability")]
)
def test_the_form_gives_the_models_answer_steps_and_line(opened, seed, regress, by):
    features = (
        *FEATURES,
        Feature("gap", missing_range=(0.0, 0.0)),
        Feature("filled", missing_range=(0.0, 0.0), fill=2.0),
    )
    model = calibrated_model(seed, regress=regress, depth=6, features=features)
    rules = model.rules(by=by)
    with opened(model, by=by) as page:
        for number, record in enumerate(random_records(seed, 18, features)):
            if number % 6 == 0:
                page.locator("#languages button").nth(number // 6).click()
            enter(page, model, record)
            why, said = model.explain(record, by=by), page.evaluate(SAID)
            assert said["answer"] == (rules[why.rule - 1].verdict if regress else why.answer)
            steps = [re.sub(r'is ("unseen"|77),', "is (unseen),", str(each)) for each in why.steps]
            assert said["steps"] == steps
            assert len(said["path"]) == len(steps) + 1
            assert f"rule {why.rule}:" in said["path"][-1]
            assert any(f"rule {why.rule}:" in line for line in said["code"])
            check_contributions(said, model, record)


@pytest.mark.parametrize(("seed", "regress"), [(1, False), (5, False), (2, True)])
def test_a_forests_bars_are_its_contributions(opened, seed, regress):
    model = calibrated_model(seed, regress=regress, n_trees=6, depth=6)
    with opened(model) as page:
        page.click("#show-rules")
        page.select_option("#class", "record")
        for record in random_records(seed, 6):
            enter(page, model, record)
            said = page.evaluate(SAID)
            head = said["answer"] + (said["chances"] and f"; {said['chances']}")
            assert str(model.explain(record)).startswith(f"y = {head}\n")
            check_contributions(said, model, record)
        met = [
            f"rule {each['number']}: {each['evidence']}"
            for each in model.rules().to_dict()["rules"]
            if oracles.meets(each["conditions"], record, FEATURES)
        ]
        cited = page.locator(".rule .faint").all_text_contents()
        assert [each.split(", ")[-1] for each in cited] == met
        widths = page.eval_on_selector_all(".term i", "all => all.map(e => e.offsetWidth)")
        assert widths == sorted(widths, reverse=True)
        assert widths[0] > 20
        for label in model.classes:
            page.select_option("#class", label=f"for {label}")
            cited = page.locator(".rule .faint").all_text_contents()
            expected = [f"rule {each.number}: {each.evidence}" for each in model.rules(label=label)]
            assert [each.split(", ")[-1] for each in cited] == expected[:200] != []


@pytest.mark.parametrize(
    ("feature", "cut", "typed", "step"),
    [
        (
            Feature("v", notation=Notation(",", ".", suffix="€")),
            2020.5,
            ["2.020,5 €", "2.500", "NULL"],
            "v is 2020.5, so v ≤ 2020.5",
        ),
        (
            Feature("v", dates=DateForm("days", "dmy", "/")),
            19783,
            ["01/03/2024", "2024-03-02", " "],
            "v is 2024-03-01, so v ≤ 2024-03-01",
        ),
    ],
)
def test_the_form_reads_cells_as_the_model_does(opened, feature, cut, typed, step):
    model = oracles.one_cut(feature, cut)
    with opened(model) as page:
        assert page.text_content("#answer") == "lo"
        for text in reversed(typed):
            page.fill("#record input", text)
            why, said = model.explain({"v": text}), page.evaluate(SAID)
            assert (said["answer"], said["steps"]) == (why.answer, [str(why.steps[0])])
        assert said["steps"] == [step]


def test_typing_folding_and_filtering(opened):
    model = treecomp.train(EXAMPLES / "penguins.csv", "species", algorithm="id3", max_depth=2)
    with opened(model) as page:
        record = {"flipper_length_mm": "220", "bill_length_mm": "50", "island": "Biscoe"}
        for name in ("flipper_length_mm", "bill_length_mm"):
            page.get_by_label(name).fill(record[name])
        page.get_by_label("island").select_option(label="Biscoe")
        assert page.text_content("#answer") == oracles.answer_of(model, record) == "Gentoo"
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


@pytest.fixture(scope="module")
def large():
    """26 classes, and more rules and lines than the page builds at once."""
    features = tuple(Feature(f"a_long_name_{n}") for n in range(6))
    rng = np.random.default_rng(0)
    columns = {each.name: rng.integers(0, 99, 900) for each in features}
    labels = rng.choice([*"ABCDEFGHIJKLMNOPQRSTUVWX", "<=50K", ">50K"], 900)
    forest = treecomp.train(columns, labels, algorithm="id3").forest
    return treecomp.Model(replace(forest, validation={"accuracy": 0.8125, "auc": 0.9}))


def test_rules_are_chosen_sorted_and_counted(opened, large):
    rules = large.rules()
    with opened(large) as page:
        legend = page.eval_on_selector_all("#legend i", "all => all.map(e => e.style.background)")
        assert len(set(legend)) == 26
        assert "%" in page.locator(".answer.folded").first.text_content()
        page.click("#show-rules")
        assert page.text_content("#matches") == f"{len(rules)} rules"
        for typed, expected in (
            ("A", [r for r in rules if r.answer == "A"]),
            ("> 50k", [r for r in rules if r.answer == ">50K"]),
            ("name_2 <=", [r for r in rules if "name_2 ≤" in r.premise]),
            ("rule 17", [rules[16]]),
        ):
            page.fill("#filter", typed)
            assert page.text_content("#matches") == f"{len(expected)} of {len(rules)} rules"
        page.fill("#filter", "")
        page.select_option("#class", label="for B")
        page.select_option("#order", "rows")
        expected = large.rules(label="B", top=len(rules))
        cited = page.locator(".rule .faint").all_text_contents()
        assert cited == [f"rule {rule.number}: {rule.evidence}" for rule in expected]


OUT_OF_SIGHT = """(selector) => [...document.querySelectorAll(selector)].filter((e) => {
  const own = e.getBoundingClientRect();
  const pane = (e.closest(".pane") ?? document.body).getBoundingClientRect();
  const isScrolledOff = e.matches(".node") && (own.top < pane.top || own.bottom > pane.bottom + 1);
  return own.right > Math.min(pane.right, innerWidth) + 1 || isScrolledOff;
}).map((e) => e.textContent)"""


def test_only_the_current_path_opens_and_a_narrow_page_cuts_nothing_off(opened, large):
    with opened(large) as page:
        for record in random_records(0, 10, large.forest.features, cuts=range(0, 99, 7)):
            enter(page, large, record)
            assert page.locator('[aria-expanded="true"]').count() == len(
                large.explain(record).steps
            )
            assert page.evaluate(OUT_OF_SIGHT, ".node.lit:not([aria-expanded])") == []
        page.set_viewport_size({"width": 390, "height": 800})
        page.click("#unfold")
        for view in ("tree", "rules"):
            page.click(f"#show-{view}")
            assert page.evaluate(OUT_OF_SIGHT, ".answer, .faint, .clause, .amount, nav *") == []
            assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_long_program_is_copied_and_saved_whole(opened, large):
    assert large.emit("python").count("\n") > 2000 or large.emit("c").count("\n") > 2000
    with opened(large) as page:
        page.evaluate("document.body.append(document.createElement('textarea'))")
        for place, language in enumerate(("python", "c")):
            page.locator("#languages button").nth(place).click()
            with page.expect_download() as download:
                page.click("#save")
            assert download.value.path().read_text(encoding="utf-8") == large.emit(language)
            if language == "python":
                page.click("#copy")
            else:
                page.press("#code", "ControlOrMeta+a")
                page.press("#code", "ControlOrMeta+c")
            page.fill("textarea", "")
            page.press("textarea", "ControlOrMeta+v")
            assert page.input_value("textarea") == large.emit(language)


def squeezed(text):
    return "".join(text.split())


@pytest.mark.parametrize("is_forest", [False, True])
def test_paper_has_every_rule_and_line(opened, large, tmp_path, is_forest):
    model = random_model(2, n_trees=25) if is_forest else large
    assert len(model.rules()) > 200
    with opened(model) as page:
        page.pdf(path=tmp_path / "report.pdf", landscape=is_forest)
    command = [need_tool("pdftotext"), "-raw", tmp_path / "report.pdf", "-"]
    text = subprocess.run(command, capture_output=True, check=True).stdout.decode()
    name = fingerprint(model.forest)
    assert f"Fingerprint {name}" in text[:300]
    assert ("no validation" if is_forest else "accuracy 81.2%, AUC 0.9") in text[:300]
    text = re.sub(rf"page\d+of\d+model{name}", "", squeezed(text))
    for rule in model.rules():
        premise = "if" * (rule.reachable and bool(rule.conditions)) + rule.premise
        assert squeezed(f"rule {rule.number}: {rule.evidence} {premise}") in text
    lines = model.emit("python").splitlines()
    assert squeezed("".join(f"{n}{line}" for n, line in enumerate(lines, 1))) in text


def test_a_forest_past_the_limit_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(report, "MOST_LEAVES", 10)
    with pytest.raises(treecomp.TreecompError, match=r"holds 10 leaves.*--tree N"):
        random_model(2, n_trees=5).write(tmp_path / "report.html")


def test_the_form_runs_the_generated_javascript(browser, tmp_path):
    (path,) = treecomp.from_dict({"a": {"p": "no", "q": "no"}}).write(tmp_path / "report.html")
    before, code = path.read_text(encoding="utf-8").split('"JavaScript",')
    edited = code.replace('return \\"no\\"', 'return \\"edited\\"')
    path.write_text(f'{before}"JavaScript",{edited}', encoding="utf-8")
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
            assert page.text_content("#answer") == oracles.answer_of(model, {"a": value})


def test_a_chain_2000_deep(opened):
    model = oracles.chain(2000)
    with opened(model) as page:
        enter(page, model, {"x": 1900})
        assert page.text_content("#answer") == "even"
        assert "rule 1901:" in lit(page, "code")[0]
        assert len(lit(page, "tree")) == 1902
