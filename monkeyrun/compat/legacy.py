"""The one pass that rewrites legacy spellings. It is pure, and a second one changes nothing."""

from __future__ import annotations

from dataclasses import replace

from monkeyrun.compat import old_data, old_parts, tf_sections
from monkeyrun.compat.editor import Editor, Upgrade
from monkeyrun.compat.names import current_symbol
from monkeyrun.config.document import Document
from monkeyrun.config.values import Atom, Symbol, map_atoms
from monkeyrun.errors import UserError, raise_all


def _symbols(editor: Editor) -> None:
    def current(atom: Atom) -> Atom:
        return replace(atom, path=current_symbol(atom.path)) if isinstance(atom, Symbol) else atom

    for key, entry in editor.section.entries.items():
        if (value := map_atoms(current, entry.value)) != entry.value:
            editor.set(key, value)


# Each rule sees every section before the next one starts.
_RULES = (
    _symbols,
    tf_sections.manager,
    tf_sections.optimizer,
    tf_sections.initializer,
    old_data.main_keys,
    old_data.dataset,
    old_data.batching,
    old_data.vocabulary,
    old_parts.recurrent_encoders,
    old_parts.attention_of_encoders,
    old_parts.forget_attention_of_encoders,
    old_parts.single_encoders,
    old_parts.output_projection,
    old_parts.tensor_runner,
    old_parts.dropout,
    old_parts.variable_names,
    old_parts.defaults_of_the_time,
)


def upgrade(document: Document) -> Upgrade:
    """A document with its variables expanded, in current spellings."""
    result = Upgrade(document.copy())
    errors = []
    for rule in _RULES:
        for editor in result.editors():
            try:
                rule(editor)
            except UserError as error:
                errors.append(error)
    raise_all(errors)
    return result
