"""An experiment's structure as a table, DOT, Mermaid or JSON. Users' names stay text in each."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields

from monkeyrun.experiment.figures import table
from monkeyrun.experiment.structure import Edge, OpNode, PartNode, Structure
from monkeyrun.nn import RNNSpec


def as_text(structure: Structure) -> str:
    parts = structure.parts
    rows = [["part", "class", "interfaces", "shapes", "parameters", "memory", "trains"]]
    for part in parts:
        shapes = (f"({', '.join(map(str, shape))})" for shape in part.shapes.values())
        rows.append(
            [part.name, part.kind, "+".join(part.interfaces), " ".join(shapes), *_sizes([part])]
        )
    rows.append(["all", "", "", "", *_sizes(parts)])
    lines = [table(rows, right_aligned=(4, 5)), ""]
    lines += [f"{op.name}: {op.kind}({', '.join(_options(op))})" for op in structure.ops]
    marked = (edge for edge in structure.edges if edge.kind != "data")
    lines += [f"{edge.source} -> {edge.target}: {_mark(edge)}" for edge in marked]
    lines.append("")
    lines += [
        f"{c} needs: {', '.join(names) or 'nothing'}" for c, names in structure.series.items()
    ]
    return "\n".join(lines)


def _sizes(parts: Sequence[PartNode]) -> list[str]:
    parameters, trained = sum(p.parameters for p in parts), sum(p.trained for p in parts)
    if not parameters:
        return ["", "", ""]
    trains = "yes" if trained == parameters else f"{trained:,}" if trained else "no"
    size = sum(part.bytes for part in parts)
    return [
        f"{parameters:,}",
        f"{size / 1e6:.1f} MB" if size > 1e5 else f"{size / 1e3:.1f} kB",
        trains,
    ]


def _options(op: OpNode) -> list[str]:
    """The attributes that are not at their defaults, and the cell in any case."""
    defaults = {field.name: field.default for field in fields(RNNSpec) if field.name != "rnn_mode"}
    return [f"{key}={value}" for key, value in op.attributes.items() if value != defaults.get(key)]


def _mark(edge: Edge) -> str:
    if edge.kind == "blocked" and edge.unblock_at_step:
        return f"gradient blocked until step {edge.unblock_at_step}"
    return "shared weights" if edge.kind == "shared" else f"gradient {edge.kind}"


def _lines(part: PartNode) -> list[str]:
    state = "trained" if part.trained else "fixed"
    return [part.name, part.kind, *([f"{part.parameters:,} {state}"] if part.parameters else [])]


def as_dot(structure: Structure) -> str:
    def label(lines: Sequence[str]) -> str:
        escaped = (re.sub(r'["\\]', r"\\\g<0>", line).replace("&", "&amp;") for line in lines)
        return 'label="' + "\\n".join(escaped) + '"'

    styles = {"blocked": "dashed, color=red", "reversed": "bold, color=blue", "shared": "dotted"}
    ids = {part.name: f"n{index}" for index, part in enumerate(structure.parts)}
    lines = ["node [shape=box]"]
    lines += [f"{ids[part.name]} [{label(_lines(part))}]" for part in structure.parts]
    for index, op in enumerate(structure.ops):
        lines.append(f"op{index} [{label([op.kind, *_options(op)])}, style=rounded]")
        lines.append(f"op{index} -> {ids[op.part]} [arrowhead=none, color=gray]")
    for edge in structure.edges:
        style = (
            f" [{label([_mark(edge)])}, style={styles[edge.kind]}]" if edge.kind in styles else ""
        )
        lines.append(f"{ids[edge.source]} -> {ids[edge.target]}{style}")
    return "digraph experiment {\n" + "".join(f"  {line};\n" for line in lines) + "}"


def as_mermaid(structure: Structure) -> str:
    def label(lines: Sequence[str]) -> str:
        escaped = (re.sub(r"[^\w ,.=()-]", lambda c: f"#{ord(c[0])};", line) for line in lines)
        return '"' + "<br>".join(escaped) + '"'

    arrows = {"blocked": "-.-x", "reversed": "==>", "shared": "-.->"}
    ids = {part.name: f"n{index}" for index, part in enumerate(structure.parts)}
    lines = [f"{ids[part.name]}[{label(_lines(part))}]" for part in structure.parts]
    for index, op in enumerate(structure.ops):
        lines.append(f"op{index}({label([op.kind, *_options(op)])}) --- {ids[op.part]}")
    for edge in structure.edges:
        arrow = f"{arrows[edge.kind]}|{label([_mark(edge)])}|" if edge.kind in arrows else "-->"
        lines.append(f"{ids[edge.source]} {arrow} {ids[edge.target]}")
    return "\n".join(["flowchart LR", *(f"  {line}" for line in lines)])


def as_json(structure: Structure) -> str:
    return json.dumps(asdict(structure), indent=2, ensure_ascii=False)


FORMATS: dict[str, Callable[[Structure], str]] = {
    "text": as_text,
    "dot": as_dot,
    "mermaid": as_mermaid,
    "json": as_json,
}
