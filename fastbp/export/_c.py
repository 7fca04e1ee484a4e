"""A model as one C99 file."""

import re
import textwrap
from collections.abc import Iterable
from string import Template
from typing import Any

import numpy as np

from .._arguments import choice, read_dtype
from .._config import VERSION
from .._ensemble import Ensemble
from .._network import Network
from .._types import Array
from ..dynamics import FeedbackModel
from . import _c_templates as templates
from ._parts import labels_of, networks_of, read_member

#: C99 promises no longer string literal.
LONGEST_TEXT = 4095
#: What may stand for itself in a literal. Without ? there is no trigraph, nor a comment without *.
PLAIN = re.compile(r"[A-Za-z0-9 _.,:;()\[\]+=<>%^/-]")


def literal(text: str) -> str:
    """A C string of the text's UTF-8."""
    data = text.encode("utf-8", "surrogatepass")
    if len(data) > LONGEST_TEXT:
        raise ValueError(
            f"The name {text[:20]!r}... has {len(data):,} bytes, but C allows {LONGEST_TEXT:,}. "
            "Shorten it."
        )
    return '"' + "".join(c if PLAIN.match(c) else f"\\{ord(c):03o}" for c in map(chr, data)) + '"'


def _table(declaration: str, entries: Iterable[str], indent: str = "") -> str:
    inner = indent + "    "
    lines = textwrap.wrap(", ".join(entries), 100 - len(inner), break_on_hyphens=False)
    return "\n".join([f"{indent}{declaration} = {{", *(inner + x for x in lines), indent + "};"])


class _Writer:
    """Collects the constants and helpers that the generated functions use."""

    def __init__(self, name: str, dtype: np.dtype[Any], n_inputs: int, n_outputs: int) -> None:
        self.name, self.dtype = name, dtype
        self.real, self.suffix = ("float", "f") if dtype == np.float32 else ("double", "")
        self.fields = {"name": name, "NAME": name.upper(), "real": self.real, "f": self.suffix}
        self.fields |= {"n_inputs": str(n_inputs), "n_outputs": str(n_outputs)}
        self.constants: list[str] = []
        self.helpers = {"product": self.fill(templates.PRODUCT)}

    def fill(self, template: str, **fields: object) -> str:
        return Template(template).substitute(self.fields, **fields)

    def constant(self, label: str, values: Array) -> str:
        name = f"{self.name}_{label}"
        # NumPy prints the shortest digits that read back exactly, whatever the locale.
        digits = (np.format_float_scientific(x, trim="0") + self.suffix for x in values.ravel())
        self.constants.append(_table(f"static const {self.real} {name}[{values.size}]", digits))
        return name

    def apply(self, function: str, values: str, count: int) -> list[str]:
        if function == "linear":
            return []
        if function == "softmax":
            self.helpers[function] = self.fill(templates.SOFTMAX)
        else:
            choice("An activation for to_c", function, templates.ACTIVATIONS)
            formula = self.fill(templates.ACTIVATIONS[function])
            self.helpers[function] = self.fill(
                templates.ELEMENTWISE, function=function, formula=formula
            )
        return [f"{self.name}_{function}({values}, {count});"]

    def network(self, net: Network, result: str, prefix: str = "") -> str:
        """Statements that read x and write `result`. They leave layer k's units in layerk."""
        member, (n_inputs, *widths) = read_member(net, self.dtype), net.sizes

        def keep(label: str, values: Array) -> str:
            return self.constant(prefix + label, values)

        def product(source: str, label: str, matrix: Array, start: str, target: str) -> str:
            n_in, n_out = matrix.shape
            arguments = f"{source}, {n_in}, {keep(label, matrix)}, {n_out}, {start}, {target}"
            return f"{self.name}_product({arguments});"

        buffers = ", ".join(f"layer{k}[{width}]" for k, width in enumerate(widths))
        offset, gain = keep("x_offset", member.x_offset), keep("x_gain", member.x_gain)
        lines = [
            f"{self.real} scaled[{n_inputs}], {buffers};",
            f"for (long i = 0; i < {n_inputs}; i++) scaled[i] = (x[i] - {offset}[i]) * {gain}[i];",
        ]
        values = "scaled"
        for k, layer in enumerate(member.layers):
            bias = keep(f"b{k}", layer.bias)
            lines.append(product(values, f"W{k}", layer.matrix, bias, f"layer{k}"))
            values = f"layer{k}"
            lines += self.apply(layer.activation, values, widths[k])
        if member.bypass is not None:
            lines.append(product("scaled", "bypass", member.bypass, values, values))
        lines += self.apply(member.output, values, net.n_outputs)
        value = f"{values}[i]"
        if member.output == "linear":
            scale, offset = keep("y_scale", member.y_scale), keep("y_offset", member.y_offset)
            value += f" * {scale}[i] + {offset}[i]"
        lines.append(f"for (long i = 0; i < {net.n_outputs}; i++) {result}[i] = {value};")
        return textwrap.indent("\n".join(lines), "    ")

    def function(self, head: str, net: Network, prefix: str = "") -> str:
        body = self.network(net, "y", prefix)
        return f"{head}(const {self.real} *x, {self.real} *y)\n{{\n{body}\n}}"


