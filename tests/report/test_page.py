import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from cellpulse import api, pipeline
from cellpulse.errors import InputError
from support import Site, settings_with

NASTY = "</script><b>x"
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="install Chromium")


@pytest.fixture(scope="module")
def demo(spark, tmp_path_factory):
    site = Site(spark, tmp_path_factory.mktemp("report"))
    list(
        pipeline.demo(
            site.workspace, settings_with(simulate__users=1500, simulate__masts=150, simulate__other_town_share=0.5)
        )
    )
    zones = site.file(
        (site.out / "simulated" / "zones.geojson").read_text().replace('"Town 1"', f'"{NASTY}"'), "zones.geojson"
    )
    api.zones(site.workspace, settings_with(), zones)
    survey = "hour_of_week;home;work\n" + "".join(f"{hour};0,{90 - hour % 24};0,1\n" for hour in range(168))
    api.report(site.workspace, settings_with(), site.file(survey))
    return site


@pytest.fixture
def open_report():
    """Opens a workspace's report, and fails on any console message or request."""
    with sync_playwright() as playwright:
        browser, trouble = playwright.chromium.launch(executable_path=shutil.which("chromium")), []

        def show(site, width=1200):
            page, address = (
                browser.new_page(viewport={"width": width, "height": 900}),
                (site.out / "public" / "report.html").as_uri(),
            )
            page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
            page.on("pageerror", trouble.append)
            page.on(
                "request", lambda asked: asked.url.startswith((address, "data:", "blob:")) or trouble.append(asked.url)
            )
            page.goto(address)
            page.wait_for_selector("body[data-drawn]")
            return page

        yield show
        assert trouble == []


@pytest.mark.parametrize("width", [1200, 390])
def test_every_chart_is_drawn_within_the_window(demo, open_report, width):
    page = open_report(demo, width)
    marks = page.eval_on_selector_all(
        ".chart", "all => all.map(c => c.querySelectorAll('.trace path, .hm image').length)"
    )
    assert len(marks) > 30
    assert min(marks) > 0
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator(".findings li").count() >= 6
    assert page.get_by_text("survey: home").count() == 1


def test_a_zones_name_stays_text_in_tables_and_on_hover(demo, open_report):
    page = open_report(demo)
    assert page.get_by_role("cell", name=NASTY, exact=True).count() == 1
    chart = page.get_by_role("img", name="Homes against the census")
    chart.evaluate("chart => Plotly.Fx.hover(chart, [{curveNumber: 0, pointNumber: 0}])")
    assert chart.locator(".hovertext").text_content().startswith(NASTY)
    assert page.locator("b").count() == 0


def test_it_holds_no_id_and_no_path_and_needs_nothing_but_public(demo, site):
    page = (demo.out / "public" / "report.html").read_text()
    assert not re.search(rf"\b35[12]91\d{{7}}\b|{re.escape(str(demo.folder))}", page)
    shutil.copytree(demo.out / "public", site.out / "public")
    api.report(site.workspace, settings_with())
    titles = [re.findall("<h3>.*?</h3>", text) for text in (page, (site.out / "public" / "report.html").read_text())]
    assert titles[0] == titles[1]


def test_with_few_people_and_few_steps_it_says_what_is_missing(site, open_report):
    site.ingest("user,time\na,2024-03-01 10:00\n")
    api.anomalies(site.workspace, settings_with())
    api.report(site.workspace, settings_with())
    text = open_report(site).inner_text("main")
    assert "run cellpulse zones --zones PATH --out DIR" in text
    assert text.count("Too few subscribers") == 2
    assert "2024-03-01" not in text
    with pytest.raises(InputError, match="one readable row for each hour_of_week"):
        api.report(site.workspace, settings_with(), site.file("hour,home\n1,0.5\n"))
