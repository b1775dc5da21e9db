"""The dashboard in headless Chromium. One page holds an environment for each case."""

from types import SimpleNamespace

import pytest

from benchmarks.screenshot import DRAWN, find_chromium, open_chromium
from tests.support.dashboard_stores import Results, timed
from tuner.cli.stored import write_page
from tuner.options import Options
from tuner.store import Store, StoredRewrite
from tuner.store.runs import ModelTime

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_chromium(), reason="there is no Chromium on PATH"),
]

CHARTS = (
    "totals",
    "costliest",
    "roofline",
    "convergence",
    "knobs",
    "speedups",
    "times",
    "all-knobs",
    "all-failures",
)
HOSTILE = ("</script><script>x()</script>", "<!-- <b>b</b><br>", "&amp; &#60; & \"'", "| %{x} $x$")
TIMES_US = [90, 40, 95, None, 85, 42, 88, 30, 92, 41]


def fill_hostile(results):
    first, second, third, fourth = HOSTILE
    under = {"device": f"hostile {first}", "flags": (second,), "iree_version": third}
    dispatches = [results.dispatch(name, **under) for name in HOSTILE]
    trials = results.search(dispatches[0], TIMES_US, second, (fourth, third), detail=first)
    results.win(dispatches[0], trials[1])
    results.store.save_rewrite(dispatches[0].dispatch_id, StoredRewrite(second, (), ""))
    models = tuple(ModelTime(name, 2, 1) for name in HOSTILE)
    results.run(*(timed(dispatch, 30) for dispatch in dispatches), inputs=HOSTILE, models=models)


def fill_many(results):
    many = [results.dispatch(f"d{i}", default_us=1000.0 - i, device="many") for i in range(500)]
    results.run(*(timed(dispatch, 100) for dispatch in many))
    results.search(many[0], [200] * 2001 + [100])


def fill_one(results):
    only = results.dispatch("only", device="one")
    results.search(only, TIMES_US)
    results.run(timed(only, 25))
    results.search(results.dispatch("killed", device="one"), [None, None])


def fill_finals(results):
    """The fastest trial has a tile of 32, and loses."""
    names = "own", "sharer", "kept"
    own, sharer, kept = (results.dispatch(name, device="finals") for name in names)
    trials = results.search(own, TIMES_US)
    results.win(own, trials[4])
    results.win(sharer, trials[0])
    results.search(kept, TIMES_US)
    results.run(timed(own, 85), timed(sharer, 90), kept)


def fill_model(results):
    before = results.dispatch("slipped", device="model", iree_version="3.13.0")
    results.search(before, [60, 20])
    results.run(timed(before, 20))
    slipped = results.dispatch("slipped", device="model")
    big = results.dispatch("main$async_dispatch_10_big", default_us=1200.0, device="model")
    small = results.dispatch("main$async_dispatch_9_small", default_us=9.0, device="model")
    results.search(slipped, [70, 50, 80])
    results.win(big, results.search(big, TIMES_US)[1])
    models = (ModelTime("model", 180, 60),)
    results.run(timed(big, 200, vendor_us=150), timed(slipped, 50), small, models=models)


@pytest.fixture(scope="module")
def _opened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    db, report = folder / "results.db", folder / "report.html"
    with Store(db) as store:
        results = Results(store)
        for fill in fill_finals, fill_hostile, fill_many, fill_one, fill_model:
            fill(results)
    write_page(report, Options(db=db))
    with open_chromium() as browser:
        page, problems = browser.new_page(offline=True), []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("request", lambda sent: sent.url == report.as_uri() or problems.append(sent.url))
        page.goto(report.as_uri())
        page.wait_for_selector(DRAWN)
        yield SimpleNamespace(page=page, problems=problems)


@pytest.fixture
def show(_opened):
    """Chooses an environment by its device. The test fails if the page logs, throws or fetches."""

    def choose(device):
        labels = texts(_opened.page, "#environment option")
        _opened.page.select_option(
            "#environment", next(label for label in labels if label.startswith(device))
        )
        return _opened.page

    yield choose
    problems = _opened.problems.copy()
    _opened.problems.clear()
    assert problems == []


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def column(page, number):
    return texts(page, f"#dispatches td:nth-child({number})")


def marks(page, chart):
    """How many bars and markers it has drawn."""
    return page.locator(f"#{chart} .cartesianlayer .point").count()


def trace(page, chart, name):
    script = "(chart, name) => chart.data.find((each) => each.name === name).y"
    return page.eval_on_selector(f"#{chart}", script, name)


def hover_lines(page, chart):
    """Those of the first point of its first trace that has any."""
    script = """(chart) => {
        const curveNumber = chart.data.findIndex((each) => each.hovertext);
        Plotly.Fx.hover(chart, [{ curveNumber, pointNumber: 0 }]);
    }"""
    page.eval_on_selector(f"#{chart}", script)
    page.wait_for_selector(f"#{chart} .hovertext")
    return texts(page, f"#{chart} .hovertext .line")


def test_the_latest_environment_comes_first_and_says_what_tuning_bought(show):
    page = show("model")
    devices = [text.split()[0] for text in texts(page, "#environment option")]
    assert devices == ["model", "one", "many", "hostile", "finals"]
    figures = [text.rstrip("\N{MULTIPLICATION SIGN}") for text in texts(page, "#summary strong")]
    assert figures == ["3.00", "5.05", "75%", "2 of 3", "13", "1"]
    assert texts(page, "#totals .ytick") == ["Default  1.31 ms", "Tuned  259 µs"]
    assert [chart for chart in CHARTS if not marks(page, chart)] == []
    assert texts(page, "#all-knobs .ytick") == ["tile = 32"]
    assert texts(page, "#all-failures .ytick") == ["compile-error"]