def _feed_forward(writer: _Writer, networks: tuple[Network, ...]) -> tuple[str, list[str]]:
    """The declarations, and the functions."""
    declaration = writer.fill(templates.PREDICT_DECLARATION)
    if len(networks) == 1:
        return declaration, [writer.function(f"void {writer.name}_predict", networks[0])]
    members = [
        writer.function(f"static void {writer.name}_member{k}", net, f"member{k}_")
        for k, net in enumerate(networks)
    ]
    calls = "\n".join(writer.fill(templates.ADD_MEMBER, number=k) for k in range(len(networks)))
    mean = writer.fill(templates.PREDICT_MEAN, calls=calls, n_members=len(networks))
    return declaration, [*members, mean]


def _feedback(writer: _Writer, model: FeedbackModel) -> tuple[str, list[str]]:
    wiring = model._wiring
    # The state is the history without each signal's slot of lag 0.
    heads = wiring.heads - np.arange(len(wiring.heads))
    taps = np.where(wiring.lags == 0, -1 - wiring.signals, heads[wiring.signals] + wiring.lags - 1)
    sizes = {
        "warmup": model.warmup,
        "n_states": heads[-1],
        "state_size": max(1, heads[-1]),
        "n_taps": len(taps),
        "n_signals": len(heads) - 1,
        "n_units": wiring.n_units,
        "first_unit": wiring.n_inputs + wiring.n_outputs,
    }
    recurrent = wiring.n_units > 0
    begin = templates.BEGIN_AT_ZERO if recurrent else templates.BEGIN_FROM_LAGS
    functions = writer.fill(
        templates.FEEDBACK,
        taps=_table("static const long taps[]", map(str, taps), "    "),
        heads=_table(f"static const long {writer.name}_heads[]", map(str, heads)),
        network=writer.network(model.network, "predicted"),
        fed_back="value - predicted[i]" if recurrent else "value",
        units=writer.fill(templates.KEEP_UNITS, **sizes) if recurrent else "",
        begin=writer.fill(begin, **sizes),
        **sizes,
    )
    return writer.fill(templates.FEEDBACK_DECLARATIONS, **sizes), [functions]


def source_of(model: Any, name: str, dtype: Any) -> str:
    if not isinstance(model, Network | Ensemble | FeedbackModel):
        raise TypeError(
            f"to_c takes a Network, an Ensemble, a NARX or an Elman, not {type(model).__name__}. "
            "For a scikit-learn estimator of fastbp's, pass its model_."
        )
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            f"name is {name!r}, but it starts C identifiers. Use an ASCII letter, then letters, "
            "digits and underscores."
        )
    writer = _Writer(name, read_dtype(dtype), model.n_inputs, model.n_outputs)
    if isinstance(model, FeedbackModel):
        declaration, functions = _feedback(writer, model)
    else:
        declaration, functions = _feed_forward(writer, networks_of(model))
    declarations, labels = [declaration], []
    for key, values in labels_of(model).items():
        array = f"const char *const {name}_{key}[{len(values)}]"
        declarations.append(f"extern {array}; /* UTF-8 */")
        labels.append(
            "\n".join([f"{array} = {{", *(f"    {literal(str(x))}," for x in values), "};"])
        )
    return writer.fill(
        templates.FILE,
        summary=repr(model).strip("<>"),
        version=VERSION,
        declarations="\n\n".join(declarations),
        definitions="\n\n".join([*labels, *writer.constants, *writer.helpers.values(), *functions]),
    )
