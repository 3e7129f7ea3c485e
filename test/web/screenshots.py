"""screenshots.py FOLDER SECONDS: pictures of each page beside a busy host, wide and narrow, light and dark."""

import sys
import time
from pathlib import Path

from browser import PAGES, emulate, start_browser
from served import WebTest


def main(folder: Path, seconds: float) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shop = WebTest()
    try:
        shop.setUp()
        shop.store = shop.scratch / "shop"
        shop.mqctl("create", "orders", "--partitions", "6", "--store-max-bytes", "256MiB")
        shop.start_host("busy")
        shop.serve()
        browser = start_browser(shop.scratch)
        shop.addCleanup(browser.quit)
        time.sleep(seconds)
        for name, page in PAGES.items():
            browser.get(f"{shop.address}#/{page}")
            time.sleep(0.5)
            browser.execute_script("document.querySelector('.entry')?.setAttribute('open', '')")
            for width, scheme in ((1280, "light"), (1280, "dark"), (390, "light")):
                emulate(browser, width, 860, scheme)
                browser.save_screenshot(str(folder / f"{name}-{width}-{scheme}.png"))
    finally:
        shop.doCleanups()


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
