"""Chromium, with no window and no network of its own."""

from __future__ import annotations

import os
import shutil
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
).split()


def start_browser(scratch: os.PathLike[str]) -> Any:
    """Chromium leaves directories behind, so it keeps them in `scratch`."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    # Chromium's sandbox refuses to run as root.
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = shutil.which("chromedriver") or "chromedriver"
    service = Service(driver, env={**os.environ, "TMPDIR": os.fspath(scratch)})
    return webdriver.Chrome(service=service, options=options)


def emulate(browser: Any, width: int, height: int, scheme: str) -> None:
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)


# A page of each kind, for the shop that host.c describes.
PAGES = {
    "overview": "",
    "topics": "topics",
    "records": "topic?topic=orders",
    "binary": "topic?topic=telemetry&order=oldest",
    "partitions": "topic?topic=orders&tab=partitions",
    "settings": "topic?topic=orders&tab=settings",
    "record": "record?topic=orders&partition=1&offset=3",
    "groups": "groups",
    "group": "group?group=billing",
    "queues": "queues",
    "queue": "queue?queue=send&state=dead",
    "letters": "queue?queue=render&state=dead",
}