def test_the_table_sorts_numbers_as_numbers_with_the_missing_last(show):
    page = show("model")

    def sorted_by(title, number):
        page.click(f"th button:text-is('{title}')")
        return column(page, number)

    assert sorted_by("Default, µs", 4) == ["1,200.0", "100.0", "9.0"]
    assert sorted_by("Tuned, µs", 5) == ["200.0", "50.0", "\N{EN DASH}"]
    assert sorted_by("Tuned, µs", 5) == ["50.0", "200.0", "\N{EN DASH}"]
    assert sorted_by("Dispatch", 1) == ["#9 small", "#10 big", "slipped"]
    page.fill("#filter", "SLIP")
    assert column(page, 1) == ["slipped"]


def test_choosing_a_dispatch_shows_its_searches_and_its_regression(show):
    page = show("model")
    assert trace(page, "convergence", "best") == [90, 40, 30, 30]
    assert trace(page, "speedups", "regressions") == []

    page.click("tr:has-text('▼ 60%')")
    assert page.text_content("#chosen") == "slipped"
    assert trace(page, "convergence", "best") == [70, 50, 50]
    assert trace(page, "speedups", "speed-up") == [5, 2]
    assert trace(page, "speedups", "regressions") == [2]
    assert texts(page, "#speedups .annotation") == ["3.13.0", "3.14.0"]
    page.select_option("#search", "3.13.0")
    assert trace(page, "convergence", "best") == [60, 20, 20]

    page.click("tr:has-text('small')")
    assert "not searched" in page.text_content("#convergence")
    page.locator("#costliest .point").first.click(force=True)
    assert page.text_content("#chosen").endswith("big")
    assert marks(page, "convergence") == len(TIMES_US)


def test_one_dispatch_and_a_search_that_was_killed(show):
    page = show("one")
    assert [marks(page, chart) for chart in ("totals", "costliest", "roofline")] == [2, 2, 2]
    page.select_option("#inputs", index=1)
    assert column(page, 1) == ["killed"]
    assert [chart for chart in CHARTS if marks(page, chart)] == ["convergence", "all-failures"]


@pytest.mark.parametrize(
    ("name", "winner", "label"),
    [
        ("own", "The winner is trial 5 in the store: tile=16", "tile = 16"),
        ("sharer", "The winner is trial 1 in the store: tile=16", "tile = 16"),
        ("kept", "No trial won. The fastest was trial 18 in the store: tile=32", "tile"),
    ],
)
def test_the_knobs_are_the_winners(show, name, winner, label):
    page = show("finals")
    page.locator("tbody tr", has_text=name).click()
    assert page.text_content("#winner") == winner
    assert texts(page, "#knobs .ytick") == [label]
    assert texts(page, "#all-knobs .ytick") == ["tile = 16"]


def test_500_dispatches_and_a_long_search(show):
    page = show("many")
    assert len(column(page, 1)) == 500
    assert marks(page, "totals") == marks(page, "roofline") == 1000
    assert texts(page, "#costliest .ytick") == [f"d{i}" for i in range(12)]
    assert marks(page, "convergence") == 1001
    assert trace(page, "convergence", "best") == [200, 100, 100]


def test_names_stay_text(show):
    page = show("hostile")
    first, second, third, fourth = HOSTILE
    assert page.text_content("h1") == ", ".join(HOSTILE)
    assert page.title().startswith(", ".join(HOSTILE))
    assert all(name in page.text_content("#conditions") for name in (first, second, third))
    assert texts(page, "#summary p[title]")[:4] == list(HOSTILE)
    assert sorted(column(page, 1)) == sorted(HOSTILE)
    assert page.text_content("#chosen") == first
    assert second in page.text_content("#remarks")
    assert page.text_content("#winner code") == f"{second}={third}"

    assert texts(page, "#costliest .ytick") == list(HOSTILE)
    assert texts(page, "#knobs .ytick") == [f"{second} = {third}"]
    assert texts(page, "#speedups .annotation") == [third]
    for chart in "totals", "costliest", "roofline", "all-failures":
        assert first in hover_lines(page, chart)
    assert f"IREE {third}" in hover_lines(page, "times")
    page.click(f"td:text-is('{fourth}')")
    assert page.text_content("#chosen") == fourth
    assert page.locator("body b, main script").count() == 0


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_text_stands_out_in_each_theme(show, scheme):
    page = show("one")
    page.emulate_media(color_scheme=scheme)
    redrawn = """() => getComputedStyle(document.querySelector("#costliest svg")).backgroundColor
        === getComputedStyle(document.querySelector(".card")).backgroundColor"""
    page.wait_for_function(redrawn)

    def luminance(selector, style):
        color = page.eval_on_selector(selector, f"(each) => getComputedStyle(each).{style}")
        red, green, blue = ((int(channel) / 255) ** 2.2 for channel in color[4:-1].split(","))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    ground = luminance(".card", "backgroundColor")
    assert (ground < 0.5) == (scheme == "dark")
    inks = [(selector, "color") for selector in ("td", ".card p", ".good")]
    for ink in [*inks, ("#costliest .ytick text", "fill"), ("#roofline .xtick text", "fill")]:
        darker, lighter = sorted((ground, luminance(*ink)))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, ink  # WCAG's level AA


def test_the_page_may_not_fetch_anything(show):
    policy = show("one").get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert policy.startswith("default-src 'none';")
    assert {source for source in sources if not source.startswith("'nonce-")} == {
        "'none'",
        "'unsafe-inline'",
        "data:",
    }
