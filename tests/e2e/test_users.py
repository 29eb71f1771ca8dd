"""Users: their commands and API, their roles, their privacy, their quotas and their usage."""

import contextlib
import csv
import io
import json
import re
import sqlite3
from urllib.parse import quote

import openai
import pytest
from harness import run, wait_for
from people import ENDLESS, FIELDS, add_user, ask, generate, newcomer, outcome, pagoda, serve

OK = (200, None)
NO_KEY = (401, "invalid_api_key")
COUNTS = ("requests", "prompt_tokens", "cached_tokens", "generated_tokens")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("users")


@pytest.fixture(scope="module")
def admin(folder):
    with serve(folder, key=add_user(folder, "root", "--role", "admin")) as daemon:
        yield daemon


def cached(caller, prompt, fields=None, **headers):
    reply = ask(caller, "POST", "/v1/completions", {"prompt": prompt, "max_tokens": 1} | (fields or {}), **headers)
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def counts(report):
    return {row["user"]: [int(row[name]) for name in COUNTS] for row in report}


def all_routes(admin):
    """From the router itself, so that a new route cannot be left out."""
    message = json.loads(admin.request("GET", "/no/such/route").text)["error"]["message"]
    for path in re.search(r"This server has (.*)\.$", message)[1].split(", "):
        for method in admin.request("PUT", path.replace("*", "nobody")).headers["Allow"].split(", "):
            yield method, path


def roles_for(path):
    """None for a public route."""
    if path in ("/health", "/") or path.endswith((".js", ".css", ".svg")):
        return None
    if path.startswith("/admin/"):
        return {"admin"}
    if path == "/metrics":
        return {"admin", "monitor"}
    return {"admin", "user", "monitor"} if path in ("/openapi.json", "/v1/me") else {"admin", "user"}


def test_every_route_with_no_key_a_wrong_key_and_each_role(admin):
    keys = {role: newcomer(admin, f"a {role}", role=role).key for role in ("user", "monitor", "admin")}
    strangers = {"no key": None, "wrong key": admin.key[:-1] + "x", "empty key": " "}
    routes = list(all_routes(admin))
    assert {("POST", "/v1/chat/completions"), ("DELETE", "/admin/users/*"), ("GET", "/metrics")} < set(routes)
    for method, path in routes:
        allowed = roles_for(path)
        for who, key in (keys | strangers).items():
            for header in ({"Authorization": f"bearer {key}"}, {"X-Api-Key": key}) if key else ({},):
                body = "[]" if method in ("POST", "PATCH") else None
                status = admin.using(None).request(method, path.replace("*", "nobody"), body, **header).status
                if allowed is None or who in allowed:
                    assert status in (200, 400, 404), (method, path, who)
                else:
                    assert status == (403 if who in keys else 401), (method, path, who)


def test_what_is_no_route_needs_a_key_too(admin):
    for method, path in [("GET", "/nowhere"), ("POST", "/health"), ("OPTIONS", "/v1/models"), ("GET", "/health/../v1")]:
        assert outcome(admin.using(None).request(method, path)) == NO_KEY


def test_the_guard_refuses_in_the_routes_dialect(admin):
    refusal = json.loads(admin.using("wrong").request("POST", "/v1/messages", "{}").text)
    assert (refusal["type"], refusal["error"]["type"]) == ("error", "authentication_error")
    with pytest.raises(openai.AuthenticationError):
        admin.using("wrong").client.models.list()


def test_a_placeholder_in_one_header_does_not_hide_the_key_in_the_other(admin):
    assert generate(admin.using("unused"), **{"X-Api-Key": admin.key}) == OK


