"""Neural Monkey's legacy keys of parts, trainers and runners."""

from __future__ import annotations

from datetime import date

from monkeyrun.compat.editor import Editor, as_list
from monkeyrun.compat.names import current_scope, current_variable
from monkeyrun.config.symbols import is_ours
from monkeyrun.config.values import Reference, Symbol, Value, map_atoms


def _is(editor: Editor, package: str, *names: str) -> bool:
    return editor.kind.startswith(package + ".") and editor.kind.rpartition(".")[2] in names


def dropout(editor: Editor) -> None:
    """A user's own class keeps the keys that its constructor has."""
    if is_ours(editor.kind):
        editor.rename("supress_unk", "suppress_unk")
        for key in [key for key in editor.section.entries if key.endswith("dropout_keep_prob")]:
            editor.rename(key, key.removesuffix("_keep_prob"), lambda v: map_atoms(_complement, v))


def _complement(keep: Value) -> Value:
    if isinstance(keep, bool) or not isinstance(keep, int | float):
        return keep
    return round(1.0 - keep, 12)


def variable_names(editor: Editor) -> None:
    if not is_ours(editor.kind):
        return
    for key in ("initializers", "input_initializers"):
        if isinstance(pairs := editor.get(key), list):
            kept = [pair for pair in pairs if as_list(pair)[:1] != ["attn_bias"]]
            if kept != pairs:
                editor.note(key, "attn_bias is left out: it cancels in the softmax")
            renamed = [_renamed(pair, as_list(editor.get("filters"))) for pair in kept]
            if renamed != pairs:
                editor.set(key, renamed)
    if (scopes := editor.get("var_scopes")) is not None:
        current = map_atoms(lambda s: current_scope(s) if isinstance(s, str) else s, scopes)
        if current != scopes:
            editor.set("var_scopes", current)
    if editor.get("var_collection") not in (None, "trainable_variables"):
        fix = "choose the parameters by their names, with var_scopes"
        raise editor.section.error("var_collection", "there are no collections of variables", fix)
    editor.pop("var_collection")


def _renamed(pair: Value, filters: list[Value]) -> Value:
    if not (isinstance(pair, tuple) and pair and isinstance(path := pair[0], str)):
        return pair
    for index, spec in enumerate(filters):
        for old, new in (("conv_W", "weight"), ("conv_bias", "bias")):
            if [path] == [f"conv-maxpool-{width}/{old}" for width in as_list(spec)[:1]]:
                path = f"convolutions.{index}.{new}"
    return (current_variable(path), *pair[1:])


def recurrent_encoders(editor: Editor) -> None:
    if _is(editor, "encoders", "RawRNNEncoder"):
        editor.retired(2019, 3, 18)
        filler = editor.add_section("input", "encoders.numpy_stateful_filler.TemporalFiller")
        for key in ("data_id", "input_size", "max_input_len"):
            editor.move(key, filler)
        _read_from(editor, filler)
    elif _is(editor, "encoders", "DeepSentenceEncoder"):
        editor.retired(2019, 3, 15)
        sequence = editor.add_section("input", "model.sequence.EmbeddedSequence")
        sequence.set("name", f"{editor.get('name', editor.section.name)}_input")
        for key in ("vocabulary", "data_id", "embedding_size"):
            editor.move(key, sequence)
        editor.move("max_input_len", sequence, "max_length")
        if initializer := editor.pop("embedding_initializer"):
            sequence.set("initializers", [("*", initializer)])
        sizes, directions = as_list(editor.pop("rnn_sizes")), as_list(editor.pop("rnn_directions"))
        if len(sizes) != len(directions):
            raise editor.section.error(None, "needs as many rnn_directions as rnn_sizes")
        cell = editor.pop("rnn_cell", "GRU")
        editor.set("rnn_layers", [(*pair, cell) for pair in zip(sizes, directions, strict=True)])
        _read_from(editor, sequence)
    elif _is(editor, "encoders", "RecurrentEncoder") and "rnn_size" in editor:
        editor.retired(2019, 3, 15)
        rest = editor.pop("rnn_direction", "bidirectional"), editor.pop("rnn_cell", "GRU")
        editor.rename("rnn_size", "rnn_layers", lambda size: [(size, *rest)])


