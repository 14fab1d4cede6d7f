"""Headless Chromium and Firefox, for the pages that threadsift writes."""

import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

BROWSERS = ["chromium", "firefox"]
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}
SMALL_PHONE = {"width": 320, "height": 568}
# Both browsers call their makers' hosts at every start, unless they can look up no name.
_CHROMIUM = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_FIREFOX = {"network.dns.disabled": True, "browser.download.folderList": 2, "browser.download.alwaysOpenPanel": False}
_WATCH = """() => {
    window.faults = [];
    addEventListener("error", (event) => faults.push(event.message));
    addEventListener("securitypolicyviolation", (event) => faults.push(`request: ${event.blockedURI}`));
    window.alert = (message) => faults.push(`dialog: ${message}`);
}"""


def _program(*names):
    """Given a path, Selenium downloads nothing."""
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"There is no {names[0]} on PATH. `.ci/run` shows how to install it."
    return found


@contextmanager
def started_browser(name, downloads):
    if name == "chromium":
        options, start = webdriver.ChromeOptions(), webdriver.Chrome
        options.binary_location = _program("chromium", "chromium-browser")
        options.arguments.extend(_CHROMIUM)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        service = webdriver.ChromeService(_program("chromedriver"))
    else:
        options, start = webdriver.FirefoxOptions(), webdriver.Firefox
        options.binary_location = _program("firefox-esr", "firefox")
        options.add_argument("-headless")
        options.preferences.update(_FIREFOX | {"browser.download.dir": str(downloads)})
        service = webdriver.FirefoxService(_program("geckodriver"))
    options.enable_bidi = True
    with start(options=options, service=service) as driver:
        driver.script.pin(_WATCH)
        driver.downloads = downloads
        yield driver


class Tab:
    """A new tab at laptop width. Elements are named by CSS selectors."""

    def __init__(self, driver):
        self.driver, self.faults = driver, []
        driver.switch_to.new_window("tab")
        self.handle = driver.current_window_handle

    def front(self):
        self.driver.switch_to.window(self.handle)
        return self

    def open(self, path, screen=LAPTOP):
        self._note_faults()
        self.driver.get(path.as_uri())
        self.resize(screen)
        return self

    def resize(self, screen):
        self.driver.browsing_context.set_viewport(context=self.handle, viewport=screen)

    def run(self, script, *args):
        return self.driver.execute_script(script, *args)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        """Of those that are displayed."""
        visible = "[...document.querySelectorAll(arguments[0])].filter((element) => element.checkVisibility())"
        return self.run(f"return {visible}.map((element) => element.innerText)", selector)

    def box(self, selector):
        """Relative to the screen."""
        return self.run("return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)

    def actions(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()

    def choose(self, selector, option):
        Select(self.one(selector)).select_by_visible_text(option)

    def wait_for(self, condition):
        return WebDriverWait(self.driver, 30, poll_frequency=0.05).until(lambda _: condition())

    def download(self, button):
        folder = self.driver.downloads
        before = set(folder.glob("*.csv"))
        self.one(button).click()
        return self.wait_for(lambda: [path for path in set(folder.glob("*.csv")) - before if path.stat().st_size])[0]

    def fits(self, screen):
        self.resize(screen)
        return self.run("return document.documentElement.scrollWidth") <= screen["width"]

    def close(self):
        """Fails if the page asked for an address, opened a dialog or threw an error."""
        self.front()._note_faults()
        self.driver.close()
        self.driver.switch_to.window(self.driver.window_handles[0])
        assert self.faults == []

    def _note_faults(self):
        self.faults += self.run("return window.faults ?? []")
