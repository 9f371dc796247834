"""The HTML report, in headless Chromium."""

import os
import shutil

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.outcome import (
    BuildSummary,
    DriverOutcome,
    Outcome,
    RebootSafety,
)
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.preflight import Cell, Matrix
from ansible_collections.baremetal.kmod.plugins.plugin_utils._report import write
from selenium import webdriver
from selenium.webdriver.support.select import Select

OLD, NEW = BuildSummary("1.0", "registry.example.com/ice:1.0", "a" * 40), BuildSummary("2.0", "", "b" * 40)
MARKUP = '</td><img src=x onerror="document.title=1"></script>'
QUIET = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"


def node(number):
    host, kernel = f"edge-{number:04}", "6.12.9+deb12-amd64" if number % 4 == 0 else "6.1.0-28-amd64"
    if number == 7:
        return Outcome(host, host, unreachable=True, failed=True, message="No route to host")
    ice = DriverOutcome("ice", "net", "loaded", True, NEW, NEW)
    if number % 100 == 1:
        ice = DriverOutcome("ice", "net", "outdated", True, NEW, OLD)
    if number in (2, 500):
        ice = DriverOutcome("ice", "net", "rolled-back", True, NEW, OLD, failed=True, message=f"init failed {MARKUP}")
    others = tuple(DriverOutcome(name, "default", "loaded", True, OLD, OLD) for name in ("amdgpu", "zfs"))
    reboot = RebootSafety(False, reasons=("zfs has no build for 6.13",)) if number == 3 else RebootSafety(True)
    return Outcome(host, host, kernel=kernel, failed=ice.failed, drivers=(ice, *others), reboot=reboot)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and driver, "install chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = [*QUIET.split(), "--disable-component-update", f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def fleet_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "fleet.html"
    write([node(number) for number in range(1000)], path, "status", False)
    return path.as_uri()


def shown(browser):
    return browser.execute_script(
        "return [...document.querySelectorAll('#nodes > tbody th')]"
        ".filter(cell => cell.offsetHeight).map(cell => cell.firstChild.data)"
    )


def test_a_thousand_nodes_are_filtered_by_trouble_kernel_and_words(browser, fleet_page):
    browser.get(fleet_page)
    assert len(shown(browser)) == 1000
    mark, kernel = (Select(browser.find_element("name", name)) for name in ("mark", "kernel"))
    for text, numbers in {
        "Failed (2)": [2, 500],
        "Unreachable (1)": [7],
        "Not as wanted (10)": range(1, 1000, 100),
        "Not safe to reboot (1)": [3],
        "In need of attention (14)": sorted([2, 3, 7, 500, *range(1, 1000, 100)]),
    }.items():
        mark.select_by_visible_text(text)
        assert shown(browser) == [f"edge-{number:04}" for number in numbers]
    kernel.select_by_value("6.12.9+deb12-amd64")
    assert shown(browser) == ["edge-0500"]
    assert browser.find_element("name", "count").text == "1 of 1000 shown"
    browser.get(fleet_page)
    browser.find_element("name", "words").send_keys("Route NO\n")
    assert shown(browser) == ["edge-0007"]


def test_the_page_is_a_matrix_that_loads_nothing_and_keeps_text_as_text(browser, fleet_page):
    browser.get(fleet_page)
    heads = [cell.text for cell in browser.find_elements("css selector", "#nodes thead th")]
    assert heads == ["Node", "Kernel", "net/ice", "amdgpu", "zfs", "Reboot"]
    failed = browser.find_element("css selector", "#nodes > tbody:nth-of-type(3)")
    assert "rolled-back\n1.0; wanted 2.0" in failed.text and f"init failed {MARKUP}" in failed.text
    assert OLD.source not in failed.text
    failed.find_element("tag name", "summary").click()
    assert OLD.source in failed.text
    assert browser.title == "Kernel modules: status"
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []


def test_the_preflight_page_has_kernels_by_drivers_with_each_failure_s_reason(browser, tmp_path):
    cells = (
        Cell("ice", "net", "6.1.0", "x86_64"),
        Cell("ice", "net", "6.12.9", "x86_64", "failed", "vermagic", f"built for 6.1.0 {MARKUP}"),
        Cell("zfs", "default", "6.12.9", "x86_64", built=True),
    )
    write([], tmp_path / "preflight.html", "preflight", False, Matrix(cells))
    browser.get((tmp_path / "preflight.html").as_uri())
    rows = browser.find_elements("css selector", "#preflight tr")
    assert [[cell.text for cell in row.find_elements("css selector", "th, td")] for row in rows] == [
        ["Kernel", "net/ice", "zfs"],
        ["6.1.0\nx86_64", "ok", "-"],
        ["6.12.9\nx86_64", f"FAILED: vermagic\nbuilt for 6.1.0 {MARKUP}", "ok (built)"],
    ]
    assert browser.get_log("browser") == []
