"""The page at /, in a real Chromium."""

import json
import shutil

import pytest
from harness import MODELS, Daemon, run, wait_for
from selenium import webdriver
from selenium.webdriver.common.by import By

HOSTILE = "<img src=x onerror=window.hacked=1><script>window.hacked=1</script>"
PREFIX = [9] * 160

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="chromium-driver is not installed")


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, daemon):
        self.browser.get(daemon.url)
        self.browser.execute_script("sessionStorage.clear()")
        self.browser.refresh()
        if daemon.key:
            self.type("#sign-in input", daemon.key)
        return self

    def script(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def text(self, selector):
        return self.script(f"document.querySelector({json.dumps(selector)})?.innerText ?? ''")

    def shows(self, selector, words):
        return wait_for(lambda: words in self.text(selector))

    def type(self, selector, text):
        field = self.browser.find_element(By.CSS_SELECTOR, selector)
        wait_for(field.is_displayed)
        field.clear()
        field.send_keys(text + "\n")

    def emulate(self, width, scheme):
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def paints(self, state):
        """Whether the map has a pixel in the colour of this state."""
        return self.browser.execute_script(
            """const map = document.getElementById("map");
            const hex = getComputedStyle(map).getPropertyValue(`--${arguments[0]}`).slice(1);
            const bytes = [...hex.match(/../g).map((pair) => parseInt(pair, 16)), 255];
            const wanted = new Uint32Array(new Uint8Array(bytes).buffer);
            const pixels = map.getContext("2d").getImageData(0, 0, map.width, map.height).data;
            return new Uint32Array(pixels.buffer).includes(wanted[0]);""",
            state,
        )

    def is_unharmed(self):
        errors = [
            entry["message"]
            for entry in self.browser.get_log("browser")
            if entry["source"] not in ("network", "rendering")
        ]
        assert errors == []
        return self.script("!window.hacked && document.querySelectorAll('img, body script').length == 0")


@pytest.fixture(scope="module")
def page():
    options = webdriver.ChromeOptions()
    for flag in ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]:
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")  # the page needs no internet
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield Page(browser)


@pytest.fixture(scope="module")
def club(tmp_path_factory):
    """A daemon as its admin, a user and a gateway see it."""
    folder = tmp_path_factory.mktemp("club")
    people = [["host", "--role", "admin"], ["member"], ["portal", "--gateway"]]
    keys = [run("user", "add", *person, "--data-dir", folder).stdout.strip() for person in people]
    with Daemon(MODELS / "llama", "--data-dir", folder, "--alias", HOSTILE, "--threads", 1) as daemon:
        yield [daemon.using(key) for key in keys]


def test_the_map_shows_a_prefix_being_shared_and_then_cached(page, tiny):
    page.open(tiny).shows("#legend", "0 shared")
    with tiny.begin(prompt=[*PREFIX, 1], ignore_eos=True), tiny.begin(prompt=[*PREFIX, 2], ignore_eos=True):
        page.shows("#legend", "10 shared")
        assert page.paints("shared") and page.paints("in_use")
        page.shows("#requests", "llama")
        wait_for(lambda: page.text("#speeds dd") != "0")
    wait_for(lambda: page.text("#legend .in_use") == "0 in use")
    assert page.paints("cached") and not page.paints("shared") and page.is_unharmed()


def test_the_anatomy_and_the_calculator_agree_with_the_commands(page, tiny):
    page.open(tiny)
    inspected = json.loads(run("inspect", MODELS / "llama", "--json").stdout)
    page.shows("#blueprint", f"{inspected['parameters']:,}")
    assert page.script("document.querySelectorAll('#parts .bar').length") == 4
    page.type("#plan [name=users]", "64")
    planned = json.loads(run("plan", MODELS / "llama", "-c", "8k", "--users", 64, "--json").stdout)
    page.shows("#memory", f"{planned['kv_bytes'] / 2**20:.1f} MiB")
    page.type("#plan [name=memory]", "lots")
    page.shows("#verdict", "'lots'")
    assert page.is_unharmed()


def test_a_wrong_key_is_told_so(page, club):
    page.open(club[0].using("sk-wrong")).shows("#trouble", "key")
    assert page.script("document.querySelector('main').hidden")


def test_an_admin_sees_everyone_and_a_user_only_themselves(page, club):
    admin, member, portal = club
    member.complete(PREFIX, max_tokens=1)
    with portal.begin(prompt=[3] * 500, ignore_eos=True):
        page.open(admin).shows("#requests", "portal")
        page.shows("#users", "member")
        page.open(member).shows("#usage", "member")
        assert page.text("#legend").split() == ["0", "in", "use", "0", "shared", "10", "cached"]
        assert "portal" not in page.text("body") + member.request("GET", "/page/status").text


def test_hostile_names_and_answers_stay_text(page, club):
    admin, _, portal = club
    portal.using(portal.key, **{"X-OpenWebUI-User-Id": HOSTILE[:35]}).complete("hi", max_tokens=1)
    page.open(admin).shows("#usage", HOSTILE[:35])
    page.shows("#chat select", HOSTILE)
    # The page's own request, with a schema that makes the model say the words.
    schema = {"type": "json_schema", "json_schema": {"name": "words", "schema": {"const": HOSTILE}}}
    page.browser.execute_script(
        """const [format, send] = [arguments[0], fetch];
        window.fetch = (path, options) => send(path, !options.body ? options : {
            ...options, body: JSON.stringify({...JSON.parse(options.body), response_format: format})});""",
        schema,
    )
    page.type("#chat input", HOSTILE)
    page.shows("#turns .user", HOSTILE)
    page.shows("#turns .assistant", HOSTILE)
    assert page.is_unharmed()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_either_scheme(page, club, scheme):
    page.emulate(360, scheme)
    page.open(club[0]).shows("#users", "member")
    assert page.script("[document.documentElement.scrollWidth, innerWidth]") == [360, 360]
    red = int(page.script("getComputedStyle(document.body).backgroundColor").removeprefix("rgb(").split(",")[0])
    assert (red > 128) == (scheme == "light")