def test_the_commands_take_effect_at_once_in_a_running_daemon(admin, folder):
    ann = admin.using(add_user(folder, "ann", "--weight", 2.5, "--tokens-per-day", "2m", "--background"))
    assert re.fullmatch(r"sk-pagoda-[0-9a-f]{48}", ann.key)
    assert generate(ann) == OK
    pagoda(folder, "user", "set", "ann", "--role", "Monitor", "--tokens-per-day", "none", "--no-background")
    assert generate(ann) == (403, "permission_denied")
    me = ask(ann, "GET", "/v1/me")
    assert (me["weight"], me["tokens_per_day"], me["background"]) == (2.5, None, False)
    assert me in json.loads(pagoda(folder, "user", "list", "--json"))["data"]
    assert re.search(r"^ann +monitor +2.5 ", pagoda(folder, "user", "list"), re.MULTILINE)
    rotated = admin.using(pagoda(folder, "user", "rotate", "ann").strip())
    assert (generate(ann), ask(rotated, "GET", "/v1/me")) == (NO_KEY, me)
    pagoda(folder, "user", "remove", "ann")
    assert generate(rotated) == NO_KEY


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["user", "add", "root"], "already a user 'root'"),
        (["user", "add", "a/b"], "without a slash"),
        (["user", "add", "x", "--weight", "lots"], 'weight is "lots"'),
        (["user", "set", "root"], "no setting"),
        (["user", "rotate", "nobody"], "no user 'nobody'"),
        (["usage", "--since", "May"], "--since is 'May'"),
    ],
)
def test_a_bad_command_is_one_line(admin, folder, arguments, words):
    result = run(*arguments, "--data-dir", folder)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert words in result.stderr


def test_the_commands_find_the_folder_as_serve_does(admin, folder, tmp_path):
    (tmp_path / "pagoda.toml").write_text(f'data-dir = "{folder}"\nport = 1\n')
    assert "root" in run("user", "list", PAGODA_DATA_DIR=str(folder)).stdout
    assert "root" in run("user", "list", "--config", tmp_path / "pagoda.toml").stdout


def test_the_admin_api_does_what_the_commands_do(admin):
    path = "/admin/users/" + quote("Zoë <b>?")
    zoe = newcomer(admin, "Zoë <b>?", context=64)
    shown = ask(admin, "GET", path)
    assert ask(admin, "PATCH", path, shown | {"context": None, "weight": 3}) == shown | {"context": None, "weight": 3}
    assert ask(zoe, "GET", "/v1/me") in ask(admin, "GET", "/admin/users")["data"]
    assert outcome(admin.request("PATCH", path, {"name": "other"})) == (400, "invalid_value")
    assert outcome(admin.request("POST", "/admin/users", shown)) == (409, "user_exists")
    rotated = admin.using(ask(admin, "POST", f"{path}/rotate")["key"])
    assert (generate(zoe), generate(rotated)) == (NO_KEY, OK)
    ask(admin, "DELETE", path)
    assert (generate(rotated), outcome(admin.request("GET", path))) == (NO_KEY, (404, "user_not_found"))


def test_removing_a_user_ends_their_requests(admin, folder):
    leaver = newcomer(admin, "leaver")
    with leaver.begin(**ENDLESS | {"stream": False}) as waiting, leaver.complete(**ENDLESS) as stream:
        wait_for(lambda: admin.metrics()["num_requests_running"] == 2)
        pagoda(folder, "user", "remove", "leaver")
        with pytest.raises(openai.APIError, match="has been removed"):
            list(stream)
        assert waiting.recv(12) == b"HTTP/1.1 401"
    admin.idle_metrics()


def test_a_prompt_of_one_user_gives_no_cached_tokens_to_another(admin):
    prompt = list(range(100, 164))
    first, second = newcomer(admin, "first"), newcomer(admin, "second")
    assert (cached(first, prompt), cached(first, prompt)) == (0, 63)
    claims = {"user": "first", "cache_salt": "first", "prompt_cache_key": "first", "cache_group": "first"}
    assert cached(second, prompt, claims, **{"X-Pagoda-User": "first", "X-OpenWebUI-User-Id": "first"}) == 0
    assert cached(admin, prompt) == 0
    ask(admin, "DELETE", "/admin/users/first")
    assert cached(newcomer(admin, "first"), prompt) == 0


