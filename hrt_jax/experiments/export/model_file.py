"""The ONNX model around one image's graph: its inputs, its loop and its metadata."""

import dataclasses
import importlib.metadata
import json
from collections.abc import Mapping, Sequence

import onnx
from onnx import TensorProto, helper

from hrt_jax.backbones.images import Preprocessing
from hrt_jax.experiments.export.conversion import OPSET
from hrt_jax.io import outputs

IMAGES = "images"
_IR_VERSION = 10  # That of the opset. A later one would shut out older runtimes.


@dataclasses.dataclass(frozen=True)
class Preparation:
    """How a photo becomes a square."""

    side: int
    fit: str
    interpolation: str

    @classmethod
    def of(cls, preprocessing: Preprocessing) -> "Preparation":
        fit = "crop" if preprocessing.crop else "squeeze"
        return cls(preprocessing.size, fit, preprocessing.interpolation)


def inputs_for(towers: Mapping[str, Preparation]) -> dict[str, Preparation]:
    """`IMAGES`, and an optional input for each tower that prepares a photo otherwise.

    The last tower, the image-text model, weighs most in a blend.
    """
    side = max(x.side for x in towers.values())
    shared = dataclasses.replace([*towers.values()][-1], side=side)
    own = {f"{name}_{IMAGES}": x for name, x in towers.items() if x != shared}
    return {IMAGES: shared} | own


def sources(towers: Mapping[str, Preparation]) -> list[str]:
    """The input that each tower reads, if all are given."""
    inputs = inputs_for(towers)
    return [x if x in inputs else IMAGES for x in (f"{y}_{IMAGES}" for y in towers)]


def assemble(
    one_image: onnx.GraphProto,
    towers: Mapping[str, Preparation],
    output_shapes: Mapping[str, Sequence[int]],
    class_names: Sequence[str],
) -> onnx.ModelProto:
    inputs = inputs_for(towers)
    optional = {name: x for name, x in inputs.items() if name != IMAGES}
    nodes = [x for name in optional for x in _given_or_shared(name, inputs)]
    used = [x if x == IMAGES else f"{x}_used" for x in sources(towers)]
    nodes += _for_each_image(one_image, used, list(output_shapes))
    graph = helper.make_graph(
        nodes,
        "classifier",
        [_squares(name, x.side) for name, x in inputs.items()],
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["image", *shape])
            for name, shape in output_shapes.items()
        ],
        # A default makes an input optional.
        [
            helper.make_tensor(name, TensorProto.UINT8, [0, x.side, x.side, 3], [])
            for name, x in optional.items()
        ],
    )
    model = helper.make_model(
        graph,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="hrt_jax",
        producer_version=importlib.metadata.version("hrt_jax"),
    )
    preparation = {name: dataclasses.asdict(x) for name, x in inputs.items()}
    metadata = {"class_names": list(class_names), "preparation": preparation}
    helper.set_model_props(model, {x: json.dumps(y) for x, y in metadata.items()})
    return model


def open_ended(content: bytes) -> bytes:
    """Begins a last field, so that `write_output`'s seal is the model's doc string."""
    text_field = onnx.ModelProto.DOC_STRING_FIELD_NUMBER << 3 | 2
    return content + bytes([text_field, outputs.SEAL_BYTES])


def _for_each_image(
    one_image: onnx.GraphProto, batches: Sequence[str], results: Sequence[str]
) -> list[onnx.NodeProto]:
    """A loop, so that the memory it needs does not grow with the number of images."""
    index = helper.make_tensor_value_info("image_index", TensorProto.INT64, [])
    goes_on = helper.make_tensor_value_info("goes_on", TensorProto.BOOL, [])
    picks = [
        helper.make_node("Gather", [batch, index.name], [square.name])
        for batch, square in zip(batches, one_image.input, strict=True)
    ]
    body = helper.make_graph(
        [*picks, *one_image.node],
        "one_image",
        [index, goes_on],
        [goes_on, *one_image.output],
        one_image.initializer,
    )
    return [
        helper.make_node("Shape", [IMAGES], ["image_counts"], end=1),
        helper.make_node("Squeeze", ["image_counts"], ["image_count"]),
        helper.make_node("Loop", ["image_count", ""], results, body=body),
    ]


def _given_or_shared(
    name: str, inputs: Mapping[str, Preparation]
) -> list[onnx.NodeProto]:
    """`NAME_used`: an optional input or, if it is empty, `IMAGES` at its side."""
    own = inputs[name]
    mode = "linear" if own.interpolation == "bilinear" else "cubic"
    # These options make it Pillow's. The Reshape refuses another number of images.
    text = f"""f () => () {{
        {name}_sides = Constant <value_ints = [{own.side}, {own.side}]> ()
        {name}_shared = Resize <
            axes = [1, 2], mode = "{mode}",
            antialias = 1, cubic_coeff_a = -0.5, exclude_outside = 1
        > ({IMAGES}, , , {name}_sides)
        {name}_size = Size({name})
        {name}_is_given = Cast <to = {TensorProto.BOOL}> ({name}_size)
        {name}_used = If({name}_is_given) <
            then_branch = given () => ({name}_given) {{
                {name}_shape = Shape({name}_shared)
                {name}_given = Reshape({name}, {name}_shape)
            }},
            else_branch = shared () => ({name}_same) {{
                {name}_same = Identity({name}_shared)
            }}
        >
    }}"""
    return list(onnx.parser.parse_graph(text).node)


def _squares(name: str, side: int) -> onnx.ValueInfoProto:
    count = "image" if name == IMAGES else f"{name}_count"
    return helper.make_tensor_value_info(
        name, TensorProto.UINT8, [count, side, side, 3]
    )
