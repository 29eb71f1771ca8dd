"""Users for the tests of access: the commands that make them, and a daemon that knows them."""

import json

from harness import MODELS, Daemon, run

FIELDS = {"prompt": "hello", "max_tokens": 4, "ignore_eos": True}
ENDLESS = {"prompt": "hello", "stream": True, "ignore_eos": True}


def pagoda(folder, *arguments):
    result = run(*arguments, "--data-dir", folder)
    assert result.returncode == 0, result.stderr
    return result.stdout


def add_user(folder, name, *flags):
    return pagoda(folder, "user", "add", name, *flags).removesuffix("\n")


def serve(folder, *flags, **options):
    return Daemon(MODELS / "llama", "--threads", 1, "--kv-tokens", "128k", "--data-dir", folder, *flags, **options)


def ask(caller, method, path, body=None, **headers):
    response = caller.request(method, path, body, **headers)
    assert response.status < 300, response.text
    return json.loads(response.text)


def outcome(response):
    """The status, and the error's code if there is one."""
    return response.status, json.loads(response.text)["error"].get("code") if response.status >= 400 else None


def generate(caller, fields=FIELDS, **headers):
    return outcome(caller.request("POST", "/v1/completions", fields, **headers))


def newcomer(admin, name, **settings):
    return admin.using(ask(admin, "POST", "/admin/users", {"name": name} | settings)["key"])