def test_users_whom_an_admin_puts_in_one_group_share_prompts(admin):
    prompt = list(range(200, 264))
    one, two = newcomer(admin, "one", cache_group="team"), newcomer(admin, "two", cache_group="team")
    assert (cached(one, prompt), cached(two, prompt)) == (0, 63)
    ask(admin, "PATCH", "/admin/users/two", {"cache_group": None})
    assert cached(two, prompt) == 0


def test_only_a_gateway_names_end_users_who_get_their_own_cache_and_usage(admin):
    prompt = list(range(10, 42))
    eve, sam = {"X-OpenWebUI-User-Id": "eve"}, {"X-Pagoda-User": "sam"}
    web, other = newcomer(admin, "web", gateway=True), newcomer(admin, "other web", gateway=True)
    assert [cached(web, prompt, **who) for who in (eve, eve, sam, {})] == [0, 31, 0, 0]
    assert cached(other, prompt, **eve) == 0
    used = {"web": [1, 32, 0, 1], "web/eve": [2, 64, 31, 2], "web/sam": [1, 32, 0, 1]}
    assert counts(ask(web, "GET", "/v1/usage")["data"]) == used
    assert list(counts(ask(web, "GET", "/v1/usage", **sam)["data"])) == ["web/sam"]
    assert generate(web, **{"X-Pagoda-User": "x" * 129}) == (400, "invalid_end_user")

    plain = newcomer(admin, "plain")
    assert [cached(plain, prompt, **who) for who in (eve, sam)] == [0, 31]
    assert list(counts(ask(plain, "GET", "/v1/usage", **eve)["data"])) == ["plain"]


def limits(response, unit):
    assert re.fullmatch(r"\d+ms|(\d+h)?(\d+m)?\d+s", response.headers[f"x-ratelimit-reset-{unit}"])
    return [int(response.headers[f"x-ratelimit-{name}-{unit}"]) for name in ("limit", "remaining")]


def test_requests_a_minute(admin):
    hasty = newcomer(admin, "hasty", requests_per_minute=2)
    replies = [hasty.request("POST", "/v1/completions", FIELDS | {"stream": stream}) for stream in (True, False, True)]
    assert [(reply.status, *limits(reply, "requests")) for reply in replies] == [(200, 2, 1), (200, 2, 0), (429, 2, 0)]
    assert 1 <= int(replies[-1].headers["Retry-After"]) <= 60
    with pytest.raises(openai.RateLimitError, match="rate limit of 2 requests a minute"):
        hasty.complete("hello")
    assert generate(admin) == OK


def test_concurrent_requests(admin):
    busy = newcomer(admin, "busy", max_concurrent=1)
    with busy.complete(**ENDLESS):
        refusal = busy.request("POST", "/v1/completions", FIELDS)
    assert (outcome(refusal), limits(refusal, "requests")) == ((429, "max_concurrent"), [1, 0])
    assert refusal.headers["Retry-After"] == "1"
    wait_for(lambda: generate(busy) == OK)


def test_a_users_context(admin):
    brief = newcomer(admin, "brief", context=16)
    assert generate(brief, {"prompt": [1] * 17}) == (400, "context_length_exceeded")
    assert brief.complete([1] * 10, ignore_eos=True).usage.total_tokens == 16
    assert brief.client.models.list().data[0].max_model_len == 16


def test_requests_under_way_cannot_overdraw_the_day_without_end(admin):
    thrifty = newcomer(admin, "thrifty", tokens_per_day=1)
    assert generate(thrifty, {"prompt": [1], "n": 128, "max_tokens": 1000, "ignore_eos": True}) == (
        429,
        "tokens_per_day",
    )


def test_a_prompt_beyond_the_days_quota_is_refused_and_costs_nothing(admin):
    modest = newcomer(admin, "modest", tokens_per_day=1000)
    assert generate(modest, {"prompt": [[1] * 1000] * 52, "max_tokens": 1}) == (400, "tokens_per_day")
    assert generate(modest) == OK
    assert generate(modest, {"prompt": [[1] * 1000] * 51, "max_tokens": 1}) == (429, "tokens_per_day")


