"""The pages, in Chromium, beside a live host. A browser is slow to start, so each test tells a longer story."""

import json

from browser import PAGES, emulate, start_browser
from harness import PATIENCE_S, lines
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait
from served import WebTest

MARKUP = '<img src=x onerror="document.title=1">'


class Pages(WebTest):
    def setUp(self):
        super().setUp()
        self.shop = self.start_host()
        self.server = self.serve()
        self.browser = start_browser(self.scratch)
        self.addCleanup(self.browser.quit)

    def tearDown(self):
        """A failed request is logged too, and some tests ask for one."""
        self.assertEqual([entry for entry in self.browser.get_log("browser") if entry["source"] != "network"], [])

    def wait(self, condition, what):
        waiting = WebDriverWait(self.browser, PATIENCE_S, 0.03, (StaleElementReferenceException,))
        return waiting.until(lambda _: condition(), what)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def find(self, selector, text=""):
        script = """return [...document.querySelectorAll(arguments[0])].findLast(
            (each) => each.textContent.includes(arguments[1]))"""
        return self.wait(lambda: self.browser.execute_script(script, selector, text), f"{selector}: {text}")

    def open(self, page):
        self.browser.get(f"{self.address}#/{page}")
        self.browser.execute_script("dispatchEvent(new Event('refresh'))")
        self.find("main[aria-busy=false]")

    def refresh(self):
        self.browser.execute_script("dispatchEvent(new Event('refresh'))")

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def tab_to(self, text):
        for _ in range(40):
            self.press(Keys.TAB)
            if self.browser.switch_to.active_element.text == text:
                return
        self.fail(f"the keyboard does not reach {text}")

    def test_each_page_fits_a_narrow_screen_and_shows_its_facts_in_both_themes(self):
        facts = {
            "overview": "1 job failed for good", "topics": "telemetry", "records": '"order":59',
            "binary": "hex 00 00 00 00", "partitions": "Segments", "settings": "retention.ms",
            "record": '"quantity": ', "groups": "analytics", "group": "invoicer-b", "queues": "render",
            "queue": "550 <b>no such mailbox</b>", "letters": "the template is missing",
        }
        emulate(self.browser, 360, 700, "dark")
        for name, page in PAGES.items():
            self.open(page)
            self.find("main", facts[name])
            self.assertLessEqual(self.browser.execute_script("return document.documentElement.scrollWidth"), 360, name)
        colour = "return getComputedStyle(document.documentElement).backgroundColor"
        self.assertEqual(self.browser.execute_script(colour), "rgb(13, 19, 21)")
        self.find(".theme").click()
        self.assertEqual(self.browser.execute_script(colour), "rgb(245, 247, 248)")
        resources = self.browser.execute_script("return performance.getEntriesByType('resource').map((each) => each.name)")
        self.assertEqual([name for name in resources if not name.startswith(self.address)], [])

    def test_records_are_searched_followed_and_shown_as_text_without_moving_the_reader(self):
        document = {"note": MARKUP, "big": 12345678901234567890123}
        self.quietly("produce", "orders", "--partition", "0", data=lines(["x" * 5000, json.dumps(document)]))
        self.open("topic?topic=orders")
        self.find("[name=text]").send_keys("onerror", Keys.ENTER)
        self.find(".pager", "1 record shown")
        self.assertTrue(self.browser.current_url.endswith("#/topic?topic=orders&text=onerror"))
        self.quietly("produce", "orders", data=b"second onerror\n")
        self.find(".pager", "2 records shown")

        self.find("summary", "big").click()
        self.assertEqual(self.find("pre").text, json.dumps(document, indent=2))
        self.find("[name=key]").send_keys("half typed")
        self.quietly("produce", "orders", data=b"third onerror\n")
        self.refresh()
        waiting = self.find("button", "Show new records")
        self.assertEqual((len(self.all(".entry")), len(self.all(".entry[open]")), self.all("main img")), (2, 1, []))
        self.assertEqual(self.browser.switch_to.active_element.get_attribute("value"), "half typed")
        waiting.click()
        self.find(".entry:first-child", "third")

        self.open("topic?topic=orders&partitions=0&text=xxx")
        self.find("summary", "xxx").click()
        self.find("button", "Show all").click()
        self.find("pre", "x" * 5000)
        self.open("topic?topic=orders&order=oldest&partitions=2&from=7")
        self.find(".entry:first-child .place", "2 / 7")
        self.find("button", "Load more").click()
        self.find(".entry:nth-child(51) .place", "2 / 57")

        self.browser.execute_script("scrollTo(0, 900)")
        self.open("topic?topic=emails")
        self.browser.back()
        self.wait(lambda: self.browser.execute_script("return scrollY") == 900, "Back returns to the same place")
        self.browser.forward()
        self.find("h1", "emails")
        self.find("[name=text]").send_keys("absent", Keys.ENTER)
        self.find(".empty", "No record matches")
        self.browser.back()
        self.find(".pager", "5 records shown")
        self.assertEqual(self.find("[name=text]").get_attribute("value"), "")
        self.post("topic/alter", {"partitions": 2}, topic="emails")
        self.post("topic/send", {"partition": 1, "value": "in a new partition"}, topic="emails")
        self.refresh()
        self.find(".entry", "in a new partition")

    def test_a_topic_is_made_used_and_deleted_by_keyboard(self):
        self.open("topics")
        self.tab_to("Create a topic")
        self.press(Keys.ENTER, "bad name", Keys.ENTER)
        self.find("dialog .failure", "bad name")
        self.press(*[Keys.BACKSPACE] * 8, "fresh", Keys.TAB, "2", Keys.ENTER)
        self.find(".empty", "No records here")
        self.tab_to("Send a record")
        self.press(Keys.ENTER, "hello")
        self.tab_to("Send")
        self.press(Keys.ENTER)
        self.find(".entry", "hello")
        self.tab_to("Edit")
        self.press(Keys.ENTER)
        self.find("[name='retention.ms']").clear()
        self.find("[name='retention.ms']").send_keys("3d", Keys.ENTER)
        self.find("dialog", "of the 1 record")
        self.press(Keys.TAB, Keys.ENTER)
        self.wait(lambda: not self.all("dialog"), "the dialogs close")
        self.assertIn(b"3d", self.quietly("describe", "fresh"))

        self.tab_to("Delete")
        self.press(Keys.ENTER)
        self.find("dialog", "This deletes 1 record")
        self.press(Keys.ENTER)
        self.wait(lambda: not self.all("dialog"), "the default answer is no")
        self.press(Keys.ENTER)
        self.find("dialog", "This deletes 1 record")
        self.press(Keys.TAB, Keys.ENTER)
        self.find("h1", "Topics")
        self.assertNotIn(b"fresh", self.quietly("topics"))

    def test_queues_jobs_and_groups_are_managed_and_failures_are_explained(self):
        self.open("queues")
        self.find("button", "Create a queue").click()
        self.press(MARKUP, Keys.TAB, "orders", Keys.ENTER)
        self.find("h1", MARKUP)
        self.find("button", "Pause").click()
        self.find("h1", "Paused")
        self.find("button", "Purge").click()
        self.find("dialog", "600 ready jobs")
        self.find("dialog button", "Purge").click()
        self.find(".empty", "No ready jobs")

        for queue, state, reason in (("send", "delayed", "421"), ("render", "dead", "template")):
            self.open(f"queue?queue={queue}&state={state}")
            ready = self.get("queue", queue=queue)["ready"]
            self.find("summary", reason).click()
            self.find("button", "Retry now").click()
            self.find(".tabs a", f"Ready {ready + 1}")

        self.open("group?group=analytics")
        self.find("button", "Reset offsets").click()
        Select(self.find("[name=start]")).select_by_value("latest")
        self.find("dialog button", "Reset").click()
        self.find("dialog", "skip 600 records")
        self.find("dialog button", "Reset").click()
        self.wait(lambda: self.get("group", group="analytics")["lag"] == 0, "the reset")

        self.open("group?group=nobody")
        self.find(".failed", "Not found")
        self.open("groups?filter=zzz")
        self.find(".empty", "No name matches")
        self.stop(self.server)
        self.refresh()
        self.find(".stale", "does not answer")
        self.find(".empty", "No name matches")

        self.serve("--read-only")
        self.open("queue?queue=send&state=dead")
        self.find("summary", "550").click()
        self.find(".payload")
        self.assertEqual(self.all("main button"), [])