def _read_from(editor: Editor, sequence: Editor) -> None:
    editor.become("encoders.RecurrentEncoder")
    editor.set("input_sequence", sequence.reference())
    editor.default("include_final_layer_norm", False)


def single_encoders(editor: Editor) -> None:
    """Parts that once took one `encoder`."""
    encoder = editor.get("encoder")
    if not isinstance(encoder, Reference):
        return
    if _is(editor, "decoders", "TransformerDecoder"):
        editor.retired(2018, 12, 31)
        editor.rename("encoder", "encoders", as_list)
    elif _is(editor, "decoders", "SequenceLabeler"):  # it also read the encoder's input
        editor.retired(2019, 2, 22)
        inputs = Reference(f"{encoder.path}.input_sequence")
        editor.rename("encoder", "encoders", lambda _: [encoder, inputs])
    elif _is(editor, "runners", "WordAlignmentRunner"):
        for other in editor.upgrade.editors():
            if other.kind.startswith("attention.") and other.get("encoder") == encoder:
                editor.set("encoder", other.reference())
                editor.rename("encoder", "attention")
                return


def attention_of_encoders(decoder: Editor) -> None:
    """Encoders once made their own attention, which a decoder could switch on."""
    if not _is(decoder, "decoders", "Decoder") or "use_attention" not in decoder:
        return
    decoder.retired(2017, 8, 31)
    attentions: list[Value] = []
    encoders = as_list(decoder.get("encoders")) if decoder.pop("use_attention") else []
    for encoder in filter(None, map(decoder.upgrade.editor_of, encoders)):
        if (kind := encoder.get("attention_type")) is not None:
            name = "CoverageAttention" if "Coverage" in str(kind) else "Attention"
            attention = decoder.add_section(
                f"{encoder.section.name}_attention", f"attention.{name}"
            )
            attention.set("encoder", encoder.reference())
            if "attention_state_size" in encoder:
                attention.set("state_size", encoder.get("attention_state_size"))
            if name == "CoverageAttention":
                attention.set("max_fertility", encoder.get("attention_fertility", 3))
            attentions.append(attention.reference())
    decoder.default("attentions", attentions)


def forget_attention_of_encoders(editor: Editor) -> None:
    if editor.kind.startswith("encoders.") and "attention_type" in editor:
        for key in ("attention_type", "attention_state_size", "attention_fertility"):
            editor.pop(key)


def output_projection(editor: Editor) -> None:
    if editor.kind == "decoders.output_projection._legacy_relu":
        editor.become("decoders.output_projection.context_output")
        editor.set("activation_fn", Symbol("torch.relu"))


def tensor_runner(editor: Editor) -> None:
    if _is(editor, "runners", "RepresentationRunner"):
        editor.rename("used_session", "select_session")
    if _is(editor, "runners", "TensorRunner") and "tensors_by_ref" in editor:
        editor.retired(2018, 11, 24)
        pairs = [str(r).strip("<>").rpartition(".") for r in as_list(editor.get("tensors_by_ref"))]
        editor.set("modelparts", [Reference(part) for part, _, _ in pairs], at="tensors_by_ref")
        editor.rename("tensors_by_ref", "tensors", lambda _: [member for _, _, member in pairs])
        for key in ("toplevel_modelpart", "toplevel_tensors", "batch_dims_by_ref"):
            editor.pop(key)


def defaults_of_the_time(editor: Editor) -> None:
    """What an old file meant by saying nothing."""
    written_before = editor.upgrade.written_before
    if _is(editor, "decoders", "TransformerDecoder") and written_before <= date(2019, 2, 19):
        editor.default("use_positional_encoding", True)
    if _is(editor, "decoders", "Decoder") and written_before <= date(2018, 3, 21):
        editor.default("attention_on_input", True)
