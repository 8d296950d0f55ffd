"""From a JAX function to an ONNX graph, for the operations that common networks have.

jax2onnx would do this, but it needs flax.nnx, which does not load on every JAX that we support.
"""

import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import Literal
from onnx import helper, numpy_helper, utils

from pollen_jax.errors import InputError

OPSET, IR_VERSION = 18, 9
_ELEMENTWISE = {
    **{
        name: name.title()
        for name in (
            "add",
            "sub",
            "mul",
            "div",
            "max",
            "min",
            "neg",
            "abs",
            "exp",
            "log",
            "round",
            "and",
            "or",
            "not",
            "erf",
            "sqrt",
            "tanh",
            "pow",
            "sin",
            "cos",
            "sign",
            "floor",
        )
    },
    **{
        "ge": "GreaterOrEqual",
        "gt": "Greater",
        "le": "LessOrEqual",
        "lt": "Less",
        "eq": "Equal",
        "logistic": "Sigmoid",
        "stop_gradient": "Identity",
        "copy": "Identity",
    },
}
_REDUCTIONS = {"reduce_max": "ReduceMax", "reduce_min": "ReduceMin", "reduce_sum": "ReduceSum"}
_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)

Value = Any  # the name of a tensor in the graph, or an array that is known already


def to_onnx(
    function: Callable[..., Any], examples: Mapping[str, Any], outputs: Sequence[str]
) -> onnx.GraphProto:
    """`examples` names the arguments. No two graphs with different outputs share another name."""
    traced, graph = jax.make_jaxpr(function)(*examples.values()), _Graph(outputs[0])
    for value, output in zip(graph.run(traced, list(examples)), outputs, strict=True):
        graph.nodes.append(helper.make_node("Identity", [graph.node("Identity", value)], [output]))
    described = [
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for n, a in pairs
        ]
        for pairs in (examples.items(), zip(outputs, traced.out_avals, strict=True))
    ]
    whole = helper.make_graph(graph.nodes, outputs[0], *described, graph.constants)
    # Extracting leaves out what no output needs.
    return utils.Extractor(as_model(whole)).extract_model(list(examples), list(outputs)).graph


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


