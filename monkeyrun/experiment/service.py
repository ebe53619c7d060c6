"""A trained model behind `POST /run`."""

from __future__ import annotations

import json
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np
import torch

from monkeyrun.errors import UserError, import_extra
from monkeyrun.experiment.predictor import template_of
from monkeyrun.experiment.stored import StoredModel
from monkeyrun.training.evaluation import Evaluation

MAX_REQUEST_BYTES = 2**20


class Service:
    """Runs all of an experiment's runners on the series that a request brings."""

    def __init__(self, stored: StoredModel, device: torch.device) -> None:
        self._experiment = stored.load(stored.build(device, ["train_dataset"]))
        self._template = template_of(self._experiment)
        self._settings = replace(self._experiment.settings, evaluation=())
        self._threads = torch.get_num_threads()
        self._lock = threading.Lock()

    def answer(self, request: object) -> dict[str, Any]:
        series = request if isinstance(request, dict) else {}
        if not series or not all(isinstance(examples, list) for examples in series.values()):
            raise UserError("send a JSON object with a list of examples for each series")
        items = {name: [self._item(name, item) for item in own] for name, own in series.items()}
        dataset = self._template.with_items(items)
        with self._lock:
            torch.set_num_threads(self._threads)  # each thread has a setting of its own
            evaluation = Evaluation([self._experiment.member], self._settings, dataset.series)
            if not evaluation.runners:
                evaluation.check(dataset)
            return dict(evaluation.run(dataset).outputs)

    def _item(self, series: str, item: Any) -> Any:
        if isinstance(item, str):
            if self._template.reads_named_files(series):  # a client may not choose what is opened
                raise UserError(f"{series} takes arrays of numbers here, not names of files")
            return self._template.parse(series, item)
        if isinstance(item, list) and all(isinstance(token, str) for token in item):
            return item
        with suppress(ValueError, TypeError, OverflowError):
            if np.isfinite(numbers := np.array(item, np.float32)).all():  # null becomes NaN
                return numbers
        kinds = "a string, or a list of tokens or of finite numbers"
        raise UserError(f"an example of {series} must be {kinds}")


def web_application(service: Service) -> Any:
    flask = import_extra("flask", "serve")
    application = flask.Flask(__name__)

    def run() -> Any:
        start, status = time.perf_counter(), 200
        try:
            reply = service.answer(_parse(flask.request.stream.read(MAX_REQUEST_BYTES + 1)))
        except (UserError, UnicodeError) as error:
            reply, status = {"error": str(error)}, 413 if isinstance(error, _TooLargeError) else 400
        reply["duration"] = time.perf_counter() - start
        text = normalize("NFC", json.dumps(reply, default=np.ndarray.tolist, ensure_ascii=False))
        return flask.Response(text.encode(errors="replace"), status, mimetype="application/json")

    application.add_url_rule("/run", view_func=run, methods=["POST"])
    return application


class _TooLargeError(UserError):
    pass


def _parse(body: bytes) -> object:
    if len(body) > MAX_REQUEST_BYTES:
        raise _TooLargeError(f"a request may have {MAX_REQUEST_BYTES:,} bytes", "send several")
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UserError(f"the request is not JSON: {error}") from None
