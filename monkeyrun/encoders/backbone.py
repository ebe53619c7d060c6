"""A network of the `transformers` library, and the files that describe it."""

from __future__ import annotations

import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn

from monkeyrun import trust
from monkeyrun.errors import UserError, import_extra
from monkeyrun.files import StoredCopy, read_folder
from monkeyrun.graph.fingerprint import fingerprint
from monkeyrun.graph.seeds import seeded

log = logging.getLogger(__name__)

Modality = Literal["text", "vision"]

# No code of a model's repository ever runs.
_SAFELY = {"trust_remote_code": False}


class Backbone(nn.Module):
    """The `network` of a model, and its `processor`: a tokenizer, or what prepares images.

    `files` are the configuration, the processor and the revision. They are all that a run needs
    offline, since the weights are in its checkpoints.
    """

    network: Any

    def __init__(
        self, model: str, revision: str | None, random_init: bool, modality: Modality
    ) -> None:
        super().__init__()
        if not (isinstance(model, StoredCopy) or trust.is_trusted()):
            raise trust.refusal(f"this would fetch {model}")
        with _loading(model) as library:
            revision = _commit(library, model, revision)
            options = {"revision": revision, **_SAFELY}
            config = library.AutoConfig.from_pretrained(model, **options)
            # Either could name a repository of kernels, which would be fetched and run.
            config._attn_implementation = config._experts_implementation = None
            if modality == "text" and not hasattr(config.get_text_config(), "vocab_size"):
                raise UserError(f"{model} is no model of text", "use ImageEncoder", key="model")
            self.processor = _processor(library, model, modality, options)
            if isinstance(model, StoredCopy):
                self.files = read_folder(model)
            else:
                record = {"model": model, "revision": revision, "transformers": library.__version__}
                self.files = _saved(config, self.processor)
                log.info("using %s%s", model, f" at revision {revision}" if revision else "")
                self.files["source.json"] = json.dumps(record, indent=2).encode()
            if random_init or isinstance(model, StoredCopy):
                whole = library.AutoModel.from_config(config, dtype=torch.float32, **_SAFELY)
            else:
                whole = _pretrained(library, model, config, options)
        if config.is_encoder_decoder:
            whole = whole.get_encoder()
        self.network = getattr(whole, f"{modality}_model", whole)  # one tower of two, as in CLIP
        self.fingerprint = fingerprint([library.__version__, sorted(self.files.items())])
        self.train()


@contextmanager
def _loading(model: str) -> Iterator[Any]:
    """The library, without its reports and progress bars, and with its errors put into words."""
    library = import_extra("transformers", "pretrained")
    verbosity, has_bars = library.logging.get_verbosity(), library.logging.is_progress_bar_enabled()
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    try:
        yield library
    except UserError:
        raise
    except (OSError, ValueError, ImportError) as error:
        fix = "name a model on the Hugging Face hub, or a folder that save_pretrained has written"
        place = model if Path(model).is_dir() else f"{model}, which is no folder, from the hub"
        raise UserError(f"cannot load {place}: {error!s:.400}", fix, key="model") from None
    finally:
        library.logging.set_verbosity(verbosity)
        if has_bars:
            library.logging.enable_progress_bar()


def _commit(library: Any, model: str, revision: str | None) -> str | None:
    """What a branch or tag stands for now, so that all the files come from one commit."""
    if not Path(model).is_dir():
        return Path(library.utils.cached_file(model, "config.json", revision=revision)).parent.name
    if revision and not isinstance(model, StoredCopy):
        log.warning("revision has no effect on the folder %s", model)
    return None


def _processor(library: Any, model: str, modality: Modality, options: dict[str, Any]) -> Any:
    if modality == "vision":  # the default back end needs torchvision
        return library.AutoImageProcessor.from_pretrained(model, backend="pil", **options)
    # Byte-level tokenizers know the start of a word by the space before it.
    tokenizer = library.AutoTokenizer.from_pretrained(model, add_prefix_space=True, **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # what the library makes of no files
        raise ValueError("it has no tokenizer")
    return tokenizer


def _pretrained(library: Any, model: str, config: Any, options: dict[str, Any]) -> Any:
    with seeded(0):  # weights that the files lack, such as a pooler's, are the same in every run
        network, report = library.AutoModel.from_pretrained(
            model, config=config, dtype=torch.float32, output_loading_info=True, **options
        )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        log.warning("%s lacks these weights, which are random: %s", model, ", ".join(missing))
    return network


def _saved(*objects: Any) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        for own in objects:
            own.save_pretrained(folder)
        return read_folder(folder)