class _Graph:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def run(self, traced: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = traced.jaxpr
        values = dict(
            zip((*jaxpr.constvars, *jaxpr.invars), (*traced.consts, *arguments), strict=True)
        )

        def read(atom: Any) -> Value:
            value = atom.val if isinstance(atom, Literal) else values[atom]
            return value if isinstance(value, str) else np.asarray(value, atom.aval.dtype)

        for step in jaxpr.eqns:
            inputs = [read(atom) for atom in step.invars]
            if inner := step.params.get("jaxpr") or step.params.get("call_jaxpr"):
                results = self.run(inner, inputs)
            elif any(isinstance(value, str) for value in inputs):
                results = [self._translate(step, inputs)]
            else:
                results = jax.tree.leaves(step.primitive.bind(*inputs, **step.params))
            values.update(zip(step.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def node(self, operator: str, *inputs: Value, outputs: int = 1, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value, np.int64 if isinstance(value, list | tuple) else None)
                self.constants.append(
                    numpy_helper.from_array(array, f"{self.prefix}_c{len(self.constants)}")
                )
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        results = [f"{self.prefix}_v{len(self.nodes)}_{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results[0]

    def _translate(self, step: Any, inputs: list[Value]) -> str:
        name, params, node, x = step.primitive.name, step.params, self.node, inputs[0]
        before, result = step.invars[0].aval.shape, step.outvars[0].aval
        dtype = helper.np_dtype_to_tensor_dtype(result.dtype)
        match name:
            case _ if name in _ELEMENTWISE:
                return node(_ELEMENTWISE[name], *inputs)
            case _ if name in _REDUCTIONS:
                return node(_REDUCTIONS[name], x, params["axes"], keepdims=0)
            case "rsqrt":
                return node("Reciprocal", node("Sqrt", x))
            case "square" | "integer_pow" if params.get("y", 2) == 2:
                return node("Mul", x, x)
            case "integer_pow":
                return node("Pow", x, np.asarray(params["y"], result.dtype))
            case "erfc":
                return node("Sub", np.ones((), result.dtype), node("Erf", x))
            case "log1p":
                return node("Log", node("Add", x, np.ones((), result.dtype)))
            case "expm1":
                return node("Sub", node("Exp", x), np.ones((), result.dtype))
            case "ne":
                return node("Not", node("Equal", *inputs))
            case "argmax":
                return node("Cast", node("ArgMax", x, axis=params["axes"][0], keepdims=0), to=dtype)
            case "convert_element_type":
                return node("Cast", x, to=dtype)
            case "select_n":
                return node("Where", x, inputs[2], inputs[1])
            case "reshape" | "squeeze":
                return node("Reshape", x, result.shape)
            case "broadcast_in_dim":
                kept = dict(zip(params["broadcast_dimensions"], before, strict=True))
                return node(
                    "Expand",
                    node("Reshape", x, [kept.get(axis, 1) for axis in range(result.ndim)]),
                    result.shape,
                )
            case "transpose":
                return node("Transpose", x, perm=params["permutation"])
            case "concatenate":
                return node("Concat", *inputs, axis=params["dimension"])
            case "slice":
                axes, strides = list(range(len(before))), params["strides"] or [1] * len(before)
                return node(
                    "Slice", x, params["start_indices"], params["limit_indices"], axes, strides
                )
            case "rev":
                axes = params["dimensions"]
                return node(
                    "Slice", x, [-1] * len(axes), [-(2**62)] * len(axes), axes, [-1] * len(axes)
                )
            case "pad":
                low, high, _ = zip(*params["padding_config"], strict=True)
                return node("Pad", x, low + high, inputs[1])
            case "sort":
                return node(
                    "TopK",
                    x,
                    [before[params["dimension"]]],
                    outputs=2,
                    axis=params["dimension"],
                    largest=0,
                )
            case "dot_general":
                left, right = (len(atom.aval.shape) for atom in step.invars)
                return self._product(inputs, left, right, params["dimension_numbers"])
            case "conv_general_dilated" if _is_plain_convolution(params):
                low, high = zip(*params["padding"], strict=True)
                x, kernel = (
                    node("Transpose", x, perm=_CHANNELS_FIRST),
                    np.transpose(inputs[1], (3, 2, 0, 1)),
                )
                return node(
                    "Transpose",
                    node(
                        "Conv",
                        x,
                        kernel,
                        pads=low + high,
                        strides=params["window_strides"],
                        dilations=params["rhs_dilation"],
                        group=params["feature_group_count"],
                    ),
                    perm=_CHANNELS_LAST,
                )
            case "reduce_window_max" | "reduce_window_sum" if len(before) == 4:
                low, high = zip(*params["padding"][1:3], strict=True)
                sides = params["window_dimensions"][1:3]
                window = {
                    "kernel_shape": sides,
                    "strides": params["window_strides"][1:3],
                    "pads": low + high,
                }
                x = node("Transpose", x, perm=_CHANNELS_FIRST)
                if name == "reduce_window_max":
                    pooled = node("MaxPool", x, **window)
                else:
                    mean = node("AveragePool", x, count_include_pad=1, **window)
                    pooled = node("Mul", mean, np.asarray(np.prod(sides), result.dtype))
                return node("Transpose", pooled, perm=_CHANNELS_LAST)
            case "gather" | "tile" if not any(isinstance(value, str) for value in inputs[1:]):
                # It only moves elements, so doing it to their positions says which goes where.
                positions = np.arange(np.prod(before), dtype=np.int32).reshape(before)
                moved = np.asarray(step.primitive.bind(positions, *inputs[1:], **params))
                return node("Gather", node("Reshape", x, [-1]), moved)
        raise InputError(
            f"The model uses JAX's operation '{name}' in a way that has no translation to ONNX "
            "here. If it is in a plugin, write that layer with other operations."
        )

    def _product(self, inputs: list[Value], left: int, right: int, numbers: Any) -> str:
        """`left` and `right` are the factors' ranks."""
        (summed, summed_right), (batch, batch_right) = numbers
        shared = dict(zip((*batch_right, *summed_right), (*batch, *summed), strict=True))
        first = list(string.ascii_lowercase[:left])
        second = [
            first[shared[n]] if n in shared else string.ascii_lowercase[left + n]
            for n in range(right)
        ]
        output = [first[n] for n in batch] + [
            a for a in first + second if (a in first) != (a in second)
        ]
        if right <= 2 and not batch and (tuple(summed), tuple(summed_right)) == ((left - 1,), (0,)):
            return self.node("MatMul", *inputs)  # which is faster
        return self.node(
            "Einsum", *inputs, equation="{},{}->{}".format(*map("".join, (first, second, output)))
        )


def _is_plain_convolution(params: Mapping[str, Any]) -> bool:
    """In two dimensions, with the channels last, and not transposed."""
    layout = tuple(map(tuple, params["dimension_numbers"]))
    return layout == (_CHANNELS_FIRST, (3, 2, 0, 1), _CHANNELS_FIRST) and set(
        params["lhs_dilation"]
    ) == {1}
