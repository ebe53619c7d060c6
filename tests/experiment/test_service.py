import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import monkeyrun


@pytest.fixture
def post(train):
    train()
    environment = os.environ | {"PYTHONPATH": str(Path(monkeyrun.__file__).parents[1])}
    arguments = [sys.executable, "-m", "monkeyrun", "serve", "out", "--port", "0"]
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True) as server:
        url = next(line for line in server.stderr if "serving on" in line).split()[-1]
        assert url.startswith("http://127.0.0.1:")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def run(body):
            try:
                reply = opener.open(
                    url, body if isinstance(body, bytes) else json.dumps(body).encode()
                )
            except urllib.error.HTTPError as error:
                reply = error
            with reply:
                return reply.status, json.load(reply)

        yield run
        server.terminate()


@pytest.mark.slow
def test_concurrent_clients_get_their_own_answers_and_bad_requests_their_causes(post):
    lines = Path("val.source").read_text().splitlines()
    expected = [[line.split()] for line in monkeyrun.load("out").predict(lines)]
    requests = [{"source": [form]} for line in lines for form in (line, line.split())]
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(post, requests))
    assert [(status, reply["target"]) for status, reply in replies] == [
        (200, own) for own in expected for _ in range(2)
    ]
    assert post({"source": []})[1]["target"] == []
    bad = [
        (b"{", 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (["a"], 400, "JSON object"),
        ({}, 400, "JSON object"),
        ({"source": ["a"], "target": [None]}, 400, "finite numbers"),
        ({"source": ["a"], "target": [3]}, 400, "lists of tokens"),
        ({"sorce": ["a"]}, 400, "did you mean source?"),
        ({"target": ["a"]}, 400, "lacks the series source"),
        ({"source": [[1, 2]]}, 400, "lists of tokens"),
        ({"source": [{"a": 1}]}, 400, "must be a string"),
        ({"source": ["a"], "target": []}, 400, "unequal"),
        (b" " * 2**21, 413, "bytes"),
    ]
    for body, status, words in bad:
        found, reply = post(body)
        assert (found, set(reply)) == (status, {"error", "duration"})
        assert words in reply["error"]
