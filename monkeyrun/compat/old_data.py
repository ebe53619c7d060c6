"""Neural Monkey's retired ways of describing data."""

from __future__ import annotations

from monkeyrun.compat.editor import Editor, as_list
from monkeyrun.config.values import Value

_DATASETS = (
    "dataset.load_dataset_from_files",
    "dataset.from_files",
    "dataset.helpers.from_files",
    "dataset.helpers.load_dataset_from_files",
    "config.utils.dataset_from_files",
)
_CURRENT_KEYS = ("class", "name", "batching", "shuffled", "buffer_size")


def main_keys(main: Editor) -> None:
    if main.section.name == "main":
        if "runners_batch_size" in main or "batching_scheme" in main:
            main.retired(2018, 12, 13)
        main.rename("runners_batch_size", "inference_batch_size")
        main.rename("batching_scheme", "batching")


def dataset(editor: Editor) -> None:
    if editor.kind not in _DATASETS:
        return
    editor.retired(2018, 12, 13)
    editor.become("dataset.load")
    data: dict[str, Value] = {}
    outputs: list[Value] = []
    first = next((key for key in editor.section.entries if key.startswith("s_")), "class")
    editor.set("series", [], at=first)
    editor.set("data", [], at=first)
    for key in list(editor.section.entries):
        if key.startswith("s_") and key.endswith("_out"):
            outputs.append((key[2:-4], editor.pop(key)))
        elif key.startswith(("s_", "pre_")):
            data[key.partition("_")[2]] = editor.pop(key)
    for item in as_list(editor.get("preprocessors")):
        if not isinstance(item, tuple) or len(item) != 3:
            fix = 'write each as ("source series", "new series", function)'
            raise editor.section.error("preprocessors", "preprocessors has a faulty item", fix)
        data[str(item[1])] = item[2], item[0]
    editor.pop("preprocessors")
    if editor.pop("lazy"):
        editor.default("buffer_size", 5000)
    else:
        editor.default("shuffled", True)
    editor.ignore(
        *(k for k in editor.section.entries if k not in (*_CURRENT_KEYS, "series", "data"))
    )
    editor.set("series", list(data))
    editor.set("data", list(data.values()))
    if outputs:
        editor.set("outputs", outputs, at="data")


def batching(editor: Editor) -> None:
    if not editor.kind.endswith(".BatchingScheme"):
        return
    if editor.pop("token_level_batching"):
        editor.rename("batch_size", "batch_tokens")
    editor.rename("batch_bucket_span", "bucket_span")
    editor.rename("bucketing_ignore_series", "ignore_series")
    editor.rename("use_leftover_buckets", "drop_remainder", lambda keep: not keep)


def vocabulary(editor: Editor) -> None:
    """The old function read its file if there was one, and the file held what the data gives."""
    if editor.kind not in (
        "vocabulary.initialize_vocabulary",
        "config.utils.initialize_vocabulary",
    ):
        return
    editor.retired(2018, 12, 11)
    path = f"{editor.pop('directory', '.')}/{editor.pop('name', editor.section.name)}.pickle"
    if editor.get("datasets"):
        editor.become("vocabulary.from_dataset")
        editor.set("save_file", path)
    else:
        editor.become("vocabulary.from_wordlist")
        editor.set("path", path)
        editor.ignore("datasets", "series_ids", "max_size")