def test_a_gateway_cannot_pass_its_keys_limit_by_making_up_names(admin):
    portal = newcomer(admin, "many names", gateway=True)
    with contextlib.ExitStack() as streams, pytest.raises(openai.RateLimitError, match="1,024"):
        for name in range(65):
            streams.enter_context(portal.using(portal.key, **{"X-Pagoda-User": str(name)}).complete(**ENDLESS, n=16))
    admin.idle_metrics()


def test_a_reader_that_stalls_is_counted_in_full_and_then_ended(admin):
    stalled = newcomer(admin, "stalled")
    with stalled.complete(**ENDLESS, n=128, logprobs=20) as stream:
        read = [next(stream)]
        counted = admin.idle_metrics()["user_tokens_total:generated:stalled"]
        with pytest.raises(openai.APIError, match="behind") as error:
            read += stream
    assert counted == len(read) + int(re.search(r"(\d+) tokens behind", error.value.message)[1])


def test_whoever_takes_a_removed_users_name_starts_from_nothing(admin):
    assert generate(newcomer(admin, "twice")) == OK
    admin.request("DELETE", "/admin/users/twice")
    assert set(ask(newcomer(admin, "twice"), "GET", "/page/status")["usage"].values()) == {0}


def test_a_full_queue_refuses_only_those_who_fill_it(admin):
    floods = [newcomer(admin, f"flood {i}") for i in range(2)]
    bystander = newcomer(admin, "bystander")
    with contextlib.ExitStack() as streams:
        for flood in floods:
            streams.enter_context(flood.complete([[1]] * 8, stream=True, n=128, ignore_eos=True))
        assert generate(floods[0]) == (429, "queue_full")
        assert generate(bystander, FIELDS | {"n": 17}) == (503, "queue_full")
        assert generate(bystander, FIELDS | {"max_tokens": 1}) == OK
    admin.idle_metrics()


def test_usage_and_the_days_quota_survive_a_restart(tmp_path):
    boss, key = add_user(tmp_path, "boss", "--role", "admin"), add_user(tmp_path, "ann", "--tokens-per-day", 40)
    fields = FIELDS | {"prompt": list(range(20))}
    with serve(tmp_path, key=key) as ann:
        assert limits(ann.request("POST", "/v1/completions", fields), "tokens") == [40, 40]
        assert limits(ann.request("POST", "/v1/completions", fields | {"stream": True}), "tokens") == [40, 16]
    used = {"ann": [2, 40, 19, 8]}
    assert counts(json.loads(pagoda(tmp_path, "usage", "--json"))["data"]) == used
    assert counts(csv.DictReader(io.StringIO(pagoda(tmp_path, "usage", "--csv", "--user", "ann")))) == used
    assert pagoda(tmp_path, "usage").splitlines()[1].split()[1:] == ["ann", "2", "40", "19", "8"]
    with serve(tmp_path, key=key) as ann:
        refusal = ann.request("POST", "/v1/completions", fields)
        assert (outcome(refusal), limits(refusal, "tokens")) == ((429, "tokens_per_day"), [40, 0])
        assert 1 <= int(refusal.headers["Retry-After"]) <= 86_400
        assert counts(ask(ann, "GET", "/v1/usage")["data"]) == used
        assert ask(ann.using(boss), "GET", "/v1/usage?user=ann")["data"] == []
        assert counts(ask(ann.using(boss), "GET", "/admin/usage?user=ann&since=2020-01-01")["data"]) == used
        assert ann.using(boss).request("GET", "/admin/usage?format=csv").text == pagoda(tmp_path, "usage", "--csv")


def test_a_locked_database_holds_up_no_request_and_loses_no_usage(admin, folder):
    patient = newcomer(admin, "patient")
    with contextlib.closing(sqlite3.connect(folder / "users.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        assert [generate(patient) for _ in range(3)] == [OK] * 3
    assert ask(patient, "GET", "/v1/usage")["data"][0]["generated_tokens"] == 12
